"""Engine pods: each is played by a stand-in engine, set up from the pod's arguments as vLLM would be."""

import asyncio
import itertools
import re
from collections.abc import Mapping, Sequence

from inference_operator.kube.kinds import Object
from tests.sandbox.engine import Engine
from tests.sandbox.selectors import dig, labels_of
from tests.sandbox.workload import objects
from tests.sandbox.workload.runtime import CrashError, Program, Runtime

LOAD_SECONDS = "SANDBOX_LOAD_SECONDS"
# The engine fails as it starts, with this text as its error.
CRASH = "SANDBOX_CRASH"

# What vLLM serves when no argument names a model.
_DEFAULT_MODEL = "Qwen/Qwen3-0.6B"


class EnginePod(Program):
    """A stand-in engine on its --port, or else on the first port of its container."""

    def __init__(self, pod: Object, container: Object):
        super().__init__()
        self.gang = _gang(pod)
        variables = {entry["name"]: entry.get("value", "") for entry in container.get("env", ())}
        words = command_line(container, variables)
        is_sglang = "sglang" in container["image"]
        self.engine = Engine(
            pod["metadata"]["name"],
            model_names(words),
            # Each step wakes every proxy on the answer's way, which is much of a test's CPU.
            tokens_per_step=5,
            load_seconds=_seconds([variables.get(LOAD_SECONDS, "")]),
            shutdown_timeout=_seconds(option(words, "--shutdown-timeout")),
            has_metrics=not is_sglang or "--enable-metrics" in words,
            has_get_load=is_sglang,
            api_key=next(iter(option(words, "--api-key")), variables.get("VLLM_API_KEY", "")),
            log=self.log.write,
        )
        self._crash = _expanded(variables.get(CRASH, ""), variables)
        self._host = next(iter(option(words, "--host")), "0.0.0.0")
        self._port = int(_seconds(option(words, "--port"))) or container["ports"][0]["containerPort"]
        reachable = [] if self._host in ("127.0.0.1", "localhost") else [self._port]
        # A sidecar is taken for a proxy in front of the engine.
        sidecars = [*pod["spec"].get("initContainers", ()), *pod["spec"]["containers"]]
        proxied = [
            port["containerPort"]
            for each in sidecars
            if each is not container
            for port in each.get("ports", ())
        ]
        self.ports = dict.fromkeys([*reachable, *proxied], self.engine.port)
        probed = dig(container, "readinessProbe.httpGet.port") or dig(
            container, "readinessProbe.tcpSocket.port"
        )
        self._passes_probes = not isinstance(probed, int) or probed in self.ports

    async def run(self) -> None:
        try:
            self.log.write(f"INFO: Loading model {self.engine.models[0]}")
            if self._crash:
                self.log.write(traceback(self._crash))
                raise CrashError
            await self.engine.start()
            self.log.write(f"INFO: Starting vLLM server on http://{self._host}:{self._port}")
            self.log.write("INFO: Application startup complete.")
            self.set_ready(self._passes_probes)
            await asyncio.Event().wait()
        finally:
            self.engine.kill()

    async def terminate(self) -> None:
        await self.engine.terminate()


class WorkerPod(Program):
    """A gang's worker. It holds part of the model, so its leader's requests end when it does."""

    def __init__(self, pod: Object, runtime: Runtime):
        super().__init__()
        self._gang = _gang(pod)
        self._runtime = runtime

    async def run(self) -> None:
        try:
            await super().run()
        finally:
            for running in self._runtime.pods.values():
                if isinstance(leader := running.program, EnginePod) and leader.gang == self._gang:
                    leader.engine.abort_requests()


def launch(runtime: Runtime, pod: Object) -> Program | None:
    """Return the program for a pod that has a container named `engine`."""
    if objects.owner_kind(pod) == "Job":
        return None
    for container in pod["spec"]["containers"]:
        is_worker = labels_of(pod).get("modelplane.ai/role") == "Worker"
        if container["name"] == "engine" and container.get("ports") and not is_worker:
            return EnginePod(pod, container)
        if container["name"] == "engine" and _gang(pod):
            return WorkerPod(pod, runtime)
    return None


def _gang(pod: Object) -> tuple[str, ...] | None:
    """Return what a pod shares with the others of its LeaderWorkerSet's group, if it is in one."""
    group = [labels_of(pod).get(f"leaderworkerset.sigs.k8s.io/{key}") for key in ("name", "group-index")]
    return (pod["metadata"]["namespace"], *group) if all(group) else None


def command_line(container: Object, variables: Mapping[str, str]) -> list[str]:
    """Return a container's arguments word by word, also those inside a shell script."""
    text = _expanded(" ".join([*container.get("command", ()), *container.get("args", ())]), variables)
    return [word.strip("\"'") for word in re.sub(r"(--[\w-]+)=", r"\1 ", text).split() if word != "\\"]


def option(words: Sequence[str], name: str) -> list[str]:
    """Return the values that follow an option, up to the next one."""
    rest = words[words.index(name) + 1 :] if name in words else ()
    return list(itertools.takewhile(lambda word: word[:1] not in "-;&|", rest))


def model_names(words: Sequence[str]) -> list[str]:
    """Return the names that vLLM or SGLang would answer to."""
    # The entry point of vLLM's image is `vllm serve`, so a first argument is the model too.
    first = [word for word in words[:1] if "/" in word and not word.startswith("/bin/")]
    paths = [*option(words, "--model"), *option(words, "--model-path"), *option(words, "serve"), *first]
    return option(words, "--served-model-name") or paths[:1] or [_DEFAULT_MODEL]


def traceback(error: str) -> str:
    """Return what a Python program prints when it fails with this error."""
    return f'Traceback (most recent call last):\n  File "engine.py", line 1, in load\nRuntimeError: {error}'


def _expanded(text: str, variables: Mapping[str, str]) -> str:
    return re.sub(r"\$[({]?(\w+)[)}]?", lambda match: variables.get(match[1], match[0]), text)


def _seconds(values: Sequence[str]) -> float:
    return float(values[0]) if values and re.fullmatch(r"\d+(\.\d*)?", values[0]) else 0
