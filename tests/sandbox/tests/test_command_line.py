"""`python -m tests.sandbox`, driven as a person's shell would drive it."""

import json
import os
import socket
import subprocess
import sys
from urllib.parse import urlsplit

import pytest

from tests.sandbox.installation import ROOT
from tests.sandbox.waiting import eventually

LIST_VPCS = "import boto3; boto3.client('ec2').describe_vpcs()"
CLUSTER = """
apiVersion: modelplane.ai/v1alpha1
kind: InferenceCluster
metadata: {name: east}
spec: {cluster: {source: EKS, eks: {region: us-east-1}}}
"""


class Shell:
    def __init__(self, directory):
        self.directory = directory

    def attempt(self, *words):
        command = [sys.executable, "-m", "tests.sandbox", "--dir", self.directory, *words]
        return subprocess.run(command, cwd=ROOT, capture_output=True, text=True, check=False)

    def sandbox(self, *words):
        done = self.attempt(*words)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def inside(self, *command, stdin=None):
        """With nothing but DIR/env to go by."""
        script = ["/bin/sh", "-c", '. "$0" && exec "$@"', self.directory / "env", *command]
        done = subprocess.run(
            script, env={"PATH": os.defpath}, input=stdin, capture_output=True, text=True, check=False
        )
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()


@pytest.fixture(scope="module")
def shell(tmp_path_factory):
    shell = Shell(tmp_path_factory.mktemp("a folder"))
    shell.sandbox("up")
    yield shell
    shell.sandbox("down")


# It must run before the operator has a cluster, and pytest runs a module's async tests first.
async def test_a_persons_cloud_calls_work_and_are_not_the_operators(shell):
    shell.inside("python", "-c", LIST_VPCS)
    assert shell.sandbox("calls") == ""
    assert json.loads(shell.sandbox("inventory")) == []


async def test_the_operators_calls_are_listed(shell):
    shell.sandbox("fault", "add", "outage", "cloud=aws")
    shell.inside("kubectl", "apply", "-f", "-", stdin=CLUSTER)
    first = json.loads((await eventually(lambda: shell.sandbox("calls"))).splitlines()[0])
    assert first.keys() == {"time", "cloud", "service", "operation", "write"}
    assert (first["cloud"], first["write"]) == ("aws", False)
    shell.inside("kubectl", "delete", "inferencecluster", "east")
    shell.sandbox("fault", "clear")


def test_an_existing_cluster_has_its_nodes_and_its_secret(shell):
    shell.sandbox("existing", "lab", "h100=2")
    nodes = shell.inside(
        "kubectl", "--kubeconfig", shell.sandbox("kubeconfig", "lab"), "get", "nodes", "-o", "json"
    )
    pools = [node["metadata"]["labels"].get("modelplane.ai/pool") for node in json.loads(nodes)["items"]]
    assert pools == [None, "h100", "h100"]
    assert shell.inside(
        "kubectl", "-n", "modelplane-system", "get", "secret", "lab", "-o", "jsonpath={.data.kubeconfig}"
    )


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("fault add drought", "unknown fault 'drought'"),
        ("fault add stockout size=large", "not size"),
        ("fault add outage cloud=azure", "unknown cloud 'azure'"),
        ("fault add throttle rate=often", "rate takes a number"),
        ("existing other h100=many", "'many' is not a number of nodes"),
        ("existing Not_A_Name", "is not a DNS label"),
        ("kubeconfig nowhere", "nowhere has no running workload cluster"),
    ],
)
def test_a_mistake_is_named(shell, words, cause):
    done = shell.attempt(*words.split())
    assert done.returncode != 0
    assert cause in done.stderr
    assert "Traceback" not in done.stderr


def test_the_operator_is_killed_and_started_again(shell):
    first = int(shell.sandbox("operator", "pid"))
    shell.sandbox("operator", "kill")
    assert "not running" in shell.attempt("operator", "pid").stderr
    # Saves waiting for it to run out.
    shell.inside("kubectl", "-n", "modelplane-system", "delete", "lease", "inference-operator")
    shell.sandbox("operator", "start")
    assert int(shell.sandbox("operator", "pid")) != first


def test_down_ends_everything(shell):
    operator = int(shell.sandbox("operator", "pid"))
    server = urlsplit(
        shell.inside("kubectl", "config", "view", "-o", "jsonpath={.clusters[0].cluster.server}")
    )
    shell.sandbox("down")
    with pytest.raises(ProcessLookupError):
        os.kill(operator, 0)
    with pytest.raises(ConnectionRefusedError):
        socket.create_connection((server.hostname, server.port))
    assert "no sandbox is up" in shell.attempt("inventory").stderr
