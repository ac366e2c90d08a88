"""Reconciling a ModelReplica: run it on its cluster, and report how it is."""

from http import HTTPStatus

from inference_operator.api.model_replica import Crash, ModelReplica
from inference_operator.controllers.cache import cache_job
from inference_operator.controllers.context import ConnectedCluster, ServingContext
from inference_operator.controllers.endpoint.handover import is_awaiting_handover
from inference_operator.controllers.picker.reconciler import ensure_pickers, routing_images
from inference_operator.controllers.replica import crashes, status
from inference_operator.controllers.replica.checks import check_templates
from inference_operator.controllers.replica.containers import CacheVolume
from inference_operator.controllers.replica.copies import ensure_copies, sources_of
from inference_operator.controllers.replica.drift import DriftScanner
from inference_operator.controllers.replica.image_check import check_images, end_image_checks
from inference_operator.controllers.replica.listeners import PortCheck, own_api_key
from inference_operator.controllers.replica.observe import ObservedReplica, observe
from inference_operator.controllers.replica.status import ReplicaState
from inference_operator.controllers.replica.watches import ReplicaWatches
from inference_operator.controllers.replica.workloads import Workloads
from inference_operator.controllers.tenant.drain import return_to_routes
from inference_operator.controllers.tenant.garbage import Garbage, GarbageCollector
from inference_operator.controllers.tenant.tenancy import Tenancy
from inference_operator.gateway.cluster import routing
from inference_operator.kube.apply import BlockedError
from inference_operator.kube.client import KubeError
from inference_operator.kube.kinds import MODEL_REPLICA, PERSISTENT_VOLUME_CLAIM, Object
from inference_operator.scheduling.ledger import ADOPTED, REPLACES, Key
from inference_operator.serving import names, pods
from inference_operator.serving.obstacles import Obstacle, WaitError, most_severe

# The first wait for something that no watch reports, such as a route's status. Each further one is longer.
_POLL_STEP_SECONDS = 1
# The scan finds a serving replica's drift, so reading all of its objects is only a backstop.
_AUDITS_APART = 3
# These errors say nothing about the object. Any other, such as a webhook's, goes into status.
_RETRIED = (0, HTTPStatus.UNAUTHORIZED, HTTPStatus.CONFLICT, HTTPStatus.TOO_MANY_REQUESTS)


