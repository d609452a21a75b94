"""Runs programs through the shipped wrapper with the double in CUPTI's place."""

import sys
import textwrap

import mpitrace
from tests import running
from tests.double import build

PRELUDE = """
import ctypes, os, signal, sys, threading, time
from tests.double.driver import Device, Driver, Place, Shape, inject
from tests.double.live import Gpu
"""


def script(source):
    """Python's arguments for a program that has the double's front end at hand."""
    return ["-c", PRELUDE + textwrap.dedent(source)]


def run(arguments, out=None, ranks=None, environment=None, **options):
    """Runs Python with these arguments, traced into `out` if that is given."""
    wrapper = [running.MPITRACE, "-o", out] if out else []
    command = [*wrapper, sys.executable, *arguments]
    env = build.environment() if environment is None else environment
    if ranks:
        return running.MPICH.run(ranks, *command, env=env, **options)
    return running.run(*command, env=running.MPICH.env | env, **options)


def trace(source, out, ranks=None, status=0, **variables):
    done = run(script(source), out, ranks, build.environment() | variables)
    assert done.returncode == status, done.stderr
    return mpitrace.load(out)


def launching_calls(trace, work):
    """The name of the call that launched each kernel, copy or memset of one process."""
    calls = dict(trace.api_calls[["start_ns", "name"]].tolist())
    return [calls.get(launch_ns) for launch_ns in work["launch_ns"].tolist()]
