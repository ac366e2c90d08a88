"""When a cluster is reconciled next, when it is audited, and when a failure counts as lasting."""

import random
from datetime import datetime, timedelta

from inference_operator.api.inference_cluster import InferenceCluster
from inference_operator.clock import Clock
from inference_operator.clouds.contract.errors import Problem, Remedy
from inference_operator.settings import Settings

# As a share of the interval.
_SOONEST_SECOND_AUDIT = 0.2
# A cluster that is not Ready at this age is stuck, and nobody gains if it is polled more often.
_LONGEST_START = timedelta(minutes=30)


class Timing:
    """One cluster's schedule. An audit is a reconcile that reads everything afresh, to find drift."""

    def __init__(self, settings: Settings, clock: Clock) -> None:
        self._settings = settings
        self._clock = clock
        self._next_audit: float | None = None
        self._was_audited = False
        self._began_at = clock.monotonic()
        self._failing_since: float | None = None

    @property
    def audit_due(self) -> bool:
        """Whether the next reconcile is an audit."""
        return self._next_audit is None or self._clock.monotonic() >= self._next_audit

    def begin_reconcile(self) -> None:
        """Note the time. Audits are spaced from their starts, so that a slow one does not delay the next."""
        self._began_at = self._clock.monotonic()

    def request_audit(self) -> None:
        """Make the next reconcile an audit."""
        self._next_audit = None

    def record_success(self, *, audit: bool) -> None:
        """Note that the cloud could be read."""
        self._failing_since = None
        if audit:
            # Clusters that start together would stay together, so their second audits are spread out.
            share = 1 if self._was_audited else random.uniform(_SOONEST_SECOND_AUDIT, 1)
            self._next_audit = self._began_at + self._settings.audit_seconds * share
            self._was_audited = True

    def record_failure(self) -> None:
        """Note that the cloud could not be read."""
        if self._failing_since is None:
            self._failing_since = self._clock.monotonic()

    def has_lasted(self, problem: Problem) -> bool:
        """Return whether a failure to read the cloud is lasting enough to show in status."""
        return problem.remedy is Remedy.TERMINAL or self._seconds_failing() >= self._settings.resync_seconds

    def is_starting(self, cluster: InferenceCluster) -> bool:
        """Return whether the cluster is new and on its way to Ready."""
        age = self._clock.now() - datetime.fromisoformat(cluster.metadata.creation_timestamp or "")
        return age < _LONGEST_START and cluster.status.holds("Reconciling")

    def delay(self, *, changing: bool, starting: bool = False) -> float:
        """Return the seconds until the next reconcile."""
        if self._failing_since is not None:
            # Waiting as long again as it has failed so far doubles the pause each time.
            return min(
                max(self._settings.poll_seconds, self._seconds_failing()), self._settings.resync_seconds
            )
        if changing:
            # A start is a chain of waits, and each of them ends up to a poll late.
            return self._settings.poll_seconds / (2 if starting else 1)
        to_audit = max(0, (self._next_audit or 0) - self._clock.monotonic())
        # The poll on top keeps the worker's jitter from ending the wait just before the audit is due.
        return min(self._settings.resync_seconds, to_audit + self._settings.poll_seconds)

    def _seconds_failing(self) -> float:
        return 0 if self._failing_since is None else self._clock.monotonic() - self._failing_since
