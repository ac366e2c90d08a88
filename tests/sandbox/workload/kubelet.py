"""The kubelets of every node. Whether a pod starts is read from its spec and from the faults."""

import asyncio
import enum
import hashlib
import ipaddress
import itertools
import time
from collections.abc import Mapping

from inference_operator.controllers.tenant.drain import DRAINING_SINCE
from inference_operator.kube.apply import annotation
from inference_operator.kube.kinds import NODE, POD, Object
from tests.sandbox.admin import AdminClient
from tests.sandbox.faults import FaultInjector
from tests.sandbox.nodes import condition, timestamp
from tests.sandbox.selectors import dig
from tests.sandbox.workload import engines, inputs, objects
from tests.sandbox.workload.cache import View, each
from tests.sandbox.workload.gpus import GPU_PROGRAMS
from tests.sandbox.workload.runtime import Log, Program, Runtime
from tests.sandbox.world import Machine

_NOT_READY = "node.kubernetes.io/not-ready"
_BACK_OFF_SECONDS = 10
_FAILURE = "The sandbox made this container fail."


class Outcome(enum.Enum):
    """What becomes of a pod. Each value is also the kind of the fault that causes it."""

    RUN = "run"
    NO_IMAGE = "image-pull"
    CRASH = "crash-loop"
    SLOW = "unready"


_IN_IMAGE = {"missing": Outcome.NO_IMAGE, "crash": Outcome.CRASH, "slow": Outcome.SLOW}
_IN_JOB_INPUT = {"missing": Outcome.CRASH, "slow": Outcome.SLOW}


