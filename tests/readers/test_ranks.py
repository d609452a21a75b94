import json

import pytest

import mpitrace
from tests.readers.samples import CSV_LOG, kineto
from tests.running import mpitrace as command
from tests.running import succeeded


def load(directory, files, **options):
    """Each rank's kernel time in µs, which tells its file; and what was said."""
    for name, text in files.items():
        (directory / name).write_text(text)
    trace = mpitrace.load(directory, **options)
    times = {row["rank"]: row["kernel_ns"] / 1000 for row in trace.summary("rank")}
    return times, " ".join(notice.text for notice in trace.run.notices)


def test_content_wins_over_the_name_and_that_is_said(tmp_path):
    times, said = load(tmp_path, {"rank5.json": kineto(rank=2)})
    assert times == {2: 1}
    assert "rank5.json states rank 2, which was taken over the 5 in its name" in said


def test_names_decide_between_files_that_state_one_rank(tmp_path):
    times, said = load(tmp_path, {"rank3.json": kineto(0, dur=3), "rank4.json": kineto(0, dur=4)})
    assert times == {3: 3, 4: 4}
    assert "both state rank 0" in said


def test_repeated_rank_without_telling_names_loses_no_file(tmp_path):
    files = {"a.json": kineto(0, dur=1), "b.json": kineto(0, dur=2), "c.json": kineto(1, dur=3)}
    times, said = load(tmp_path, files)
    assert times == {0: 1, 1: 3, 2: 2}
    assert "the second is shown as rank 2" in said


def test_rank_that_repeats_later_is_another_run(tmp_path):
    times, said = load(tmp_path, {"a.json": kineto(0), "b.json": kineto(0, ts=10**8, dur=2)})
    assert times == {0: 2}
    assert "found 2 runs" in said


def test_numbers_that_may_be_pids_give_only_the_order(tmp_path):
    files = {"out.10001.json": kineto(dur=2), "out.9999.json": kineto(dur=1)}
    assert load(tmp_path, files)[0] == {0: 1, 1: 2}


def test_logs_of_one_ranks_contexts_add_up(tmp_path):
    other = CSV_LOG.replace("CONTEXT 1", "CONTEXT 2")
    files = {"rank0_a.log": CSV_LOG, "rank0_b.log": other, "rank1_a.log": CSV_LOG}
    assert load(tmp_path, files)[0] == {0: 24.5, 1: 12.25}


def test_users_choice_wins_also_after_a_merge_without_it(tmp_path):
    load(tmp_path, {"a=b.json": kineto(0, dur=1), "rank1.json": kineto(1, dur=2)})
    mpitrace.merge(tmp_path)
    choices = ["--rank-of", "a=b.json=7", "--rank-of", f"{tmp_path}/rank1.json=0"]
    result = succeeded(command("summary", tmp_path, "--by", "rank", "--format", "json", *choices))
    rows = json.loads(result.stdout)
    assert [(row["rank"], row["kernel_ns"]) for row in rows] == [(0, 2000), (7, 1000)]


def test_choice_for_a_file_that_is_not_there_is_refused(tmp_path):
    with pytest.raises(mpitrace.MpitraceError, match=r"b\.json: none of the traces has that name"):
        load(tmp_path, {"a.json": kineto()}, rank_of={"b.json": 1})


@pytest.mark.parametrize("folder", ["kineto", "otf2"])
def test_folder_of_unrelated_traces_gives_one_of_them_whole(folder, test_data):
    runs = [mpitrace.load(it).run for it in (test_data / folder).iterdir() if it.is_dir()]
    run = mpitrace.load(test_data / folder).run
    assert (run.ranks, run.events) in [(it.ranks, it.events) for it in runs]
