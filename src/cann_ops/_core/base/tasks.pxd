# The only parallel region. Kernels cut their work into tasks and know nothing of threads.
#
# Each worker starts on its own share of consecutive tasks, so that it streams through memory and
# is first to touch its own pages. It then takes what others have left, which evens out slow cores.

from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc

from base.numbers cimport bounded, round_up
from simd.tuning cimport TASKS_PER_THREAD
from simd.vectors cimport LINE


cdef extern from "runtime/openmp.h" nogil:
    int64_t take_ticket(int64_t* counter)

cdef struct Worker:
    char* scratch  # its own, starting on a cache line; large buffers would overflow small stacks
    int64_t next  # task of its share
    int64_t stop
    char padding[LINE - 24]  # keeps workers' counters on separate cache lines

ctypedef void (*Task)(const void* job, int64_t index, Worker* worker) noexcept nogil


cdef inline int64_t per_task(int64_t items, int64_t most, int threads) noexcept nogil:
    """How many of the items to give each task."""
    return bounded(items // (threads * TASKS_PER_THREAD), 1, most)


cdef inline void work(
    Task task, const void* job, Worker* team, int me, int threads
) noexcept nogil:
    cdef Worker* owner
    cdef int64_t index
    cdef int turn
    for turn in range(threads):
        owner = &team[(me + turn) % threads]
        index = take_ticket(&owner.next)
        while index < owner.stop:
            task(job, index, &team[me])
            index = take_ticket(&owner.next)


cdef inline int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1:
    """Run tasks 0 to count - 1 without the GIL, each worker with this much scratch memory."""
    assert threads >= 1
    threads, scratch_bytes = threads if count > 1 else 1, round_up(scratch_bytes, LINE)
    cdef char* memory = <char*>malloc(threads * (sizeof(Worker) + scratch_bytes) + LINE)
    if memory == NULL:
        raise MemoryError(f"no room for {threads} x {scratch_bytes} bytes of scratch memory")
    cdef Worker* team = <Worker*>(memory + -<size_t>memory % LINE)
    cdef int me
    for me in range(threads):
        team[me].scratch = <char*>(team + threads) + me * scratch_bytes
        team[me].next, team[me].stop = count * me // threads, count * (me + 1) // threads
    with nogil:
        if threads == 1:
            work(task, job, team, 0, 1)
        else:
            # Always the whole team: libgomp ends its workers whenever a team shrinks.
            for me in prange(threads, num_threads=threads, schedule="static", chunksize=1):
                work(task, job, team, me, threads)
    free(memory)
    return 0
