"""The `helm` program, run in the background with a cap on processes."""

import asyncio
import contextlib
import json
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path

from inference_operator import metrics
from inference_operator.kube import fence
from inference_operator.kube.conditions import shorten
from inference_operator.kube.endpoint import Endpoint
from inference_operator.kube.kinds import Object
from inference_operator.kube.kubeconfig import render_kubeconfig
from inference_operator.settings import Settings
from inference_operator.stack.helm.charts import Chart, ChartError, ChartStore

# Helm waits this long for a hook Job, which may have an image to pull. We judge readiness ourselves.
HOOK_SECONDS = 180
RUN_SECONDS = 2 * HOOK_SECONDS + 120
# On SIGTERM Helm records the release as failed, which a plain retry recovers from.
TERMINATE_SECONDS = 5


class HelmError(Exception):
    """Helm failed or could not be run. The message quotes its error."""


class Helm:
    """Runs Helm for all clusters."""

    def __init__(self, settings: Settings) -> None:
        self._binary = settings.helm_binary
        self._slots = asyncio.Semaphore(settings.helm_processes)
        # Retries are the likeliest runs to hang, so together they leave one process for first attempts.
        self.retry_slots = asyncio.Semaphore(max(1, settings.helm_processes - 1))
        self._processes: set[asyncio.subprocess.Process] = set()
        self._home = tempfile.TemporaryDirectory(prefix="inference-operator-helm-")
        self._charts = ChartStore(settings.chart_source, Path(self._home.name), self._run)

    async def check(self) -> None:
        """Raise HelmError unless Helm 4 can be run."""
        version = (await self._run(["version", "--template", "{{.Version}}"])).strip()
        if not version.startswith("v4."):
            raise HelmError(f"Helm 4 is needed, but {self._binary} is {shorten(version, 40)}.")

    async def chart(self, name: str, repository: str, version: str) -> Chart:
        """Return a chart, downloading it on first use."""
        try:
            return await self._charts.get(name, repository, version)
        except ChartError as error:
            raise HelmError(str(error)) from error

    async def upgrade(
        self,
        endpoint: Endpoint,
        release: str,
        namespace: str,
        chart: Chart,
        values: Object,
        labels: Mapping[str, str],
    ) -> None:
        """Install or upgrade a release, and label its record. It waits for hooks but not for pods."""
        arguments = [
            *("upgrade", "--install", release, str(chart.path), f"--namespace={namespace}"),
            # Without --reset-values, empty values would mean "as before".
            "--reset-values",
            # Forcing is safe only without the CRDs, which Helm would apply over anybody's.
            *("--skip-crds", "--force-conflicts"),
            # The API server validates what is applied. Helm's own check downloads the whole OpenAPI schema.
            "--disable-openapi-validation",
            f"--labels={','.join(f'{key}={value}' for key, value in labels.items())}",
            *("--history-max=3", f"--timeout={HOOK_SECONDS}s"),
        ]
        # Helm reads this as YAML, in which JSON's surrogate escapes are an error.
        await self._run(arguments, endpoint, json.dumps(values, ensure_ascii=False))

    async def uninstall(self, endpoint: Endpoint, release: str, namespace: str, *, hooks: bool) -> None:
        """Uninstall a release, if it exists."""
        arguments = ["uninstall", release, f"--namespace={namespace}", "--ignore-not-found"]
        await self._run([*arguments, f"--timeout={HOOK_SECONDS}s", f"--no-hooks={not hooks}"], endpoint)

    def close(self) -> None:
        """Delete the downloaded charts."""
        self._home.cleanup()

    def interrupt(self) -> None:
        """Kill every Helm process before it can write again. The next leader recovers its release."""
        for process in self._processes:
            with contextlib.suppress(ProcessLookupError):
                process.kill()

    async def _run(self, arguments: Sequence[str], endpoint: Endpoint | None = None, values: str = "") -> str:
        outcome = "Failure"
        async with self._slots:
            try:
                with tempfile.TemporaryDirectory(dir=self._home.name) as private:
                    # The token is fetched only now, since it could expire while the run waits for a slot.
                    config = await render_kubeconfig(endpoint) if endpoint else ""
                    kubeconfig = _write_private(Path(private, "kubeconfig"), config)
                    if values:
                        file = _write_private(Path(private, "values.json"), values)
                        arguments = [*arguments, f"--values={file}"]
                    output = await self._execute(arguments, self._environment(kubeconfig))
                outcome = "Success"
                return output
            finally:
                metrics.HELM_RUNS.labels(arguments[0], outcome).inc()

    def _environment(self, kubeconfig: Path) -> dict[str, str]:
        homes = {
            f"HELM_{use}_HOME": f"{self._home.name}/{use.lower()}" for use in ("CACHE", "CONFIG", "DATA")
        }
        # HELM_KUBE* would override the kubeconfig, and in a pod an empty one falls back on KUBERNETES_*.
        dropped = ("HELM_KUBE", "HELM_DEBUG", "KUBERNETES_")
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(dropped)}
        ours = {
            "KUBECONFIG": str(kubeconfig),
            "KUBECACHEDIR": str(kubeconfig.parent),
            "HELM_DRIVER": "secret",
        }
        return homes | inherited | ours

    async def _execute(self, arguments: Sequence[str], environment: Mapping[str, str]) -> str:
        if not fence.is_open():
            raise HelmError(fence.CLOSED)
        pipe, nothing = asyncio.subprocess.PIPE, asyncio.subprocess.DEVNULL
        try:
            process = await asyncio.create_subprocess_exec(
                self._binary, *arguments, stdin=nothing, stdout=pipe, stderr=pipe, env=environment
            )
        except OSError as error:
            raise HelmError(
                f"Helm 4 is needed, but {self._binary} cannot be run: {error.strerror}. "
                "Install it, or set --helm-binary."
            ) from error
        self._processes.add(process)
        if not fence.is_open():
            # The Lease was lost while the process was starting.
            self.interrupt()
        try:
            async with asyncio.timeout(RUN_SECONDS):
                output, errors = await process.communicate()
        except TimeoutError as error:
            raise HelmError(f"helm {arguments[0]} did not end within {RUN_SECONDS} seconds") from error
        finally:
            await _end(process)
            self._processes.discard(process)
        if process.returncode:
            message = errors.decode(errors="replace")
            # Warnings come first, and carry timestamps.
            message = message.partition("Error: ")[2] or message or f"exit status {process.returncode}"
            raise HelmError(f"helm {arguments[0]}: {shorten(message, 600)}")
        return output.decode(errors="replace")


def _write_private(path: Path, text: str) -> Path:
    path.touch(0o600)
    path.write_text(text, "utf-8", errors="replace")
    return path


async def _end(process: asyncio.subprocess.Process) -> None:
    if process.returncode is not None:
        return
    with contextlib.suppress(ProcessLookupError):
        process.terminate()
    try:
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(process.wait(), TERMINATE_SECONDS)
    finally:
        if process.returncode is None:
            with contextlib.suppress(ProcessLookupError):
                process.kill()
            await process.wait()
