"""Help, mistakes, pipes, colour and completion, for every command."""

import os
import pty
import re
import select
import shlex
import subprocess
import sys
import time

import pytest

from mpitrace.commands import COMMANDS, main
from tests.running import BIN, MPICH, MPITRACE, mpitrace, require, run, succeeded

ARGUMENTS = {
    "--help": [],
    "record": ["--help"],
    "merge": ["{out}"],
    "summary": ["{out}"],
    "analyze": ["{out}"],
    "diff": ["{out}", "{out}"],
    "export": ["{out}", "--to", "csv", "-o", "{out}/../tables"],
    "status": ["{out}"],
    "doctor": ["-o", "{out}"],
    "completion": ["bash"],
}


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    out = tmp_path_factory.mktemp("usage") / "out"
    succeeded(MPICH.trace(2, out, sys.executable, "-c", "from mpi4py import MPI"))
    return out


@pytest.fixture(params=["--help", *COMMANDS])
def command(request, out):
    return [MPITRACE, request.param, *(it.format(out=out) for it in ARGUMENTS[request.param])]


@pytest.mark.parametrize("name", COMMANDS)
def test_help_has_an_example_whose_options_exist(name, capsys):
    with pytest.raises(SystemExit, match="0"):
        main([name, "--help"])
    text = capsys.readouterr().out
    example = re.search(r"^examples?:\n  .*?mpitrace (.*)", text, re.MULTILINE)[1]
    assert name in example or name == "record"
    assert all(text.count(flag) > 1 for flag in re.findall(r" (--?[a-z-]+)", f" {example}"))


@pytest.mark.parametrize(
    ("words", "status", "guess"),
    [
        ("mrege out", 127, "`mpitrace merge`"),
        ("analyse out", 127, "`mpitrace analyze`"),
        ("help", 127, "`mpitrace --help`"),
        ("summary out --fromat=json", 2, "--format"),
        ("--max-sise 1GB true", 2, "--max-size"),
    ],
)
def test_mistyped_word_is_answered_with_the_right_one(tmp_path, words, status, guess):
    result = mpitrace(*words.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout, os.listdir(tmp_path)) == (status, "", [])
    assert f"did you mean {guess}?" in result.stderr


@pytest.mark.parametrize("words", [["--ranks", "x", "true"], ["--ranks"], ["no-such-program"]])
def test_mistake_of_every_rank_is_said_once(tmp_path, words):
    result = MPICH.run(3, MPITRACE, *words, cwd=tmp_path)
    assert result.returncode != 0
    assert len(re.findall("^mpitrace", result.stderr, re.MULTILINE)) == 1


def test_mistyped_variable_is_said_once_and_the_program_runs(tmp_path):
    variables = {"MPITRACE_MAXSIZE": "1GB", "MPITRACE_HOME": "/opt"}
    result = succeeded(MPICH.trace(2, tmp_path, "echo", "ran", env=variables))
    assert result.stdout == "ran\nran\n"
    assert (
        result.stderr == "mpitrace: MPITRACE_MAXSIZE is ignored; did you mean MPITRACE_MAX_SIZE?\n"
    )


def test_pipe_without_a_reader_is_no_error(command):
    reader, writer = os.pipe()
    os.close(reader)
    result = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, text=True)
    os.close(writer)
    assert result.returncode == 0
    assert "Error" not in result.stderr


def test_full_disk_is_an_error_of_one_line(out):
    result = run("sh", "-c", '"$0" status "$1" > /dev/full', MPITRACE, out)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert "cannot write the output: No space left" in result.stderr


def on_terminal(command, keys=b"", until=None, **options):
    """What the command shows by its end, or by the time that `until` appears."""
    screen, terminal = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), terminal)
    with subprocess.Popen(command, start_new_session=True, **streams, **options) as process:
        os.close(terminal)
        shown, deadline = b"", time.monotonic() + 60
        while not (until and until in shown) and time.monotonic() < deadline:
            try:
                shown += os.read(screen, 4096) if select.select([screen], [], [], 1)[0] else b""
            except OSError:
                break
            if keys and b"ready>" in shown:
                keys = keys[os.write(screen, keys) :]
        process.kill()
    os.close(screen)
    return shown.decode()


def test_no_color_means_no_colour_on_a_terminal(command):
    shown = on_terminal(command, env=os.environ | {"NO_COLOR": "1", "TERM": "xterm-256color"})
    assert shown.strip()
    assert not re.search(r"\x1b\[[\d;]*(?<!\d)([349][0-8]|10[0-7])[\d;]*m", shown)


@pytest.mark.parametrize("shell", ["bash", "zsh"])
def test_shell_completes_commands_options_choices_and_paths(tmp_path, shell):
    (tmp_path / "_mpitrace").write_text(succeeded(mpitrace("completion", shell)).stdout)
    (tmp_path / "traces").mkdir()
    (tmp_path / "application.py").touch()
    start = {
        "bash": "source ./_mpitrace",
        "zsh": "fpath+=($PWD); autoload compinit; compinit -u -D",
    }[shell]
    (tmp_path / ".zshrc").write_text(f'{start}\nPS1="ready>"\nmpitrace() {{ echo "[$*]"; }}\n')
    typed = {
        "sum\t--fo\tjs\ttr\t": "summary --format json traces",
        "--max-s\t": "--max-size",
        "-o tr\t": "-o traces",
        "python appl\t": "python application.py",
    }
    keys = "".join(f"mpitrace {it}\n" for it in typed) + "echo $((6 * 7))done\n"
    shown = on_terminal(
        [require(shell, f"Debian's {shell}"), *shlex.split("--rcfile .zshrc" * (shell == "bash"))],
        keys.encode(),
        b"42done",
        cwd=tmp_path,
        env={"HOME": str(tmp_path), "PATH": f"{BIN}:/usr/bin:/bin", "TERM": "xterm"},
    )
    completed = re.findall(r"\[([a-z-][^\x1b\]]*?)/?\]\r\n", shown)
    assert completed == list(typed.values()), shown
