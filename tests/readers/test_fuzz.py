"""Damaged inputs give a trace or an MpitraceError; anything else fails the test."""

import json
import os
import random
import re
from contextlib import suppress

import pytest

import mpitrace
from tests.readers import samples

ROUNDS = int(os.environ.get("MPITRACE_FUZZ_ROUNDS", "50"))
NUMBERS = [0, -1, 1, 2**31, -(2**31) - 1, 2**53 + 1, 2**62, 2**63 - 1, -(2**63), 1e300, 0.5]
VALUES = [*NUMBERS, None, "", "7", "x", "=[", '"', "\0", "²", "NaN", "1e999999"]

WORK = {"ph": "X", "pid": 0, "tid": 7, "ts": 20.5, "dur": 3}
NCCL = {"Collective name": "allreduce", "In msg nelems": 4, "dtype": "Float", "Seq": 1}
NCCL |= {"Out msg nelems": 4, "Group size": 2}
INPUTS = {"Input Dims": [[2, 2]], "Input type": ["float"]}
SHAPE = {"grid": [1, 1, 1], "shared memory": 0, "est. achieved occupancy %": 5, "correlation": 1}
KINETO = {
    "distributedInfo": {"rank": 0, "world_size": 1},
    "deviceProperties": [{"id": 0, "name": "GPU"}],
    "baseTimeNanoseconds": 5,
    "traceEvents": [
        {**WORK, "cat": "user_annotation", "name": "nccl:all_reduce", "args": INPUTS},
        {**WORK, "cat": "user_annotation", "name": "gloo:all_reduce", "args": INPUTS},
        {**WORK, "cat": "kernel", "name": "ncclKernel_AllReduce", "args": {"correlation": 1}},
        {**WORK, "cat": "cuda_runtime", "name": "cudaLaunchKernel", "args": {"correlation": 1}},
        {**WORK, "cat": "kernel", "name": "ncclKernel", "args": {"device": 0, **SHAPE, **NCCL}},
        {**WORK, "cat": "gpu_memcpy", "name": "Memcpy HtoD", "args": {"bytes": 8}},
        {**WORK, "cat": "cuda_sync", "name": "Stream Sync", "args": {"correlation": 1}},
    ],
}


def fused(change):
    events = [change(it, rank) for rank in range(2) for it in KINETO["traceEvents"]]
    return json.dumps(KINETO | {"traceEvents": events})


def read_or_refuse(path):
    with suppress(mpitrace.MpitraceError):
        mpitrace.load(path).summary("rank")
        return True
    return False


@pytest.mark.parametrize(
    "text",
    [
        samples.CSV_LOG,
        samples.KEY_VALUE_LOG,
        json.dumps(KINETO),
        fused(lambda it, rank: it | {"args": it["args"] | {"rank": rank, "pid_raw": 5}}),
        fused(lambda it, rank: it | {"pid": f"[TP0{rank}] 0"}),
    ],
    ids=["CSV log", "key-value log", "Kineto", "TraceLens", "SGLang"],
)
def test_damaged_text_is_read_or_refused(text, tmp_path):
    chance, outcomes = random.Random(1), set()
    for _ in range(ROUNDS if len(text) < 2000 else ROUNDS // 3):
        tokens = re.findall(r'"[^"]*"|[\w.]+|\W', text)
        numbers = [at for at, token in enumerate(tokens) if token[0].isdigit()]
        for _ in range(chance.randint(1, 2)):
            at, value = chance.choice(numbers), chance.choice(VALUES)
            if chance.random() < 0.3:
                at, value = chance.randrange(len(tokens)), chance.choice([*tokens, [[]], {}])
            is_escaped = text[0] == "{" and chance.random() < 0.7
            tokens[at] = json.dumps(value) if is_escaped else str(value)
        damaged = "".join(tokens)
        cut = chance.randrange(len(damaged)) if chance.random() < 0.15 else None
        (tmp_path / "input").write_text(damaged[:cut])
        outcomes.add(read_or_refuse(tmp_path / "input"))
    assert True in outcomes
    assert False in outcomes or text[0] == "{"  # Little keeps a Kineto trace from being read.


@pytest.mark.parametrize("make", [samples.nsys_tables, samples.nvprof_tables])
def test_damaged_database_is_read_or_refused(make, tmp_path):
    chance, outcomes = random.Random(1), set()
    for number in range(ROUNDS):
        tables = make()
        for _ in range(chance.randint(1, 4)):
            row = chance.choice(chance.choice(list(tables.values())))
            row[chance.choice(list(row))] = chance.choice([*VALUES, b"\xff"])
        path = samples.write_database(tmp_path / str(number), tables)
        if chance.random() < 0.25:
            content = bytearray(path.read_bytes())
            for _ in range(30):
                content[chance.randrange(16, len(content))] = chance.randrange(256)
            path.write_bytes(content)
        outcomes.add(read_or_refuse(path))
    assert outcomes == {True, False}
