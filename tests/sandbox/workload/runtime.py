"""The container runtime of a cluster's nodes: the programs that stand for pods, and their addresses."""

import asyncio
import collections
import contextlib
import logging
import time
from collections.abc import Callable, Collection
from typing import NamedTuple

from inference_operator.kube.kinds import Object
from tests.sandbox.network import Streams
from tests.sandbox.selectors import dig

log = logging.getLogger(__name__)

# What a kubelet still allows after SIGTERM when a preStop hook has used up the grace period.
_MINIMUM_GRACE_SECONDS = 2
_DRAINED_HOOK_SECONDS = 1


class Line(NamedTuple):
    nanoseconds: int
    text: str


class Log:
    """What one run of a container has printed lately."""

    def __init__(self) -> None:
        self.lines: collections.deque[Line] = collections.deque(maxlen=1000)

    def write(self, text: str) -> None:
        self.lines.extend(Line(time.time_ns(), line) for line in text.splitlines())

    def __str__(self) -> str:
        return "".join(f"{line.text}\n" for line in self.lines)


class CrashError(Exception):
    """A program exits with code 1 because it was asked to, which is no fault of the sandbox."""


class Program:
    """What runs for a pod. This one is ready at once, listens on nothing and exits when it is told to."""

    def __init__(self) -> None:
        self.ports: dict[int, int] = {}  # from a container's port to the loopback port that serves it
        self.ready = False
        self.termination_message = ""
        self.log = Log()
        self.on_change: Callable[[], None] = lambda: None

    def set_ready(self, ready: bool) -> None:
        """Report the result of the readiness probe."""
        if ready != self.ready:
            self.ready = ready
            self.on_change()

    def update(self, pod: Object) -> None:
        """Take note of the pod as it is now."""

    async def run(self) -> None:
        """Run until cancelled, which is SIGKILL. Returning is exit code 0, and raising is a crash."""
        self.set_ready(True)
        await asyncio.Event().wait()

    async def terminate(self) -> None:
        """Send SIGTERM, and return once the program has exited."""

    async def pre_stop(self, container: Object) -> None:
        """Run a container's preStop hook. As under a kubelet, one that fails only ends early."""
        hook = dig(container, "lifecycle.preStop", {})
        if "sleep" in hook:
            await asyncio.sleep(hook["sleep"]["seconds"])
        elif "exec" in hook:
            await self.execute(container, hook["exec"]["command"])
        elif "httpGet" in hook:
            with contextlib.suppress(OSError):
                await self.http_get(container, hook["httpGet"])

    async def execute(self, container: Object, command: list[str]) -> None:
        """Run a command in one of the pod's containers."""

    async def connect(self, port: int) -> Streams:
        """Open a connection to one of the pod's ports."""
        if port not in self.ports:
            raise ConnectionRefusedError(f"nothing listens on port {port}")
        return await asyncio.open_connection("127.0.0.1", self.ports[port])

    async def http_get(self, container: Object, action: Object) -> int | None:
        """Perform a probe's or a hook's httpGet. Return its status, or None if the answer is empty."""
        named = {port.get("name"): port["containerPort"] for port in container.get("ports", ())}
        reader, writer = await self.connect(named.get(action["port"], action["port"]))
        with contextlib.closing(writer):
            request = f"GET {action.get('path', '/')} HTTP/1.1\r\nHost: pod\r\nConnection: close\r\n\r\n"
            writer.write(request.encode())
            answer = await reader.read()
        return int(answer.split()[1]) if answer else None


# Returns the program for a pod that it knows. The pod has its status.podIP already.
Launcher = Callable[[Object], Program | None]


