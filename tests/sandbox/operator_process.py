"""The operator as its own process, where a real cluster would run its pod."""

import signal
import sys
from collections.abc import Mapping
from pathlib import Path

import aiohttp
from prometheus_client.parser import text_string_to_metric_families

from inference_operator.settings import ENV_PREFIX, Settings
from tests.sandbox.processes import Port, Process
from tests.sandbox.waiting import eventually

PROGRAM = Path(sys.executable).with_name("inference-operator")
# What the Dockerfile sets, and memory use depends on.
_IMAGE_ENVIRONMENT = {"MALLOC_ARENA_MAX": "1", "MALLOC_MMAP_THRESHOLD_": "200000"}


def as_environment(**settings: object) -> dict[str, str]:
    """Return the variables that give the operator these settings."""
    if unknown := settings.keys() - Settings.model_fields.keys():
        raise ValueError(f"the operator has no setting {', '.join(sorted(unknown))}")
    return {f"{ENV_PREFIX}{name.upper()}": str(value) for name, value in settings.items()}


class OperatorProcess:
    """A running `inference-operator run`."""

    def __init__(self, environment: Mapping[str, str], log: Path, program: Path = PROGRAM):
        self._port = Port()
        self.url = f"http://127.0.0.1:{self._port.number}"
        listener = as_environment(listen_address="127.0.0.1", listen_port=self._port.number)
        self.process = Process([str(program), "run"], log, {**_IMAGE_ENVIRONMENT, **environment, **listener})
        self.pid = self.process.pid

    @property
    def running(self) -> bool:
        return self.process.exit_code is None

    def kill(self) -> None:
        """SIGKILL the operator and any Helm process of its own."""
        self.process.kill()
        self._port.release()

    async def terminate(self) -> int:
        """Send SIGTERM, and return the exit code."""
        self.process.send(signal.SIGTERM)
        return await self.exited()

    async def exited(self) -> int:
        """Wait for the operator to exit by itself, and return the exit code."""
        await eventually(lambda: not self.running, "the operator to exit", timeout=90)
        self.kill()
        return self.process.exit_code

    async def probe(self, path: str) -> int:
        """Return the HTTP status of /healthz or /readyz, or 0 if nothing answers."""
        try:
            async with aiohttp.request("GET", self.url + path) as response:
                return response.status
        except aiohttp.ClientError:
            return 0

    async def metrics(self) -> str:
        """Return the text of /metrics."""
        async with aiohttp.request("GET", f"{self.url}/metrics", raise_for_status=True) as response:
            return await response.text()

    async def metric(self, name: str, **labels: str) -> float | None:
        """Return the sum of the samples that have these labels, or None if there is none."""
        values = [
            sample.value
            for family in text_string_to_metric_families(await self.metrics())
            for sample in family.samples
            if sample.name == name and labels.items() <= sample.labels.items()
        ]
        return sum(values) if values else None
