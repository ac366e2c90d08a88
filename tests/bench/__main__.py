"""`make bench`: measures the real operator process. docs/reference/performance.md has the method."""

import argparse
import gc
import os
import platform
import tempfile
from pathlib import Path

import uvloop

from tests.sandbox import certificates
from tests.sandbox.isolation import isolate_this_process

PARTS = ("scheduler", "week", "start", "takeover", "settled", "scale", "models", "gateway", "waking")


async def measure(parts, directory, clusters):
    issued = certificates.issue(directory)
    os.environ["GRPC_DEFAULT_SSL_ROOTS_FILE_PATH"] = str(issued.ca)
    # Only now, since the SDKs read the environment as they are imported.
    from tests.bench import gateway, gateway_waking, models, scale, scheduler, settled, start, takeover, week

    if "scheduler" in parts:
        scheduler.main()
    if "week" in parts:
        week.main()
    if "start" in parts:
        await start.measure(directory / "start", issued)
    if "takeover" in parts:
        await takeover.measure(directory / "takeover", issued)
    if "settled" in parts:
        await settled.measure(directory / "settled", issued)
    if "scale" in parts:
        await scale.measure(directory / "scale", issued, clusters)
    if "models" in parts:
        await models.measure(directory / "models", issued)
    if "gateway" in parts:
        await gateway.measure(directory / "gateway")
    if "waking" in parts:
        await gateway_waking.measure(directory / "waking", issued)


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.bench", description=__doc__)
    parser.add_argument("parts", nargs="*", metavar="PART", help=f"any of {', '.join(PARTS)}; by default all")
    parser.add_argument("--clusters", type=int, default=1000, help="the size of the largest fleet")
    arguments = parser.parse_args()
    if unknown := set(arguments.parts) - set(PARTS):
        parser.error(f"there is no part {unknown.pop()}")
    isolate_this_process()
    # A thousand emulated clusters make each full collection a pause of seconds.
    gc.set_threshold(50_000, 20, 100)
    print(f"{os.cpu_count()} cores, {platform.machine()}, Python {platform.python_version()}", flush=True)
    with tempfile.TemporaryDirectory(prefix="bench-") as directory:
        uvloop.run(measure(arguments.parts or PARTS, Path(directory), arguments.clusters))


main()