class RunningPod:
    """A pod's program, from its start to its exit."""

    def __init__(self, pod: Object, program: Program, on_change: Callable[[], None]):
        self.pod = pod
        self.program = program
        self.exit_code: int | None = None
        self.exited = asyncio.Event()
        self.exited_at = 0.0
        self._on_change = program.on_change = on_change
        self._running = asyncio.create_task(self._run())
        self._stopping: asyncio.Task | None = None

    @property
    def ready(self) -> bool:
        return self.exit_code is None and self.program.ready

    def stop(self, grace_seconds: float, *, drained: bool = False) -> None:
        """Begin a graceful stop: the preStop hooks, SIGTERM, and SIGKILL when the grace period ends.

        The hooks of a pod that the operator has `drained` are cut short, since it has nothing to finish.
        """
        if not self._stopping and self.exit_code is None:
            hook_seconds = min(grace_seconds, _DRAINED_HOOK_SECONDS) if drained else grace_seconds
            self._stopping = asyncio.create_task(self._stop(grace_seconds, hook_seconds))

    def kill(self, exit_code: int = 137) -> None:
        """End the program at once, unless it has ended."""
        if self.exit_code is None:
            self.exit_code, self.exited_at = exit_code, time.monotonic()
            for task in filter(None, (self._running, self._stopping)):
                task.cancel()
            self.exited.set()
            self._on_change()

    async def wait(self) -> None:
        """Return once the program has cleaned up after its exit."""
        await asyncio.wait(filter(None, (self._running, self._stopping)))

    async def _run(self) -> None:
        try:
            await self.program.run()
        except CrashError:
            self.kill(1)
        except Exception:
            log.exception("the program of pod %s failed", self.pod["metadata"]["name"])
            self.kill(1)
        else:
            self.kill(0)

    async def _stop(self, grace_seconds: float, hook_seconds: float) -> None:
        now = asyncio.get_running_loop().time
        deadline = now() + grace_seconds
        try:
            with contextlib.suppress(TimeoutError):
                async with asyncio.timeout(hook_seconds):
                    await asyncio.gather(*map(self.program.pre_stop, self.pod["spec"]["containers"]))
            async with asyncio.timeout_at(max(deadline, now() + _MINIMUM_GRACE_SECONDS)):
                await self.program.terminate()
        except TimeoutError:
            self.kill()
        except Exception:
            log.exception("pod %s could not be stopped", self.pod["metadata"]["name"])
            self.kill()
        else:
            self.kill(0)


class Runtime:
    """Every running pod of one cluster. The first launcher that knows a pod supplies its program."""

    def __init__(self, on_change: Callable[[], None]):
        self.launchers: list[Launcher] = []
        self.pods: dict[str, RunningPod] = {}  # by uid
        self.logs: dict[str, list[Log]] = {}  # by uid: those of the last two runs
        self._on_change = on_change

    def launch(self, pod: Object) -> RunningPod:
        """Start a pod's program."""
        program = next(filter(None, (launch(pod) for launch in self.launchers)), None) or Program()
        running = self.pods[pod["metadata"]["uid"]] = RunningPod(pod, program, self._on_change)
        self.begin_log(pod["metadata"]["uid"], program.log)
        return running

    def begin_log(self, uid: str, log: Log) -> None:
        """Record the log of a pod's next run."""
        self.logs[uid] = [*self.logs.get(uid, ())[-1:], log]

    def remove(self, uid: str) -> None:
        """Kill a pod's program, and forget it."""
        if running := self.pods.pop(uid, None):
            running.kill()

    def keep_only(self, uids: Collection[str]) -> None:
        """Kill and forget every pod but these, as the others have been deleted."""
        for uid in self.pods.keys() - uids:
            self.remove(uid)
        self.logs = {uid: logs for uid, logs in self.logs.items() if uid in uids}

    def kill_node(self, name: str) -> None:
        """Kill every program on a node."""
        for running in self.pods.values():
            if running.pod["spec"]["nodeName"] == name:
                running.kill()

    def at(self, address: str) -> RunningPod | None:
        """Return the live pod that has this IP address."""
        live = (running for running in self.pods.values() if running.exit_code is None)
        return next((running for running in live if running.pod["status"]["podIP"] == address), None)

    def port_of(self, address: str, port: int) -> int | None:
        """Return the loopback port that serves a pod's port, if there is one."""
        running = self.at(address)
        return running and running.program.ports.get(port)

    async def connect(self, address: str, port: int) -> Streams:
        """Open a connection to a pod, or raise OSError. The address itself is never dialled."""
        if not (running := self.at(address)):
            raise ConnectionRefusedError(f"no pod has the address {address}")
        return await running.program.connect(port)

    async def stop(self) -> None:
        """Kill every program, and wait until each has cleaned up."""
        pods = list(self.pods.values())
        self.keep_only(())
        for running in pods:
            await running.wait()
