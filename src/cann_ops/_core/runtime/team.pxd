# The interface of team.pyx. Kernels cimport it through base/tasks.pxd.

from libc.stdint cimport int64_t

cdef struct Worker:
    char* scratch  # private, and aligned to a cache line; large buffers would overflow small stacks
    void* team
    unsigned polls
    bint checks_signals  # true only on Python's main thread
    bint stopped

ctypedef void (*Task)(const void* job, int64_t index, Worker* worker) noexcept nogil

cdef bint must_stop(Worker* worker) noexcept nogil

cdef int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1
