"""Ctrl-C stops the work cleanly, whichever function it finds running."""

import sys

from benchmarks.workload import Workload
from tests.running import run, succeeded

PRELUDE = """
import itertools, os, pathlib, signal, sys, time, weakref
import mpitrace
from mpitrace.parallel.interrupts import safe_interrupts
from mpitrace.parallel.workers import working

directory = pathlib.Path(sys.argv[1])

def interrupts(work, module, function, call=1):
    "Presses Ctrl-C as that call begins, and returns whether there was one."
    def watch(frame, event, _):
        nonlocal call
        here = frame.f_globals.get("__name__"), frame.f_code.co_name
        if event == "call" and here == (module, function) and (call := call - 1) == 0:
            signal.raise_signal(signal.SIGINT)

    sys.setprofile(watch)
    try:
        work()
        if call > 0:
            return False
        time.sleep(10)
        sys.exit("the interrupt was lost")
    except KeyboardInterrupt:
        return True
    finally:
        sys.setprofile(None)
"""


def said(script, directory):
    result = succeeded(run(sys.executable, "-c", PRELUDE + script, directory))
    assert result.stderr == ""
    return result.stdout.strip()


IN_A_WRITE = """
@safe_interrupts()
def merge():
    mpitrace.merge(directory)

whole, files = mpitrace.merge(directory).summary("wait"), sorted(os.listdir(directory))
for call in itertools.count(1, 7):
    if not interrupts(merge, "mpitrace.store.hdf5", "write", call):
        break
    assert sorted(os.listdir(directory)) == files
    assert mpitrace.load(directory / "merged.h5").summary("wait") == whole
print(call)
"""


def test_interrupt_in_a_write_of_hdf5_leaves_a_sound_file(tmp_path):
    assert int(said(IN_A_WRITE, Workload(2, 20).write(tmp_path))) > 50


IN_A_CLEAN_UP = """
def work():
    with working(1, directory):
        pass

print(interrupts(work, "shutil", "rmtree"), os.listdir(directory))
"""


def test_interrupt_lets_the_scratch_files_be_removed(tmp_path):
    assert said(IN_A_CLEAN_UP, tmp_path) == "True []"


IN_A_CALLBACK = """
@safe_interrupts()
def work():
    held = weakref.WeakValueDictionary()
    held["gone"] = set()

print(interrupts(work, "weakref", "remove"), signal.getsignal(signal.SIGINT).__name__)
"""


def test_interrupt_in_a_weak_references_callback_is_not_lost(tmp_path):
    assert said(IN_A_CALLBACK, tmp_path) == "True default_int_handler"
