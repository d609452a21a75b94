"""Samples one GPU through NVML into a spool, for as long as the wrapper lives.

    python -m mpitrace.launch.gpu.sampler UUID STEM WRAPPER_PID

STEM.nvml gets lines of JSON, of which the last counts, and STEM.samples the readings.
mpitrace/readers/spool/samples.py reads both.
"""

import contextlib
import json
import os
import struct
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

import pynvml

from mpitrace.model.layout import Counter

PERIOD_S = 0.2
_NOT_SAMPLED = "utilisation, memory and power were not sampled: "
#: CLOCK_MONOTONIC_RAW, the value, and the position of its `Counter`.
_SAMPLE = struct.Struct("<qqq")
#: The power cap, the hardware's slowdown, heat as seen by software and by hardware, a power brake.
_HELD_DOWN = 0x04 | 0x08 | 0x20 | 0x40 | 0x80

_READINGS: dict[Counter, Callable[[Any], int]] = {
    Counter.UTILISATION: lambda gpu: pynvml.nvmlDeviceGetUtilizationRates(gpu).gpu,
    Counter.MEMORY: lambda gpu: pynvml.nvmlDeviceGetMemoryInfo(gpu).used,
    Counter.POWER: pynvml.nvmlDeviceGetPowerUsage,
    Counter.SM_CLOCK: lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_SM),
    Counter.MEMORY_CLOCK: lambda gpu: pynvml.nvmlDeviceGetClockInfo(gpu, pynvml.NVML_CLOCK_MEM),
    Counter.THROTTLED: lambda gpu: int(_clock_reasons(gpu) & _HELD_DOWN != 0),
}
_METRICS = {
    Counter.SM_ACTIVITY: pynvml.NVML_GPM_METRIC_SM_UTIL,
    Counter.OCCUPANCY: pynvml.NVML_GPM_METRIC_SM_OCCUPANCY,
    Counter.DRAM_ACTIVITY: pynvml.NVML_GPM_METRIC_DRAM_BW_UTIL,
}


def _clock_reasons(gpu: Any) -> int:
    try:
        return pynvml.nvmlDeviceGetCurrentClocksEventReasons(gpu)
    except pynvml.NVMLError_FunctionNotFound:  # Its name before driver 535.
        return pynvml.nvmlDeviceGetCurrentClocksThrottleReasons(gpu)


def has_hardware_counters(gpu: Any) -> bool:
    with contextlib.suppress(pynvml.NVMLError):
        return bool(pynvml.nvmlGpmQueryDeviceSupport(gpu).isSupportedDevice)
    return False


def accessible_gpus() -> list[Any]:
    """NVML also counts GPUs that it may not talk to, as those of a node's other jobs."""
    gpus = []
    for index in range(pynvml.nvmlDeviceGetCount()):
        with contextlib.suppress(pynvml.NVMLError):
            gpus.append(pynvml.nvmlDeviceGetHandleByIndex(index))
    return gpus


class _HardwareCounters:
    """GPM, on Hopper and later, gives averages between two snapshots."""

    def __init__(self, gpu: Any) -> None:
        self._gpu = gpu
        self._earlier = None
        self._spare = [pynvml.nvmlGpmSampleAlloc() for _ in range(2)]

    def read(self) -> Iterator[tuple[Counter, int]]:
        later = pynvml.nvmlGpmSampleGet(self._gpu, self._spare[0])
        self._spare.reverse()
        earlier, self._earlier = self._earlier, later
        if earlier is None:
            return
        query = pynvml.c_nvmlGpmMetricsGet_t()
        query.version, query.numMetrics = pynvml.NVML_GPM_METRICS_GET_VERSION, len(_METRICS)
        query.sample1, query.sample2 = earlier, later
        for at, metric in enumerate(_METRICS.values()):
            query.metrics[at].metricId = metric
        pynvml.nvmlGpmMetricsGet(query)
        for counter, metric in zip(_METRICS, query.metrics, strict=False):
            if metric.nvmlReturn == pynvml.NVML_SUCCESS and 0 <= metric.value < 1000:  # Not NaN.
                yield counter, round(metric.value)


def _read(gpu: Any, counters: _HardwareCounters | None) -> bytes:
    """What this GPU does not offer, as MIG does not utilisation, is absent."""
    now_ns, values = time.clock_gettime_ns(time.CLOCK_MONOTONIC_RAW), {}
    for counter, read in _READINGS.items():
        with contextlib.suppress(pynvml.NVMLError):
            values[counter] = read(gpu)
    with contextlib.suppress(pynvml.NVMLError):
        values.update(counters.read() if counters else ())
    order = list(Counter)
    return b"".join(
        _SAMPLE.pack(now_ns, value, order.index(name)) for name, value in values.items()
    )


def _settings(gpu: Any) -> dict[str, str]:
    settings = {"visible_gpus": str(len(accessible_gpus()))}
    with contextlib.suppress(pynvml.NVMLError):
        # An empty list proves nothing: NVML lists only the clients that are running just now.
        if pynvml.nvmlDeviceGetMPSComputeRunningProcesses(gpu):
            settings["mps"] = "on"
    return settings


def _write_facts(stem: str, facts: dict[str, object]) -> None:
    with open(f"{stem}.nvml", "a") as file:
        file.write(json.dumps(facts) + "\n")


def sample(uuid: str, stem: str, wrapper: int) -> None:
    facts: dict[str, object] = {"uuid": uuid}
    gpu = counters = None
    _write_facts(stem, facts | {"note": _NOT_SAMPLED + "NVML never answered"})
    try:
        pynvml.nvmlInit()
        gpu = pynvml.nvmlDeviceGetHandleByUUID(uuid)
        facts["settings"] = _settings(gpu)
        counters = _HardwareCounters(gpu) if has_hardware_counters(gpu) else None
    except pynvml.NVMLError as error:
        if gpu is None:
            facts["note"] = f"{_NOT_SAMPLED}NVML says '{error}'"
    _write_facts(stem, facts)
    with open(f"{stem}.samples", "wb", buffering=0) as samples:
        while gpu is not None and os.getppid() == wrapper:
            samples.write(_read(gpu, counters))
            time.sleep(PERIOD_S)


if __name__ == "__main__":
    sample(sys.argv[1], sys.argv[2], int(sys.argv[3]))
