"""The kernel table of the CPU level in use, and the choice of a call's thread count.

Each kernel that the planner calls registers itself in the table when its level is selected.
"""

import ctypes
import os
import sys
from contextvars import ContextVar

from cann_ops._core.runtime import team
from cann_ops._core.runtime.platform import cpu_quota, usable_cpus

cdef enum:
    TIME_SLICE = 8_000_000  # nanoseconds that a preempted thread waits among spinning ones

SERIAL_BELOW = 40e3  # nanoseconds; waking a team costs more than it saves on a shorter call
chosen = None
override = ContextVar("threads", default=None)


def threads_in_environment():
    setting = os.environ.get("OMP_NUM_THREADS", "").partition(",")[0].strip()
    return int(setting) if setting.isdecimal() else 0


cdef object most = min(cpu_quota(), team.THREAD_LIMIT), asked = threads_in_environment()


cdef int default_count() except -1:
    """Follow PyTorch once it is loaded, since its data loaders limit their workers to one."""
    torch = sys.modules.get("torch")
    of_pytorch = torch and getattr(torch, "get_num_threads", None)
    count = of_pytorch() if of_pytorch else None  # A test suite may have put a mock there.
    return min(count if type(count) is int else asked or usable_cpus(), most)


cdef int default_for_threadpoolctl() noexcept with gil:
    return default_count()


# See thread_count.cpp. ctypes keeps its symbols local, whatever sys.setdlopenflags says.
cdef object library = ctypes.PyDLL(os.path.join(
    os.path.dirname(team.__file__), "libgomp_cann_ops" + (".dll" if os.name == "nt" else ".so")))
cdef object get_limit = library.cann_ops_get_limit
library.cann_ops_set_default(ctypes.c_void_p(<size_t>&default_for_threadpoolctl))


cpdef int threads_for(double nanoseconds) except -1:
    if (nanoseconds < <double>SERIAL_BELOW or not team.IS_PARALLEL
            or (nanoseconds < TIME_SLICE and team.host_is_late())):
        return 1
    return override.get() or chosen or min(get_limit(), most) or default_count()
