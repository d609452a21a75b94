"""Programs that use real OpenCL, on PoCL."""

import importlib.util
import json
import os
import textwrap

import pytest

from tests.launch.recorded import recorded, script
from tests.running import PROGRAMS, mpitrace, run, succeeded

PRELUDE = '''
import json, os, signal, time
import numpy as np
import pyopencl as cl
platform = next(it for it in cl.get_platforms() if it.name == "Portable Computing Language")
context = cl.Context(platform.get_devices(cl.device_type.CPU)[:1])
PROFILED = cl.command_queue_properties.PROFILING_ENABLE
queue = cl.CommandQueue(context)
buffer = cl.Buffer(context, cl.mem_flags.READ_WRITE, 1 << 20)
(churn,) = cl.Program(context, """__kernel void churn(__global float *x, int turns) {
    for (int turn = 0; turn < turns; turn++) x[0] = x[0] * 0.5f + 1;
}""").build().all_kernels()
def launch(on=queue, turns=1, items=(1,), group=(1,), **options):
    return churn(on, items, group, buffer, np.int32(turns), **options)
'''


def require_pyopencl():
    if not importlib.util.find_spec("pyopencl"):
        pytest.skip("needs pyopencl: pip install 'pyopencl[pocl]'")


def python(directory, source):
    """The command that runs this source with a queue, a buffer and `launch` at hand."""
    require_pyopencl()
    return script(directory, PRELUDE + textwrap.dedent(source))


def record(directory, source, *options, status=0, **keywords):
    """The recorded rank, and what the program printed as JSON."""
    done = mpitrace("-o", directory / "out", *options, *python(directory, source), **keywords)
    assert done.returncode == status, done.stderr
    assert "mpitrace" not in done.stderr
    return recorded(directory / "out")[0], json.loads(done.stdout or "null")


def require_headers():
    if not os.path.exists("/usr/include/CL/cl_layer.h"):
        pytest.skip("needs Debian's opencl-headers")


def compiled(name, directory, *flags):
    require_headers()
    if not os.path.exists("/etc/OpenCL/vendors/pocl.icd"):
        pytest.skip("needs Debian's pocl-opencl-icd and ocl-icd-opencl-dev")
    output = directory / name
    source = PROGRAMS / f"{name}.c"
    succeeded(run("cc", "-Wall", "-Wextra", "-Werror", source, "-o", output, *flags))
    return output
