import sqlite3
import sys
from contextlib import closing

import pytest

import mpitrace
from mpitrace.model.layout import Kind, Operation
from mpitrace.readers.formats import read_recordings
from tests.readers.samples import UNIX_NS, nsys_tables, write_database

REPORT = b"NVIDIA Tegra Profiler Report 1.\n"
WORLD, HALF, COPY = 1000, 2000, 3000


@pytest.mark.parametrize("separator", [";", "\0"])
def test_export_gives_rank_gpu_work_links_and_ranges(separator, tmp_path):
    environment = separator.join(["SLURM_PROCID=0", "MY_PMIX_RANK=1", "PMIX_RANK=3"])
    trace = mpitrace.load(write_database(tmp_path / "a.sqlite", nsys_tables(40, environment)))
    assert trace.run.start_unix_ns == UNIX_NS - 50
    assert trace.kernels[["rank", "name", "start_ns", "launch_ns", "block"]].tolist() == [
        (3, "gr\ufffd\ufffde()", 250, 150, (32, 2, 1))
    ]
    assert trace.copies[["direction", "bytes", "pageable"]].tolist() == [("DtoH", 64, True)]
    assert trace.api_calls["name"].tolist() == ["cudaLaunchKernel", "cudaStreamSynchronize"]
    assert trace.mpi_calls["name"].tolist() == ["MPI_Barrier"]
    # The range was never closed.
    assert trace.ranges[["name", "duration_ns"]].tolist() == [("solve", 1050)]
    assert (trace.gpus[0].host, trace.gpus[0].uuid) == ("node", "GPU-ab-cd")


def test_synchronise_is_marked_on_the_stream_that_it_waited_for(tmp_path):
    [recording] = read_recordings(write_database(tmp_path / "a.sqlite", nsys_tables()))
    [events] = recording.batches()
    [marked] = events[events["kind"] == Kind.AWAIT]
    assert (marked["start_ns"], recording.definitions.tracks[marked["track"]].stream) == (160, 7)


def test_processes_of_one_file_are_ranks_in_order_of_pid_on_one_clock(tmp_path):
    tables = nsys_tables(50)
    for name, rows in nsys_tables(40).items():
        tables[name] += rows if name.startswith(("CUPTI", "NVTX")) else []
    helper = {"globalTid": 30 << 24, "eventType": 59, "start": 5, "end": 9, "text": "load"}
    tables["NVTX_EVENTS"].append(helper)
    trace = mpitrace.load(write_database(tmp_path / "a.sqlite", tables))
    assert [(it.rank, it.pid, it.role) for it in trace.processes] == [
        (0, 40, "rank"),
        (0, 30, "child"),
        (1, 50, "rank"),
    ]
    assert (trace.run.clock_bound_ns, len(trace.gpus)) == (0, 1)


