# Kernels cut their work into tasks and know nothing of threads; runtime/team.pyx runs the tasks.
#
# Ctrl-C is noticed between tasks. A task whose length grows with the input also asks `interrupted`
# at least every few milliseconds, and returns if so. run_tasks then raises.

from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from base.numbers cimport bounded
from cann_ops._core.runtime.team cimport Task, Worker, must_stop, run_tasks
from simd.tuning cimport TASKS_PER_THREAD
from simd.vectors cimport LINE


cdef inline int64_t per_task(int64_t items, int64_t most, int threads) noexcept nogil:
    """How many of the items to give each task."""
    return bounded(items // (threads * TASKS_PER_THREAD), 1, most)


cdef inline int run_briefly(Task task, const void* job, int64_t scratch_bytes) except -1:
    """Run one task that is over sooner than the GIL could be released. It is never interrupted."""
    cdef char* memory = <char*>malloc(scratch_bytes + LINE)
    cdef Worker worker = Worker(memory + -<size_t>memory % LINE, NULL, 0, False, False)
    if memory == NULL:
        raise MemoryError
    task(job, 0, &worker)
    free(memory)
    return 0


cdef inline bint interrupted(Worker* worker) noexcept nogil:
    """Whether to give up the task. Once true it stays so. Most calls only count."""
    worker.polls += 1
    return worker.stopped or (worker.polls % 16 == 0 and must_stop(worker))
