"""The real reconciler and a real provider in the test's own process, one reconcile at a time.

The control cluster is a real API server and the cloud is its emulator. The workload cluster is a
lightweight one, in which no pod runs, so the serving stack is left out.
"""

import base64
import contextlib
import itertools

from inference_operator.api import labels
from inference_operator.api.inference_cluster import InferenceCluster
from inference_operator.clock import Clock
from inference_operator.clouds.contract.identity import Owner
from inference_operator.clouds.contract.plan import ClusterPlan
from inference_operator.clouds.registry import Registry
from inference_operator.controllers.cluster.context import ClusterContext
from inference_operator.controllers.cluster.inputs import read_login
from inference_operator.controllers.cluster.reconciler import ClusterReconciler
from inference_operator.kube import kinds
from inference_operator.kube.conditions import Condition
from inference_operator.kube.events import Events
from inference_operator.settings import ENV_PREFIX, Settings
from inference_operator.stack.contract import StackState
from inference_operator.state.workloads import WorkloadClusters
from tests.contract.clouds import manifest
from tests.sandbox import autoscaler_status
from tests.sandbox.waiting import eventually
from tests.support.clock import SkippingClock
from tests.support.status_rules import check_status, conditions_of

NAMESPACE = "default"
TIMEOUT = 120
AT_REST = ("Synced", "Suspended", "VersionNotOffered")
QUICK = {
    "namespace": NAMESPACE,
    "poll_seconds": 0.02,
    "resync_seconds": 1,
    "backoff_seconds": 0.1,
    "backoff_max_seconds": 0.5,
    "cloud_lag_seconds": 0.2,
    "cloud_rate_factor": 1000,
    "wake_seconds": 0.01,
}

_serials = itertools.count()


class AbsentStack:
    """Reports a stack that is up as soon as a node could run it."""

    def __init__(self, _enqueue):
        pass

    async def reconcile(self, workload, request):
        return StackState(Condition("BackendReady", request.has_ready_node, "LeftOut"))

    async def release_cloud_resources(self, workload):
        return {}

    async def close(self):
        pass


def pool(name, machine="small", **fields):
    return {"name": name, "className": machine, **fields}