class Kubelets:
    """Starts and stops each bound pod's program, and writes the pod's status."""

    def __init__(
        self,
        client: AdminClient,
        machines: Mapping[str, Machine],
        faults: FaultInjector,
        cluster: str,
        runtime: Runtime,
    ):
        self._client = client
        self._machines = machines
        self._faults = faults
        self._cluster = cluster
        self._runtime = runtime
        self._addresses = map(str, itertools.cycle(ipaddress.ip_network("10.244.0.0/16").hosts()))

    async def sync(self, view: View) -> float | None:
        nodes = {node["metadata"]["name"]: node for node in view.all(NODE)}
        bound = [pod for pod in view.all(POD) if pod["spec"].get("nodeName")]
        self._runtime.keep_only({pod["metadata"]["uid"] for pod in bound})
        return await each(
            [
                *map(self._taint_if_not_ready, nodes.values()),
                *(self._reconcile(pod, nodes.get(pod["spec"]["nodeName"])) for pod in bound),
            ]
        )

    async def _taint_if_not_ready(self, node: Object) -> None:
        """Do the node lifecycle controller's tainting. The real one is off, as it would need heartbeats."""
        taints = dig(node, "spec.taints", [])
        wanted = [taint for taint in taints if taint["key"] != _NOT_READY]
        if not objects.holds(node, "Ready"):
            wanted += [{"key": _NOT_READY, "effect": effect} for effect in ("NoSchedule", "NoExecute")]
        if len(wanted) != len(taints):
            version = {"resourceVersion": node["metadata"]["resourceVersion"]}
            await self._client.patch(
                NODE, node["metadata"]["name"], {"metadata": version, "spec": {"taints": wanted}}
            )

    async def _reconcile(self, pod: Object, node: Object | None) -> float | None:
        if objects.is_deleted(pod) or not (node or await self._client.get(NODE, pod["spec"]["nodeName"])):
            return await self._remove(pod)
        if objects.has_ended(pod):
            self._runtime.remove(pod["metadata"]["uid"])
            return None
        running = self._runtime.pods.get(pod["metadata"]["uid"])
        # Once a machine has gone, nothing reports on its pods until its Node is deleted too.
        if not node or (running and running.exit_code and pod["spec"]["nodeName"] not in self._machines):
            return None
        if not objects.holds(node, "Ready"):
            if objects.holds(pod, "Ready"):
                await self._client.patch_status(POD, pod, {"conditions": _conditions(pod, ready=False)})
            return None
        if dig(pod, "status.phase") == "Pending" and (problem := await inputs.missing(self._client, pod)):
            await self._report(pod, "Pending", _waiting("CreateContainerConfigError", problem))
            return 1
        return await self._run(pod)

    async def _remove(self, pod: Object) -> None:
        """Stop a pod gracefully, and delete it once its program has exited."""
        running = self._runtime.pods.get(pod["metadata"]["uid"])
        if running and running.exit_code is None:
            drained = bool(annotation(pod, DRAINING_SINCE))
            running.stop(pod["metadata"].get("deletionGracePeriodSeconds", 0), drained=drained)
            return
        if pod["metadata"].get("finalizers") and not objects.has_ended(pod):
            await self._report(pod, "Failed", _terminated(137, "Error"))
        if pod["metadata"].get("deletionGracePeriodSeconds") != 0:
            await objects.delete(self._client, POD, pod, gracePeriodSeconds=0)

    async def _run(self, pod: Object) -> float | None:
        policy = pod["spec"]["restartPolicy"]
        failure = _terminated(1, "Error", _FAILURE)
        outcome = self._outcome(pod)
        if outcome in (Outcome.NO_IMAGE, Outcome.CRASH):
            self._runtime.remove(pod["metadata"]["uid"])
        culprit = _culprit(pod, outcome)
        match outcome:
            case Outcome.NO_IMAGE:
                message = f'Back-off pulling image "{(culprit or pod["spec"]["containers"][0])["image"]}"'
                await self._report(pod, "Pending", _waiting("ImagePullBackOff", message), only=culprit)
            case Outcome.CRASH if policy == "Never":
                await self._report(pod, "Failed", failure)
            case Outcome.CRASH:
                state = _waiting("CrashLoopBackOff", "back-off 40s restarting failed container")
                if not dig(pod, "status.containerStatuses") or objects.holds(pod, "Ready"):
                    self._runtime.begin_log(pod["metadata"]["uid"], log := Log())
                    log.write(engines.traceback(_FAILURE))
                await self._report(pod, "Running", state, last_state=failure, restarts=3, only=culprit)
            case _:
                return await self._run_program(pod, stuck=outcome is Outcome.SLOW)
        return None

    async def _run_program(self, pod: Object, *, stuck: bool) -> float | None:
        """Start the pod's program unless it runs already, and report its state."""
        uid = pod["metadata"]["uid"]
        if not (running := self._runtime.pods.get(uid)):
            address = dig(pod, "status.podIP") or next(self._addresses)
            running = self._runtime.launch(
                await inputs.resolved(self._client, pod) | {"status": pod["status"] | {"podIP": address}}
            )
            # A program that needs no time to start is then reported as ready in the first write.
            await asyncio.sleep(0)
        running.program.update(pod)
        code, policy = running.exit_code, pod["spec"]["restartPolicy"]
        if type(running.program) is Program and objects.owner_kind(pod) == "Job" and not stuck:
            running.program.termination_message = _job_result(pod)
            running.kill(code := 0)
        if code is None:
            state = {"running": {"startedAt": timestamp()}}
            await self._report(pod, "Running", state, ready=running.ready and not stuck)
        elif code == 0 and policy != "Always":
            await self._report(
                pod, "Succeeded", _terminated(0, "Completed", running.program.termination_message)
            )
        elif policy == "Never":
            await self._report(pod, "Failed", _terminated(code, "Error", running.program.termination_message))
        else:
            from_log = pod["spec"]["containers"][0]["terminationMessagePolicy"] == "FallbackToLogsOnError"
            ended = _terminated(code, "Error", str(running.program.log)[-2048:] if from_log else "")
            state = _waiting("CrashLoopBackOff", "back-off 10s restarting failed container")
            await self._report(pod, "Running", state, last_state=ended, restarts=1)
            if (remaining := running.exited_at + _BACK_OFF_SECONDS - time.monotonic()) <= 0:
                self._runtime.remove(uid)
            return max(remaining, 0.01)
        return None

    def _outcome(self, pod: Object) -> Outcome:
        node, programs = pod["spec"]["nodeName"], objects.programs(pod)
        for outcome, program in itertools.product(Outcome, programs):
            if self._faults.find(outcome.value, cluster=self._cluster, node=node, image=program):
                return outcome
        machine = self._machines.get(node)
        if (
            machine
            and not machine.gpus
            and programs & GPU_PROGRAMS
            and objects.owner_kind(pod) == "DaemonSet"
        ):
            return Outcome.CRASH
        containers = inputs.containers(pod)
        hints = [(container["image"], _IN_IMAGE) for container in containers]
        if objects.owner_kind(pod) == "Job":
            hints += [(text, _IN_JOB_INPUT) for container in containers for text in _inputs(container)]
        return next(
            (outcome for text, words in hints for word, outcome in words.items() if word in text), Outcome.RUN
        )

    async def _report(
        self,
        pod: Object,
        phase: str,
        state: dict,
        *,
        ready: bool = False,
        last_state: dict | None = None,
        restarts: int = 0,
        only: Object | None = None,
    ) -> None:
        """Report this state of the pod's containers, or of `only` one while the others wait for it."""
        known = [*dig(pod, "status.containerStatuses", ()), *dig(pod, "status.initContainerStatuses", ())]
        reported = next((each for each in known if not only or each["name"] == only["name"]), {})
        before = dig(pod, "status.phase"), _summary(reported.get("state", {})), objects.holds(pod, "Ready")
        if before == (phase, _summary(state), ready):
            return

        def status_of(container: Object) -> dict:
            status = {"name": container["name"], "image": container["image"], "imageID": ""}
            idle = status | {"ready": False, "restartCount": 0}
            is_init = container not in pod["spec"]["containers"]
            if container is not only and (only or (is_init and phase == "Pending")):
                return idle | {"state": _waiting("PodInitializing", "")}
            if container is not only and is_init and not container.get("restartPolicy"):
                return idle | {"ready": True, "state": _terminated(0, "Completed")}
            return status | {
                "ready": ready,
                "started": "running" in state,
                "restartCount": reported.get("restartCount", 0) + restarts,
                "state": state,
                "lastState": last_state or reported.get("lastState", {}),
            }

        running = self._runtime.pods.get(pod["metadata"]["uid"])
        address = dig(running.pod if running else pod, "status.podIP") or next(self._addresses)
        status = {
            "phase": phase,
            "conditions": _conditions(pod, ready),
            "containerStatuses": [status_of(each) for each in pod["spec"]["containers"]],
            "initContainerStatuses": [status_of(each) for each in pod["spec"].get("initContainers", ())],
            "podIP": address,
            "podIPs": [{"ip": address}],
            "startTime": dig(pod, "status.startTime") or timestamp(),
        }
        await self._client.patch_status(POD, pod, status)


