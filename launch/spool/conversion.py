"""Has the rank files written by a child, so that no failure there changes how the job ends."""

import os
import resource

#: numpy's BLAS may abort or spin when it cannot map its buffers.
_LEAST_MEMORY_BYTES = 512 << 20


def convert(spool: str) -> str | None:
    """What went wrong, if the user should know. Under a tight memory limit the spool just stays."""
    limits = (resource.getrlimit(it)[0] for it in (resource.RLIMIT_AS, resource.RLIMIT_DATA))
    if any(0 <= limit < _LEAST_MEMORY_BYTES for limit in limits):
        return None
    complaints, complain = os.pipe()
    if (child := os.fork()) == 0:
        try:
            _convert_quietly(spool, complain)
        finally:
            os._exit(0)
    os.close(complain)
    with open(complaints, "rb") as pipe:
        complaint = os.fsdecode(pipe.read())
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    return complaint or (f"writing the rank file failed with status {status}" if status else None)


def _convert_quietly(spool: str, complain: int) -> None:
    try:
        null = os.open(os.devnull, os.O_WRONLY)
        for descriptor in {1, 2} - {complain}:
            os.dup2(null, descriptor)
        os.environ["OPENBLAS_NUM_THREADS"] = "1"
        # Only now, as numpy and h5py would delay the program's start.
        from mpitrace.launch.spool.rank_files import replace_spool

        replace_spool(spool)
    except Exception as error:
        last_line = (str(error).strip() or type(error).__name__).splitlines()[-1]
        os.write(complain, last_line.encode(errors="replace"))