def write_mpi_ranks(directory, ranks=(0, 1, 2), communicators=True):
    """Rows as Nsight Systems 2026.1 writes them. HALF holds ranks 2 and 0, in that order."""
    for rank in ranks:
        strings, tables = {}, {"MPI_RANKS": [{"globalTid": 1 << 24, "rank": rank}]}

        def row(table, name, start, end, tables=tables, strings=strings, **columns):
            call = {"globalTid": 1 << 24, "textId": strings.setdefault(name, len(strings))}
            rows = tables.setdefault(f"MPI_{table}_EVENTS", [])
            rows.append({**call, "start": start, "end": end, **columns})

        right, left = ({"commHandle": WORLD, "remoteRank": (rank + by) % 3} for by in (1, -1))
        row("P2P", "MPI_Irecv", 100, 110, **left, tag=1, size=8, requestHandle=77)
        row("P2P", "MPI_Isend", 120, 130, **right, tag=1, size=8, requestHandle=78)
        for request in (77, 78):
            row("START_WAIT", "MPI_Waitall", 140, 190, requestHandle=request)
        row("P2P", "MPI_Sendrecv", 200, 200, **right, tag=2, size=4)
        row("P2P", "MPI_Sendrecv", 200, 290, **left, tag=2, size=4)
        row("P2P", "MPI_Send_init", 300, 301, **right, tag=3, size=2, requestHandle=80)
        row("P2P", "MPI_Recv_init", 302, 303, **left, tag=3, size=2, requestHandle=81)
        for request in (80, 81):
            row("START_WAIT", "MPI_Startall", 310, 320, requestHandle=request)
            row("START_WAIT", "MPI_Waitall", 330, 390, requestHandle=request)
        if communicators:
            made = {"rank": rank, "timestamp": 50, "parentHandle": WORLD}
            tables["MPI_COMMUNICATORS"] = [
                {**made, "commHandle": WORLD, "parentHandle": 0, "localRank": rank, "size": 3},
                {**made, "commHandle": COPY},
            ]
            row("COLLECTIVES", "MPI_Allreduce", 500, 590, commHandle=COPY, size=24, recvSize=24)
            if rank != 1:
                place = {"localRank": 1 - rank // 2, "size": 2, "groupRoot": 2, "groupRootUid": 0}
                tables["MPI_COMMUNICATORS"].append({**made, "commHandle": HALF, **place})
                name, peer = ("MPI_Send", 1) if rank else ("MPI_Recv", 0)
                row("P2P", name, 400, 490, commHandle=HALF, remoteRank=peer, tag=4, size=1)
        tables["StringIds"] = [{"id": at, "value": name} for name, at in strings.items()]
        write_database(directory / f"report{9 - rank}.sqlite", tables)
    return mpitrace.load(directory)


RING = [(rank, (rank + 1) % 3, tag, 16 >> tag) for rank in range(3) for tag in (1, 2, 3)]


def test_mpi_tables_give_messages_between_world_ranks(tmp_path):
    trace = write_mpi_ranks(tmp_path)
    messages = trace.messages[["sender", "receiver", "tag", "bytes"]].tolist()
    assert sorted(messages) == [*RING, (2, 0, 4, 1)]
    assert [row["mpi_calls"] for row in trace.summary("rank")] == [10, 9, 10]
    assert trace.run.collectives == 1


def test_only_communicator_is_the_world_if_its_creation_was_not_recorded(tmp_path):
    trace = write_mpi_ranks(tmp_path, communicators=False)
    assert sorted(trace.messages[["sender", "receiver", "tag", "bytes"]].tolist()) == RING
    assert any("MPI_COMM_WORLD" in notice.text for notice in trace.run.notices)


def test_communicator_with_a_missing_rank_gives_no_made_up_peer(tmp_path):
    trace = write_mpi_ranks(tmp_path, ranks=(0, 1))
    [peer] = trace.mpi_calls["peer"][trace.mpi_calls["name"] == "MPI_Recv"]
    assert peer != peer
    assert any("one of its ranks is missing" in notice.text for notice in trace.run.notices)


def load_collectives(directory, rows_of_rank):
    """Of two ranks that know the world. A row is a table, a name and further columns."""
    for rank in range(2):
        world = {"commHandle": WORLD, "parentHandle": 0, "localRank": rank, "size": 2}
        tables = {
            "MPI_RANKS": [{"globalTid": 1 << 24, "rank": rank}],
            "MPI_COMMUNICATORS": [{"rank": rank, "timestamp": 50, **world}],
            "StringIds": [],
        }
        for at, (table, name, columns) in enumerate(rows_of_rank(rank), start=1):
            call = {"globalTid": 1 << 24, "textId": at, "start": 100 * at, "end": 100 * at + 10}
            tables.setdefault(f"MPI_{table}_EVENTS", []).append(call | columns)
            tables["StringIds"].append({"id": at, "value": name})
        write_database(directory / f"{rank}.sqlite", tables)
    return mpitrace.load(directory)


def test_persistent_collectives_are_paired_where_they_are_set_up_and_hold_nobody(tmp_path):
    def rows(rank):
        for name, request in (("MPI_Barrier_init", 80), ("MPI_Allreduce_init", 81)):
            yield "COLLECTIVES", name, {"commHandle": WORLD, "size": 8, "requestHandle": request}
        for name in ("MPI_Start", "MPI_Wait"):
            for request in (80 + rank, 81 - rank):
                yield "START_WAIT", name, {"requestHandle": request}

    assert load_collectives(tmp_path, rows).run.collectives == 2
    [recording] = read_recordings(tmp_path / "0.sqlite")
    [events] = recording.batches()
    assert events["variant"].tolist() == [Operation.COLLECTIVE] * 2 + [Operation.NONE] * 4


def test_intercommunicator_is_not_taken_for_the_world(tmp_path):
    """Its creation is not in the file."""
    barrier = "COLLECTIVES", "MPI_Barrier", {"commHandle": HALF}
    assert load_collectives(tmp_path, lambda _: [barrier]).run.collectives == 0


def test_report_without_nsys_gets_the_command_to_run(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "my run.nsys-rep").write_bytes(REPORT)
    with pytest.raises(mpitrace.MpitraceError, match=r"`nsys export --type sqlite '.*my run"):
        mpitrace.load(tmp_path)


def test_report_is_exported_elsewhere_by_the_installed_nsys(tmp_path, monkeypatch):
    exported = write_database(tmp_path / "exported", nsys_tables())
    copying = f"shutil.copy({str(exported)!r}, sys.argv[sys.argv.index('--output') + 1])"
    (tmp_path / "nsys").write_text(f"#!{sys.executable}\nimport shutil, sys\n{copying}\n")
    (tmp_path / "nsys").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (tmp_path / "run").mkdir()
    (tmp_path / "run" / "a.nsys-rep").write_bytes(REPORT)
    assert len(mpitrace.load(tmp_path / "run").kernels) == 1
    assert [it.name for it in (tmp_path / "run").iterdir()] == ["a.nsys-rep"]


def test_report_beside_its_export_is_passed_over(tmp_path):
    write_database(tmp_path / "a.sqlite", nsys_tables(environment=""))
    (tmp_path / "a.nsys-rep").write_bytes(REPORT)
    assert not mpitrace.load(tmp_path).run.notices


def test_endless_view_in_place_of_a_table_is_not_run(tmp_path):
    path = write_database(tmp_path / "a.sqlite", {"StringIds": [{"id": 0, "value": ""}]})
    endless = "WITH RECURSIVE n(start) AS (SELECT 1 UNION ALL SELECT start FROM n) SELECT * FROM n"
    with closing(sqlite3.connect(path)) as database:
        database.execute(f"CREATE VIEW NVTX_EVENTS AS {endless}")
    with pytest.raises(mpitrace.MpitraceError, match="holds no CUDA, MPI or NVTX events"):
        mpitrace.load(path)
