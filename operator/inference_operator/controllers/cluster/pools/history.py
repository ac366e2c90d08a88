"""What earlier reconciles saw of a pool, for status and retries. Ignored drift is also kept in status."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime

from inference_operator.clock import Clock
from inference_operator.clouds.contract.state import Group, LaunchFailure, Offer
from inference_operator.controllers.cluster.pools.desired import PoolGoal
from inference_operator.controllers.cluster.pools.offerings import OfferingHistory
from inference_operator.controllers.cluster.steps import backoff
from inference_operator.controllers.cluster.workload.observe import Node
from inference_operator.settings import Settings


@dataclass
class PoolHistory:
    """One pool's history. The `record_` methods are called on each reconcile."""

    settings: Settings
    clock: Clock
    # What the cloud last said of the pool's own hardware, and by shape, of its fallbacks'.
    offer: Offer = field(default_factory=Offer)
    fallback_offers: dict[str, Offer] = field(default_factory=dict)
    # None unless the pool has fallbacks.
    offerings: OfferingHistory | None = None
    # The nodes that have been seen Ready with their GPUs.
    worked: frozenset[str] = frozenset()
    # Since when the current group has had fewer nodes than its size.
    short_since: datetime | None = None
    # Adding a node and replacing a failed group share one backoff, which a node's arrival ends.
    attempts: int = 0
    retry_at: datetime | None = None
    # The newest group, if it has failed.
    failed_group: str | None = None
    # By group name: the labels that one of its working nodes had.
    node_labels: dict[str, Mapping[str, str]] = field(default_factory=dict)
    # Drift that a group's successor showed too, so that it is the cloud's doing, or a policy's.
    ignored_drift: set[str] = field(default_factory=set)
    # The last drain waited for a model or a disruption budget.
    drain_held: bool = False
    _asked: str | None = None
    _joined: frozenset[str] = frozenset()
    # The first group to show each kind of drift, since one was last seen without any.
    _first_drifted: dict[str, str] = field(default_factory=dict)
    # The last launch failure, by hardware shape. It outlives a failed group that is replaced.
    _launch_failures: dict[str, LaunchFailure] = field(default_factory=dict)
    # What is being drained, and since when.
    _drain: tuple[str, datetime] | None = None

    @property
    def may_retry(self) -> bool:
        """Whether the backoff has passed."""
        return self.retry_at is None or self.clock.now() >= self.retry_at

    def count_attempt(self) -> None:
        """Start the next, longer backoff."""
        self.attempts += 1
        self.retry_at = self.clock.now() + backoff(self.attempts, self.settings)

    def record_asked(self, offering: str | None) -> None:
        """End the backoff when the pool turns to another offering, which has not earned it."""
        if offering != self._asked:
            self._asked, self.attempts, self.retry_at = offering, 0, None

    def record_failed_group(self, goal: PoolGoal, groups: Sequence[Group]) -> None:
        """Back off once for each group that fails. A spec that has been corrected since does not wait."""
        newest = max(groups, key=lambda group: group.mark.serial, default=None)
        if not (newest and newest.failed and goal.hardware and newest.mark.shape == goal.hardware.shape):
            self.failed_group = None
        elif newest.name != self.failed_group:
            self.failed_group = newest.name
            self.count_attempt()

    def record_drift(self, groups: Sequence[Group]) -> None:
        """Ignore from now on any drift that two groups in a row have shown."""
        for group in sorted(groups, key=lambda group: group.mark.serial):
            if not (group.drift or group.busy):
                self._first_drifted.clear()
            for part in group.drift:
                if self._first_drifted.setdefault(part, group.name) != group.name:
                    self.ignored_drift.add(part)

    def record_nodes(self, goal: PoolGoal, current: Group | None, nodes: Sequence[Node]) -> None:
        """Note which nodes work, and whether the current group is short of nodes."""
        working = [node for node in nodes if node.ready and node.gpus >= goal.gpus]
        still_there = self.worked.intersection(node.name for node in nodes)
        self.worked = still_there.union(node.name for node in working)
        if current is None:
            self.short_since = None
            return
        if sample := next((node for node in working if node.group == current.name), None):
            self.node_labels = {current.name: sample.raw["metadata"]["labels"]}
        joined = frozenset(node.name for node in nodes if node.group == current.name)
        if joined - self._joined:
            self.attempts, self.retry_at = 0, None
        self._joined = joined
        if current.size <= len(joined) or current.launch_failure:
            self.short_since = None
        else:
            self.short_since = max(filter(None, (self.short_since or self.clock.now(), current.launched_at)))

    def launch_failure(
        self, goal: PoolGoal, current: Group | None, groups: Sequence[Group]
    ) -> LaunchFailure | None:
        """Return the cloud's latest failure to launch the hardware that the pool wants now."""
        shape = goal.hardware.shape if goal.hardware else ""
        alike = [current] if current else [group for group in groups if group.mark.shape == shape]
        if failures := [group.launch_failure for group in alike if group.launch_failure]:
            latest = max(failures, key=lambda each: each.last_at)
            self._launch_failures = {} if current else {shape: latest}
            return latest
        if current and current.machines:
            self._launch_failures = {}
        return self._launch_failures.get(shape)

    def seconds_draining(self, subject: str | None) -> float:
        """Return how long this node or group has been the one that the pool drains."""
        now = self.clock.now()
        if subject is None:
            self._drain = None
        elif self._drain is None or self._drain[0] != subject:
            self._drain = (subject, now)
        return (now - self._drain[1]).total_seconds() if self._drain else 0
