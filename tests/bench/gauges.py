"""Reading the operator's process from outside, and printing a figure beside its target."""

import asyncio
import contextlib
import json
import time
from dataclasses import dataclass

import psutil
from prometheus_client.parser import text_string_to_metric_families

from inference_operator.settings import Settings

MIB = 2**20

# Undoes the sandbox's short intervals.
DEFAULTS = {
    name: field.default for name, field in Settings.model_fields.items() if name.endswith("_seconds")
} | {"cloud_rate_factor": 1}
# One audit, and the reconcile that it may wait for.
WINDOW_SECONDS = 300


def report(what, value, unit="", *, at_most=None):
    outcome = "" if at_most is None else f"  (at most {at_most:g}: {'met' if value <= at_most else 'MISSED'})"
    print(f"{what}: {value:.4g}{unit}{outcome}", flush=True)


def resident_mib(sandbox):
    return psutil.Process(sandbox.operator.pid).memory_info().rss / MIB


async def peak_of_tree_mib(sandbox, until):
    """The most that the operator and its Helm processes held together, sampled until the task ends."""
    operator, peak = psutil.Process(sandbox.operator.pid), 0
    while not until.done():
        with contextlib.suppress(psutil.NoSuchProcess):
            peak = max(
                peak, sum(each.memory_info().rss for each in (operator, *operator.children(recursive=True)))
            )
        await asyncio.sleep(0.1)
    return peak / MIB


@dataclass(frozen=True)
class Reading:
    """Counters at one moment. The difference of two is what happened between them."""

    seconds: float
    cpu_seconds: float
    cloud_reads: int
    cloud_writes: int
    control_writes: int
    helm_runs: float
    lag_buckets: dict

    @classmethod
    async def of(cls, sandbox):
        samples = [
            sample
            for family in text_string_to_metric_families(await sandbox.operator.metrics())
            for sample in family.samples
        ]
        return cls(
            time.monotonic(),
            sum(psutil.Process(sandbox.operator.pid).cpu_times()[:2]),
            len(sandbox.calls(write=False)),
            len(sandbox.calls(write=True)),
            control_writes(sandbox),
            sum(each.value for each in samples if each.name == "inference_operator_helm_runs_total"),
            {
                float(each.labels["le"]): each.value
                for each in samples
                if each.name == "inference_operator_event_loop_lag_seconds_bucket"
            },
        )

    def __sub__(self, earlier):
        counters = {
            name: value - getattr(earlier, name)
            for name, value in vars(self).items()
            if name != "lag_buckets"
        }
        buckets = {bound: count - earlier.lag_buckets[bound] for bound, count in self.lag_buckets.items()}
        return Reading(**counters, lag_buckets=buckets)

    @property
    def lag_p99_bound(self):
        total = self.lag_buckets[float("inf")]
        return min(bound for bound, count in self.lag_buckets.items() if count >= 0.99 * total)


def control_writes(sandbox):
    """Renewing the Lease is the one write that never stops."""
    # Parsing a large fleet's whole log would hold up the emulators, which run in this process.
    with sandbox.audit_log.open() as log:
        entries = [json.loads(line) for line in log if '"verb":"get"' not in line and line.endswith("\n")]
    return sum(
        entry["verb"] in ("create", "update", "patch", "delete")
        and entry["objectRef"]["resource"] != "leases"
        for entry in entries
    )


async def watch_window(sandbox):
    before = await Reading.of(sandbox)
    await asyncio.sleep(WINDOW_SECONDS)
    return await Reading.of(sandbox) - before