class ReplicaReconciler:
    """Reconciles one ModelReplica."""

    def __init__(
        self,
        context: ServingContext,
        tenancy: Tenancy,
        collector: GarbageCollector,
        watches: ReplicaWatches,
        scanner: DriftScanner,
        key: Key,
    ) -> None:
        self._context = context
        self._tenancy = tenancy
        self._collector = collector
        self._watches = watches
        self._scanner = scanner
        self._key = key
        self._tenant = key[0]
        self._uid = ""
        # The reconciles since the replica's reason last changed.
        self._polls = 0
        self._gang_restarts = pods.GangRestarts()
        self._port_check = PortCheck(context.clock, context.settings.resync_seconds)

    async def reconcile(self, current: Object) -> float | None:
        """Reconcile once, and return the seconds until the next time, or None once the replica may go."""
        context = self._context
        self._uid = current["metadata"]["uid"]
        context.fleet.observe_replica(current)
        replica = ModelReplica.model_validate(current)
        self._polls += 1
        if replica.metadata.deletion_timestamp:
            return await self._tear_down(current, replica)

        name = replica.spec.cluster_name
        self._scanner.follow(self._key, name, sources_of(replica))
        if cluster := context.connected(name):
            newly_adopted = ADOPTED in replica.metadata.annotations and not replica.status.conditions
            if newly_adopted and not cluster.info.gateway_url:
                # The cluster itself is still being adopted. Reported now, an engine that serves would look
                # as if it did not, and could be removed before it has a successor.
                return self._poll_delay()
            state = await self._sync(cluster, replica)
        elif (info := context.fleet.clusters.get(name)) is None:
            missing = Obstacle("ClusterNotFound", f"There is no InferenceCluster {name}.")
            state = ReplicaState(refusal=missing, not_ready=missing, unchecked=missing)
        elif info.reachable:
            # The operator has just started, and has yet to reach the cluster itself. That will enqueue this.
            return context.settings.resync_seconds
        else:
            state = status.unreachable(replica)
        await self._report(current, replica, state)
        if not state.settled:
            return self._poll_delay()
        # The scanner enqueues a serving replica whose objects have changed, but does not follow pickers.
        is_scanned = state.not_ready is None and not replica.spec.serving.has_pickers
        settings = context.settings
        return _AUDITS_APART * settings.audit_seconds if is_scanned else settings.resync_seconds

    async def close(self) -> None:
        """Forget the replica."""
        self._watches.evictions.pop(self._key, None)
        self._watches.crashed.pop(self._key, None)
        self._scanner.forget(self._key)
        self._context.fleet.forget_replica(self._key, self._uid)

    def _poll_delay(self) -> float:
        return min(_POLL_STEP_SECONDS * max(self._polls, 1), self._context.settings.poll_seconds)

    async def _tear_down(self, current: Object, replica: ModelReplica) -> float | None:
        garbage = Garbage(replica.kind, *self._key, names.deployment_of(replica.metadata))
        if await is_awaiting_handover(self._context.control, replica, self._context.clock.now()):
            return _POLL_STEP_SECONDS
        if await self._collector.remove_or_record(replica.spec.cluster_name, garbage):
            return None
        await self._report(current, replica, status.terminating(replica))
        return min(2 * _POLL_STEP_SECONDS, self._context.settings.poll_seconds)

    async def _sync(self, cluster: ConnectedCluster, replica: ModelReplica) -> ReplicaState:
        """Observe the replica, write what is missing, and return its state."""
        known_eviction = self._watches.evictions.get(self._key)
        try:
            images = routing_images(self._context.settings.image_registry)
            workloads = Workloads(replica, cluster.info, await self._cache_volume(cluster, replica), images)
            observed = await observe(cluster, workloads)
            state = ReplicaState(
                drifted=observed.drifted,
                nodes=observed.nodes,
                offerings=observed.offerings,
                disruptions=observed.disruptions,
            )
            await self._act(cluster, workloads, observed, state)
            state.last_crash = await self._last_crash(cluster, workloads, observed)
        except KubeError as error:
            if error.status == 0:
                self._context.enqueue_cluster(cluster.name)
            raise
        failed_check = state.unchecked if state.unchecked and state.unchecked.is_failure else None
        engine_obstacle = self._engine_obstacle(observed, known_eviction)
        wrong_port = await self._port_check.obstacle(cluster.client, observed.pods)
        obstacle = most_severe([engine_obstacle, wrong_port, failed_check, state.not_ready])
        if not obstacle and not replica.status.holds("Ready"):
            obstacle = await own_api_key(cluster.client, observed.pods)
        if obstacle:
            state.not_ready = state.refusal or crashes.explained(obstacle, state.last_crash)
        elif url := cluster.info.gateway_url:
            state.url = url.rstrip("/") + routing.path(self._tenant, names.deployment_of(replica.metadata))
        else:
            state.not_ready = Obstacle("WaitingForGateway", "The cluster's gateway has no address.")
        return state

    async def _act(
        self, cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica, state: ReplicaState
    ) -> None:
        """Run the stages that write, and put the outcome of each in `state`."""
        replica = workloads.replica
        if not replica.status.url:
            state.not_ready = Obstacle("WaitingForGateway", "The route has not been created.")
        if cluster.info.suspended:
            if not replica.status.holds("PreflightPassed"):
                state.unchecked = Obstacle("Starting", "The cluster is suspended.")
            return
        try:
            await self._ensure_budget(cluster, workloads, observed)
            await return_to_routes(cluster, observed.pods)
            state.not_ready = await self._tenancy.ensure_route(
                cluster, self._tenant, names.deployment_of(replica.metadata)
            )
            if not observed.drifted:
                await ensure_copies(self._context.control, cluster.applier, workloads)
                check_templates(replica)
                self._check_cache(cluster, workloads)
                await _ensure_workloads(cluster, workloads, observed)
                if replica.spec.serving.has_pickers:
                    pickers = await ensure_pickers(cluster, workloads, observed)
                    state.pickers = pickers.condition
                    state.not_ready = most_severe([state.not_ready, pickers.blocker])
                state.unchecked = await self._preflight(cluster, workloads, observed)
        except (WaitError, BlockedError) as error:
            state.refusal = state.unchecked = Obstacle(error.reason, str(error))
        except KubeError as error:
            if error.status in _RETRIED:
                raise
            transient = error.status >= HTTPStatus.INTERNAL_SERVER_ERROR
            state.refusal = state.unchecked = Obstacle("Refused", str(error), transient)

    async def _ensure_budget(
        self, cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica
    ) -> None:
        budget = workloads.budget()
        if observed.drifted:
            budget["spec"]["minAvailable"] = max(len(observed.pods), budget["spec"]["minAvailable"])
        async with self._tenancy.namespace(cluster, self._tenant):
            await cluster.applier.ensure(budget)

    async def _cache_volume(self, cluster: ConnectedCluster, replica: ModelReplica) -> CacheVolume | None:
        if (reference := replica.spec.model_cache_ref) is None:
            return None
        cache = self._context.fleet.caches.get((self._tenant, reference.name))
        current = names.cache_volume(cache) if cache else reference.name
        volume = replica.metadata.labels.get(names.CACHE_VOLUME) or current
        claim = await cluster.client.get(
            PERSISTENT_VOLUME_CLAIM, volume, names.workload_namespace(self._tenant)
        )
        return CacheVolume(volume, cache_job.repository_of(volume, claim, cache), cache_job.is_staged(claim))

    def _check_cache(self, cluster: ConnectedCluster, workloads: Workloads) -> None:
        """Raise WaitError unless the replica's cache, if it has one, is complete on this cluster."""
        reference = workloads.replica.spec.model_cache_ref
        if reference is None or (workloads.cache and workloads.cache.is_staged):
            return
        name = reference.name
        if (cache := self._context.fleet.caches.get((self._tenant, name))) is None:
            raise WaitError("ModelCacheNotFound", f"ModelCache {name} does not exist in this namespace.")
        copy = next((each for each in cache.status.clusters if each.name == cluster.name), None)
        if copy and copy.phase == "Failed":
            raise WaitError("ModelCacheFailed", f"ModelCache {name} failed: {copy.message}")
        cause = copy.message if copy and copy.message else ""
        raise WaitError("WaitingForCache", f"ModelCache {name} is not complete on this cluster yet. {cause}")

    async def _preflight(
        self, cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica
    ) -> Obstacle | None:
        """Return what has yet to pass, of all that can be checked before the pods have nodes."""
        replica = workloads.replica
        if missing := most_severe(
            pods.missing_pods(each.spec, each.refusal, each.pods) for each in observed.engines
        ):
            return missing
        if replica.status.holds("PreflightPassed") or REPLACES not in replica.metadata.annotations:
            return None
        if len(observed.nodes) < len(observed.pods):
            replaced = pods.of_replica(
                self._tenant, replica.metadata.annotations[REPLACES], await cluster.pods.list()
            )
            if obstacle := await check_images(cluster, workloads, replaced):
                return obstacle
        await end_image_checks(cluster, workloads)
        return None

    async def _last_crash(
        self, cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica
    ) -> Crash | None:
        seen = self._watches.crashed.pop(self._key, None)
        if ended := crashes.latest_exit([*observed.pods, *([seen] if seen else ())]):
            return await crashes.read_crash(cluster.client, workloads, ended)
        return workloads.replica.status.last_crash

    def _engine_obstacle(self, observed: ObservedReplica, known_eviction: Obstacle | None) -> Obstacle | None:
        """Return what keeps the replica's engines from serving."""
        if observed.drifted:
            no_pods = None if observed.pods else Obstacle("Starting", "The adopted engine has no pod.")
            obstacles = [*map(pods.pod_obstacle, observed.pods), no_pods]
        else:
            obstacles = [
                pods.engine_obstacle(each.spec, each.refusal, each.pods) for each in observed.engines
            ]
            obstacles += [self._gang_restarts.observe(each.spec, each.pods) for each in observed.engines]
        if obstacle := most_severe(obstacles):
            return self._watches.evictions.get(self._key) or obstacle
        # An eviction that arrived after the pods were observed is for the next reconcile to report.
        if self._watches.evictions.get(self._key) is known_eviction:
            self._watches.evictions.pop(self._key, None)
        return None

    async def _report(self, current: Object, replica: ModelReplica, state: ReplicaState) -> None:
        context = self._context
        new = status.summarize(replica, state, context.clock.now())
        if not await context.control.write_status(MODEL_REPLICA, current, new.to_json()):
            return
        obstacle, before = state.not_ready, replica.status.condition("Ready")
        if obstacle and (before is None or before.reason != obstacle.reason):
            self._polls = 0
            if obstacle.reason == "WaitingForNodes":
                # The pod may be waiting for a pool that only the operator can wake.
                context.enqueue_cluster(replica.spec.cluster_name)
            elif obstacle.is_failure and not replica.metadata.deletion_timestamp:
                await context.events.post(current, obstacle.reason, obstacle.message, warning=True)


async def _ensure_workloads(
    cluster: ConnectedCluster, workloads: Workloads, observed: ObservedReplica
) -> None:
    for template in workloads.claim_templates():
        await cluster.applier.ensure(template)
    for engine in observed.engines:
        await cluster.applier.update(engine.live, engine.wanted)
