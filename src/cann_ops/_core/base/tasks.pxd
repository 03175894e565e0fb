# Kernels split their work into tasks, and runtime/team.pyx runs those on threads.
#
# Signals are checked between tasks. A task whose duration grows with the input must also call
# `interrupted` every few milliseconds, and return if it is true. run_tasks then raises.

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from base.copies cimport clear_rows
from base.numbers cimport Range, ceil_div, clip, range_of
from cann_ops._core.runtime.team cimport Task, Worker, must_stop, run_tasks
from simd.tuning cimport TASKS_PER_THREAD
from simd.vectors cimport CACHE_LINE

cdef enum:
    CLEARED_AT_ONCE = 1048576  # bytes between checks for an interrupt


cdef inline int64_t per_task(int64_t items, int64_t most, int threads) noexcept nogil:
    """The number of items for each task: enough tasks to balance the threads, up to `most`."""
    return clip(items if threads == 1 else items // (threads * TASKS_PER_THREAD), 1, most)


cdef inline int run_with_gil(Task task, const void* job, int64_t scratch_bytes) except -1:
    """Run one task that is too short to be worth releasing the GIL. It is never interrupted."""
    cdef char* memory = <char*>malloc(scratch_bytes + CACHE_LINE)
    cdef Worker worker = Worker(memory + -<size_t>memory % CACHE_LINE, NULL, 0, False, False)
    if memory == NULL:
        raise MemoryError
    task(job, 0, &worker)
    free(memory)
    return 0


cdef inline bint interrupted(Worker* worker) noexcept nogil:
    """Whether to abandon the task. Once true, it stays true. Only every 16th call checks."""
    worker.polls += 1
    return worker.stopped or (worker.polls % 16 == 0 and must_stop(worker))


cdef inline void clear_sums(
    Worker* worker, char* target, int64_t step, int64_t rows, int64_t nbytes
) noexcept nogil:
    """An interruptible clear_rows, for accumulators that may be gigabytes of untouched pages."""
    cdef int64_t together = ceil_div(CLEARED_AT_ONCE, max(nbytes, 1)), i, j
    cdef Range some, part
    for i in range(ceil_div(rows, together)):
        some = range_of(i, together, rows)
        for j in range(ceil_div(nbytes, CLEARED_AT_ONCE)):
            if interrupted(worker):
                return
            part = range_of(j, CLEARED_AT_ONCE, nbytes)
            clear_rows(target + some.start * step + part.start, step, some.stop - some.start,
                       part.stop - part.start)
