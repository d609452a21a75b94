import re
from importlib.metadata import files

import pytest

import mpitrace
from mpitrace.readers.nvprof.callbacks import DRIVER_CALLS, RUNTIME_CALLS
from tests.readers.samples import nvprof_tables, write_database


def test_work_calls_and_ranges_are_read_with_their_links(tmp_path):
    trace = mpitrace.load(write_database(tmp_path / "a.prof", nvprof_tables()))
    assert trace.kernels[["name", "start_ns", "duration_ns", "launch_ns"]].tolist() == [
        ("scale(float*, int)", 200, 500, 100)
    ]
    assert trace.copies[["direction", "pageable"]].tolist() == [("HtoD", True), ("PtoP", False)]
    assert trace.api_calls["name"].tolist() == ["cudaLaunchKernel", "CUDA runtime call 9999"]
    assert trace.ranges[["name", "duration_ns", "thread"]].tolist() == [("solve", 990, 2**32 - 5)]
    assert trace.api_calls["thread"][0] == 2**32 - 5
    assert trace.gpus[0].uuid == "GPU-00010203-0405-0607-0809-0a0b0c0d0e0f"
    assert trace.summary("rank")[0]["lost"] == 1


def test_file_cut_short_says_so(tmp_path):
    path = write_database(tmp_path / "a.nvprof", nvprof_tables())
    path.write_bytes(path.read_bytes()[:2048])
    with pytest.raises(mpitrace.MpitraceError, match=r"a\.nvprof is damaged or cut short"):
        mpitrace.load(path)


@pytest.mark.parametrize(
    ("domain", "calls"), [("runtime", RUNTIME_CALLS), ("driver", DRIVER_CALLS)]
)
def test_names_of_calls_agree_with_cuptis_header(domain, calls):
    [header] = [it for it in files("nvidia-cuda-cupti") if it.name == f"cupti_{domain}_cbid.h"]
    found = re.findall(r"CBID_([A-Za-z0-9]+)\w*\s*=\s*(\d+)", header.read_text())
    assert calls.items() <= {(int(number), name) for name, number in found}
