from libc.stdint cimport int64_t

from plan.request cimport Engine, Plan

cdef Engine preferred

cdef int report(const Plan* plan, bint prefilters) except -1
cdef int announce(Engine engine, int rank, int axis, int64_t taps, str arithmetic) except -1