class Harness:
    """One InferenceCluster, its account and its classes."""

    def __init__(
        self, control, world, emulator, profile, *, name=None, fleet_id="fleet-a", clouds=None, **settings
    ):
        self.control, self.world, self.emulator, self.profile = control, world, emulator, profile
        self.faults = world.faults
        # The reconciler's. The providers keep the emulators' time.
        self.clock = SkippingClock()
        self.name = name or f"{profile.source.lower()}-{next(_serials)}"
        self.account = f"account-{next(_serials)}"
        self.autoscaler_reports = True
        # Called after every reconcile, to assert what must never stop being true.
        self.invariants = []
        # Awaited before every reconcile, to play another controller.
        self.before_reconcile = []
        self.status = {}
        endpoints = {
            key.removeprefix(ENV_PREFIX).lower(): value
            for key, value in emulator.environment.items()
            if key.startswith(ENV_PREFIX)
        }
        self._settings = Settings(**QUICK | endpoints | settings)
        self.clouds = clouds or Registry(self._settings, Clock())
        self._owns_clouds = clouds is None
        self._fleet_id = fleet_id
        self._reconciler = None
        self._audits = itertools.count()
        self._workloads = []

    async def close(self):
        await self._stop()
        for workloads in self._workloads:
            await workloads.close()
        if self._owns_clouds:
            await self.clouds.close()
        if await self.get():
            await self._release()
            await self.control.delete(kinds.INFERENCE_CLUSTER, self.name)

    async def restart(self, *, fleet_id=None, reload_clouds=False, **settings):
        """Forget all that is known of the cluster and, with `reload_clouds`, the providers' catalogues."""
        await self._stop()
        if reload_clouds:
            await self.clouds.close()
            self.clouds = Registry(self._settings, Clock())
        self._fleet_id = fleet_id or self._fleet_id
        self._settings = self._settings.model_copy(update=settings)

    def context(self):
        """Return a new set of the reconciler's dependencies."""
        events, workloads = Events(self.control, self.clock), WorkloadClusters(self._settings)
        self._workloads.append(workloads)
        return ClusterContext(
            self._fleet_id,
            self._settings,
            self.clock,
            self.control,
            events,
            self.clouds,
            AbsentStack,
            workloads,
        )

    async def store_secret(self, name, key, text):
        data = {key: base64.b64encode(text.encode()).decode()}
        metadata = {"name": name, "namespace": NAMESPACE}
        await self.control.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": data})

    async def use_account(self, account):
        await self.store_secret(self.account, account.secret_key, account.secret)
        block = {**account.fields, "secretRef": {"name": self.account, "key": account.secret_key}}
        await self.control.apply(manifest("CloudAccount", self.account, {account.block: block}))

    async def define_class(self, name, machine):
        await self.control.apply(self.profile.inference_class(self.class_name(name), machine))

    def class_name(self, name):
        return f"{self.name}-{name}"

    async def create(self, *pools, annotations=None, **spec):
        await self.use_account(self.emulator.account)
        await self.define_class("small", self.profile.small)
        await self.define_class("large", self.profile.large)
        source = self.profile.source
        block = self.profile.block | {"credentials": {"name": self.account}} | spec.pop("block", {})
        spec |= {"cluster": {"source": source, source.lower(): block}, "nodePools": self._pools(pools)}
        cluster = manifest("InferenceCluster", self.name, spec)
        cluster["metadata"] |= {"finalizers": [labels.FINALIZER], "annotations": annotations or {}}
        await self.control.create(cluster)

    async def start(self, *pools, **spec):
        await self.create(*pools, **spec)
        await self.settle()

    async def edit(self, **spec):
        await self.control.patch(kinds.INFERENCE_CLUSTER, self.name, {"spec": spec})

    async def edit_source(self, **block):
        await self.edit(cluster={self.profile.source.lower(): block})

    async def set_pools(self, *pools):
        await self.edit(nodePools=self._pools(pools))

    async def audit(self):
        """Have the next reconcile read everything afresh, as one does every few minutes."""
        annotations = {labels.RECONCILE_ANNOTATION: str(next(self._audits))}
        await self.control.patch(
            kinds.INFERENCE_CLUSTER, self.name, {"metadata": {"annotations": annotations}}
        )

    @contextlib.asynccontextmanager
    async def session(self):
        cluster = InferenceCluster.model_validate(await self.get())
        login = await read_login(self.control, NAMESPACE, cluster, hold=False)
        provider = await self.clouds.load(self.profile.source)
        cloud = await provider.open(login, Owner(self._fleet_id, self.name), cluster.spec.cluster)
        try:
            yield cloud, cluster.spec
        finally:
            await cloud.close()

    @contextlib.asynccontextmanager
    async def by_hand(self):
        """A second way into the cluster's cloud resources, for doing what a person might."""
        async with self.session() as (cloud, spec):
            version = self.status["cluster"]["version"]
            await cloud.observe(ClusterPlan(spec, version, None, labels.SYSTEM_POOL), audit=True)
            yield cloud.infrastructure

    async def get(self):
        return await self.control.get(kinds.INFERENCE_CLUSTER, self.name)

    async def reconcile(self):
        """Returns the delay that the reconcile asks for, or None once the object is gone."""
        current = await self.get()
        if current is None:
            return None
        if self._reconciler is None:
            self._reconciler = ClusterReconciler(self.context(), self.name, lambda: None)
        await self._report_autoscaler()
        for play in self.before_reconcile:
            await play()
        delay = await self._reconciler.reconcile(current)
        if delay is None:
            await self._release()
            await self._stop()
        elif status := (await self.get()).get("status"):
            self.status = status
            self._check()
        return delay

    async def resync(self):
        """Return whether the check that a timer sets off finds that the cluster needs no reconcile."""
        await self._report_autoscaler()
        return await self._reconciler.resync() is not None

    async def until(self, condition, what="", timeout=TIMEOUT):
        async def probe():
            while await self.reconcile() == 0 and not _holds(condition):
                pass
            assert condition(), f"status: {self.brief()}"
            return True

        await eventually(probe, what or "the condition", timeout=timeout)

    async def settle(self):
        """Run until every pool has what it asks for, and a reconcile finds nothing to do."""

        async def settled():
            while (delay := await self.reconcile()) == 0:
                pass
            assert self.is_settled(delay), f"status: {self.brief()}"
            return True

        await eventually(settled, timeout=TIMEOUT)

    def is_settled(self, delay):
        # A reconcile that keeps failing comes to ask for the same delay.
        return delay == self._settings.resync_seconds and self.condition("Synced")[1] in AT_REST

    async def reconcile_times(self, count):
        for _ in range(count):
            await self.reconcile()

    async def delete(self):
        await self.control.delete(kinds.INFERENCE_CLUSTER, self.name)

    async def finish_deletion(self):
        async def gone():
            while (delay := await self.reconcile()) == 0:
                pass
            assert delay is None, f"status: {self.brief()}"
            return True

        await eventually(gone, timeout=TIMEOUT)

    def pool(self, name):
        pools = [*self.status.get("gpuPools", ()), *filter(None, [self.status.get("systemPool")])]
        return {each["name"]: each for each in pools}[name]

    def pool_is(self, name, **fields):
        return {key: self.pool(name).get(key) for key in fields} == fields

    def condition(self, type_):
        condition = conditions_of(self.status)[type_]
        return condition["status"], condition["reason"]

    def message(self, type_):
        return conditions_of(self.status)[type_]["message"]

    @property
    def workload(self):
        return self.world.host.cluster(self.name)

    def nodes(self, pool_name):
        return self.workload.objects(kinds.NODE, f"{labels.POOL}={pool_name}")

    def node_names(self, pool_name):
        return {node["metadata"]["name"] for node in self.nodes(pool_name)}

    def scaling_group(self, pool_name):
        """The pool's group as the autoscaler holds it, so that a test can play the autoscaler."""
        groups = self.workload.cloud.scaling_groups()
        return next(group for group in groups if group.template.labels[labels.POOL] == pool_name)

    def writes(self):
        return [f"{call.service} {call.operation}" for call in self.faults.calls if call.write]

    async def events(self):
        uid = (await self.get())["metadata"]["uid"]
        events = await self.control.list(kinds.EVENT, "default", fields=f"involvedObject.uid={uid}")
        return [(event["reason"], event["message"]) for event in events]

    def brief(self):
        pools = [*self.status.get("gpuPools", ()), self.status.get("systemPool", {})]
        return [
            *(
                f"{each['type']}={each['status']} {each['reason']}: {each['message']}"
                for each in self._not_true()
            ),
            *(
                {key: value for key, value in each.items() if key not in ("devices", "since")}
                for each in pools
            ),
        ]

    def _not_true(self):
        return [each for each in self.status.get("conditions", ()) if each["status"] != "True"]

    def _check(self):
        try:
            check_status(self.status)
            for invariant in self.invariants:
                invariant()
        except AssertionError as error:
            # Anything but an AssertionError, which a wait would take to mean "not yet".
            raise RuntimeError(f"an invariant broke; status: {self.brief()}") from error

    def _pools(self, pools):
        return [each | {"className": self.class_name(each["className"])} for each in pools]

    async def _report_autoscaler(self):
        for cluster in self.world.host.clusters:
            if cluster.running and not cluster.cloud.managed_autoscaler:
                report = autoscaler_status.config_map([])
                await (cluster.apply(report) if self.autoscaler_reports else cluster.delete(report))

    async def _release(self):
        await self.control.patch(kinds.INFERENCE_CLUSTER, self.name, {"metadata": {"finalizers": None}})

    async def _stop(self):
        if self._reconciler:
            await self._reconciler.close()
            self._reconciler = None


def _holds(condition):
    try:
        return condition()
    except LookupError:
        return False
