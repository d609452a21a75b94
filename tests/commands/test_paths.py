"""Commands leave links, FIFOs and devices in place, and take any name as it comes."""

import json
import os
import pty
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

import mpitrace
from tests.running import MPITRACE, require, run, succeeded
from tests.running import mpitrace as command
from tests.synthetic import Rank, write_run

#: Sets the window's title and clears the screen, the latter also by the one-byte form.
HOSTILE = "a\x1b]0;title\x07\x1b[2J\x9b2J"


def small_run(directory, name="k", **fields):
    rank = Rank(0, 1, **fields)
    rank.kernel(name, 0, 10)
    rank.range(name, 0, 20)
    return write_run(directory, [rank])


@pytest.fixture
def out(tmp_path):
    return small_run(tmp_path / "out")


def test_export_replaces_the_target_of_a_link_and_keeps_its_mode(out, tmp_path):
    (target := tmp_path / "target.json").write_text("old")
    target.chmod(0o600)
    (link := tmp_path / "link.json").symlink_to(target.name)
    with target.open() as earlier:
        succeeded(command("export", out, "--to", "perfetto", "-o", link))
        assert earlier.read() == "old"  # Replaced, not written over.
    assert link.is_symlink()
    assert (target.stat().st_mode & 0o777, "traceEvents" in target.read_text()) == (0o600, True)


def test_merge_and_csv_follow_links(out, tmp_path):
    (tables := tmp_path / "tables").mkdir()
    links = [out / "merged.h5", out / "timeline.html", tables / "kernels.csv"]
    for link in links:
        link.symlink_to(tmp_path / link.name)
    succeeded(command("merge", out))
    succeeded(command("export", out, "--to", "csv", "-o", tables))
    assert all(link.is_symlink() and link.stat().st_size for link in links)


def test_export_streams_to_a_fifo_and_to_a_link_to_standard_output(out, tmp_path):
    os.mkfifo(fifo := tmp_path / "fifo")
    with subprocess.Popen(["timeout", "60", "cat", fifo], stdout=subprocess.PIPE) as reader:
        succeeded(command("export", out, "--to", "perfetto", "-o", fifo))
        streamed = json.load(reader.stdout)
    (link := tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    printed = succeeded(command("export", out, "--to", "perfetto", "-o", link)).stdout
    assert json.loads(printed) == streamed
    assert "k" in [it["name"] for it in streamed["traceEvents"]]
    assert fifo.is_fifo()
    assert link.is_symlink()


def test_hdf5_is_refused_a_fifo(out):
    os.mkfifo(out / "merged.h5")
    done = command("merge", out, timeout=30)
    assert done.returncode == 1
    assert "merged.h5: it is a pipe; this output needs a file" in done.stderr
    assert (out / "merged.h5").is_fifo()


def test_names_that_are_not_utf_8_and_a_looping_link_do_not_stop_a_command(tmp_path):
    out = tmp_path / os.fsdecode(b"caf\xe9")
    succeeded(command("-o", out, "true", os.fsdecode(b"\xff")))
    (out / os.fsdecode(b"r\xe9sum\xe9.txt")).write_text("notes")
    (out / "loop").symlink_to("loop")
    for words in (["merge"], ["summary"], ["status"], ["export", "--to", "csv", "-o", out / "csv"]):
        succeeded(command(*words, out, errors="replace"))
    assert (out / "timeline.html").exists()


@pytest.mark.parametrize("name", ["merge", "summary", "analyze", "status"])
def test_directory_that_cannot_be_entered_is_named(name, out):
    # Root may go anywhere, unless it gives up that power.
    powerless = [require("setpriv", "util-linux"), "--bounding-set=-dac_override,-dac_read_search"]
    out.chmod(0)
    done = run(*powerless * (os.geteuid() == 0), MPITRACE, name, out / "below")
    out.chmod(0o755)
    assert done.returncode == 1
    assert done.stderr == f"mpitrace: cannot read {out}/below: Permission denied\n"


def test_looping_link_as_an_output_is_named(out, tmp_path):
    (loop := tmp_path / "loop").symlink_to("loop")
    done = command("export", out, "--to", "perfetto", "-o", loop)
    assert done.returncode == 1
    assert done.stderr.startswith(f"mpitrace: cannot write {loop}: Too many levels")


def on_a_terminal(words):
    ours, theirs = pty.openpty()
    shown = b""
    with (
        subprocess.Popen([MPITRACE, *words], stdout=theirs, stderr=theirs),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        with suppress(OSError):  # Linux's end of file on a terminal.
            while chunk := screen.read(65536):
                shown += chunk
    return shown.decode(errors="replace")


def test_escape_codes_in_names_reach_the_terminal_by_no_way(tmp_path):
    fields = {"host": HOSTILE, "command": [HOSTILE], "notes": [HOSTILE], "settings": {"x": HOSTILE}}
    out, plain = small_run(tmp_path / HOSTILE, HOSTILE, **fields), small_run(tmp_path / "plain")
    (link := tmp_path / "stdout").symlink_to("/proc/self/fd/1")
    mpitrace.merge(out), mpitrace.merge(plain)
    commands = [
        ["merge", out, "-o", out / "again"],
        *(["summary", out, "--format", it] for it in ("text", "csv", "json")),
        ["summary", out, "--by", "clock"],
        ["analyze", out],
        ["status", out],
        ["diff", plain, out],
        ["export", out, "--to", "perfetto", "-o", link],
        ["export", out, "--to", "csv", "-o", out / "tables"],
        ["summary", out / "absent"],
        ["summary", out, f"--{HOSTILE}"],
        ["-o", tmp_path / "never", HOSTILE],
    ]
    with ThreadPoolExecutor(2) as pool:
        for words, shown in zip(commands, pool.map(on_a_terminal, commands), strict=True):
            assert "title" in shown or words[0] == "status", words
            assert not any(it in shown for it in ("\x1b]", "\x07", "\x1b[2J", "\x9b")), words
