"""The memory that one call takes beyond its result, from Linux's count of resident pages.

Run as a module with a row's name, this prints the bytes taken and the bytes allowed; `extra_memory`
does that in a new process, where no earlier call has left memory to reuse. Each case has its own
allowance: a spline's coefficients, an intermediate of `resize`, a repacked copy of an input.
"""

import ast
import os
import re
import subprocess
import sys
from pathlib import Path

import cann_ops
from benchmarks.cases import as_arrays, nbytes
from benchmarks.workloads import ROWS

PER_THREAD = 4 * 2**20
# Freed blocks go straight back to the system, and no array is rounded up to a huge page.
EXACT_PAGES = {"MALLOC_MMAP_THRESHOLD_": "65536", "NUMPY_MADVISE_HUGEPAGE": "0"}


def extra_memory(name, **overrides):
    """Return the bytes that a row's call takes beyond its result, and the bytes allowed."""
    command = [sys.executable, "-m", __name__, name, repr(overrides)]
    return ast.literal_eval(
        subprocess.check_output(command, env=os.environ | EXACT_PAGES, text=True)
    )


def peak_resident():
    return 1024 * int(re.search(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[1])


def main(name, overrides="{}"):
    case = ROWS[name].make(**ast.literal_eval(overrides))
    Path("/proc/self/clear_refs").write_text("5")  # lowers the peak to the present size
    before = peak_resident()
    result = case.run()
    extra = max(peak_resident() - before - nbytes(as_arrays(result)), 0)
    print((extra, case.scratch_allowed(result) + PER_THREAD * cann_ops.get_num_threads()))


if __name__ == "__main__":
    main(*sys.argv[1:])
