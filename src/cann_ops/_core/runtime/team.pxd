# What team.pyx offers the kernels, which take it from base/tasks.pxd.

from libc.stdint cimport int64_t

cdef struct Worker:
    char* scratch  # its own, starting on a cache line; large buffers would overflow small stacks
    void* team
    unsigned polls
    bint watches  # for signals
    bint stopped

ctypedef void (*Task)(const void* job, int64_t index, Worker* worker) noexcept nogil

cdef bint must_stop(Worker* worker) noexcept nogil

cdef int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1
