"""Large libraries take no memory until they are needed."""

import subprocess
import sys

import pytest


@pytest.mark.parametrize(
    ("module", "library"),
    [("clouds.gke.key_file", "grpc"), ("controllers.deployment.reconciler", "cel_expr_python")],
)
def test_importing_a_module_leaves_its_library_unloaded(module, library):
    program = f"import sys, inference_operator.{module}; sys.exit({library!r} in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