def _culprit(pod: Object, outcome: Outcome) -> Object | None:
    """Return the container whose image asks for this outcome, if it is not the first of the pod's."""
    words = [word for word, asked in _IN_IMAGE.items() if asked is outcome]
    found = next((each for each in inputs.containers(pod) if any(w in each["image"] for w in words)), None)
    return None if found is pod["spec"]["containers"][0] else found


def _job_result(pod: Object) -> str:
    """Return what a Job leaves for its kubelet. A cache's `resolve` finds a new commit on every run."""
    resolves = pod["spec"]["containers"][0].get("args", ())[:1] == ["resolve"]
    return hashlib.sha1(pod["metadata"]["uid"].encode()).hexdigest() if resolves else ""


def _inputs(container: Object) -> list[str]:
    return [*container.get("args", ()), *(variable.get("value", "") for variable in container.get("env", ()))]


def _conditions(pod: Object, ready: bool) -> list[dict]:
    reason = "" if ready else "ContainersNotReady"
    ours = [
        condition("PodScheduled", True, ""),
        condition("Initialized", True, ""),
        condition("ContainersReady", ready, reason),
        condition("Ready", ready, reason),
    ]
    previous = dig(pod, "status.conditions", [])
    others = [old for old in previous if old["type"] not in {new["type"] for new in ours}]
    return others + objects.carried_over(ours, previous)


def _waiting(reason: str, message: str) -> dict:
    return {"waiting": {"reason": reason, "message": message}}


def _terminated(code: int, reason: str, message: str = "") -> dict:
    now = timestamp()
    return {
        "terminated": {
            "exitCode": code,
            "reason": reason,
            "message": message,
            "startedAt": now,
            "finishedAt": now,
        }
    }


def _summary(state: dict) -> list[tuple]:
    return [(name, details.get("reason"), details.get("message", "")) for name, details in state.items()]
