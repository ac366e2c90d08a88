import random
from itertools import pairwise

import pytest

from inference_operator.api.inference_cluster import InferenceCluster
from inference_operator.controllers.cluster.timing import Timing
from inference_operator.runtime.worker import JITTER
from inference_operator.settings import Settings
from tests.support.clock import ManualClock


def audit_starts(audit_seconds, rng):
    """Return when a settled cluster's first audits begin, if each takes this long."""
    clock, starts = ManualClock(), []
    timing = Timing(Settings(), clock)
    while len(starts) < 6:
        if timing.audit_due:
            starts.append(clock.monotonic())
            timing.begin_reconcile()
            clock.advance(audit_seconds)
            timing.record_success(audit=True)
        clock.advance(timing.delay(changing=False) * rng.uniform(1 - JITTER, 1))
    return starts


def test_audits_begin_less_than_five_minutes_apart_however_long_they_take():
    rng = random.Random(0)
    for audit_seconds in range(60):
        starts = audit_starts(audit_seconds, rng)
        assert max(later - earlier for earlier, later in pairwise(starts)) < 300


def test_clusters_that_start_together_have_their_later_audits_apart():
    rng = random.Random(0)
    minutes = {audit_starts(1, rng)[3] // 60 for _ in range(200)}
    assert len(minutes) >= 4


@pytest.mark.parametrize(
    ("minutes", "condition", "seconds"),
    [(29, "Reconciling", 5), (31, "Reconciling", 10), (1, "Stalled", 10), (1, "Ready", 10)],
)
def test_only_a_new_cluster_on_its_way_to_ready_is_polled_twice_as_often(minutes, condition, seconds):
    clock = ManualClock()
    now, timing = clock.now().isoformat(), Timing(Settings(), clock)
    holds = {
        "type": condition,
        "status": "True",
        "reason": condition,
        "message": "",
        "lastTransitionTime": now,
    }
    cluster = InferenceCluster.model_validate(
        {
            "metadata": {"name": "new", "creationTimestamp": now},
            "spec": {"cluster": {"source": "EKS", "eks": {"region": "us-west-2"}}},
            "status": {"conditions": [holds]},
        }
    )
    clock.advance(60 * minutes)
    assert timing.delay(changing=True, starting=timing.is_starting(cluster)) == seconds
