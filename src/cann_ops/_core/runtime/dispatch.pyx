"""The kernel table of the CPU level in use, and the choice of a call's thread count.

Each kernel that the planner calls registers itself in the table when its level is selected.
"""

import ctypes
import os
from contextvars import ContextVar

from cann_ops._core.runtime import team
from cann_ops._core.runtime.status import cpu_quota

cdef enum:
    TIME_SLICE = 8_000_000  # nanoseconds that a preempted thread waits among spinning ones

SERIAL_BELOW = 40e3  # nanoseconds; waking a team costs more than it saves on a shorter call
chosen = None
override = ContextVar("threads", default=None)

cdef object most = min(cpu_quota(), team.THREAD_LIMIT)
# See thread_count.cpp. ctypes keeps its symbols local, whatever sys.setdlopenflags says.
cdef object default_count = ctypes.PyDLL(
    os.path.join(os.path.dirname(team.__file__), "libgomp_cann_ops.so")).omp_get_max_threads


cpdef int threads_for(double nanoseconds) except -1:
    if (nanoseconds < <double>SERIAL_BELOW or not team.IS_PARALLEL
            or (nanoseconds < TIME_SLICE and team.host_is_late())):
        return 1
    return override.get() or chosen or min(default_count(), most)
