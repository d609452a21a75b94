"""Replays Kineto recordings through the double, one file on each MPI rank.

    python -m tests.double.replay DIRECTORY [--one-gpu] [--rounds N] [--nanoseconds]

It shares no code with mpitrace's own reader of that format.
"""

import argparse
import decimal
import functools
import gzip
import json
import random
import re
import time
import uuid
from pathlib import Path

from tests.double.driver import Device, Driver, Place, Shape

_CATEGORIES = ("kernel", "gpu_memcpy", "gpu_memset", "cuda_runtime")


def read(path):
    """The events that CUPTI had recorded, and the names of the GPUs."""
    recording = json.loads(gzip.decompress(path.read_bytes()), parse_float=decimal.Decimal)
    events = [event for event in recording["traceEvents"] if event.get("cat") in _CATEGORIES]
    return events, {gpu["id"]: gpu["name"] for gpu in recording["deviceProperties"]}


def emit(driver, event, shift_ns, calls_before=0, extra_ns=0):
    facts = event["args"]
    start = int(event["ts"] * 1000) + shift_ns
    place = Place(
        start=start,
        end=start + int(event["dur"] * 1000) + extra_ns,
        context=facts.get("context", 0),
        stream=facts.get("stream", 0),
        correlation=facts["correlation"] + calls_before,
    )
    match event["cat"]:
        case "kernel":
            resources = facts["registers per thread"], facts["shared memory"]
            driver.kernel(place, event["name"], Shape(facts["grid"], facts["block"], *resources))
        case "gpu_memcpy":
            route = re.fullmatch(r"Memcpy (\w+) \((\w+) -> (\w+)\)", event["name"]).groups()
            driver.copy(place, *route, facts["bytes"])
        case "gpu_memset":
            driver.memset(place, facts["bytes"])
        case "cuda_runtime":
            driver.call(place, facts["cbid"], event["tid"])


def main():
    from mpi4py import MPI

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--one-gpu", action="store_true", help="put every rank on the same GPU")
    parser.add_argument("--rounds", type=int, default=1, help="play it this often, end to end")
    parser.add_argument(
        "--nanoseconds", action="store_true", help="add up to 999 ns to each start and duration"
    )
    options = parser.parse_args()
    world = MPI.COMM_WORLD
    events, gpu_names = read(sorted(options.directory.glob("*.json.gz"))[world.rank])

    # Every rank calls its GPU 0, as under a binding script: only the UUID tells them apart.
    (used,) = {event["args"]["device"] for event in events if event["cat"] == "kernel"}
    identity = uuid.UUID(int=1 if options.one_gpu else 1 + used)
    driver = Driver([Device(0, str(identity), gpu_names[used])])

    # The recording begins now on all ranks, and the program lasts as long as it does.
    first_ns = int(min(event["ts"] for event in events) * 1000)
    last_ns = int(max(event["ts"] + event["dur"] for event in events) * 1000)
    shift_ns = world.allreduce(driver.now(), MPI.MAX) - world.allreduce(first_ns, MPI.MIN)
    calls = max(event["args"]["correlation"] for event in events)
    calls -= min(event["args"]["correlation"] for event in events) - 1
    noise = functools.partial(
        random.Random(world.rank).randrange, 1000 if options.nanoseconds else 1
    )
    for done in range(options.rounds):
        time.sleep(max(last_ns + shift_ns - driver.now(), 0) / 1e9)
        for event in events:
            emit(driver, event, shift_ns + noise(), done * calls, noise())
        shift_ns += last_ns - first_ns
    world.Barrier()


if __name__ == "__main__":
    main()
