"""Clicks every finding and row of every recording. `make check-page` runs it, in two minutes."""

import pytest

import mpitrace
from tests.viz.test_revealing import click_everything

RECORDINGS = {
    "kineto": "amd cpu_only diff_base diff_test dlrm event_sync hidden_sync nccl_args "
    "ns_resolution old_schema rccl_fused trace_filter",
    "nsys": "saxpy two_processes",
    "nvprof": "nccl_4gpu",
    "otf2": "jacobi late_sender ping_pong",
}


@pytest.mark.parametrize(
    "recording", [f"{source}/{it}" for source, names in RECORDINGS.items() for it in names.split()]
)
def test_every_finding_and_row_reveals_what_it_names(recording, test_data, open_page, tmp_path):
    click_everything(mpitrace.merge(test_data / recording, output=tmp_path), open_page, tmp_path)
