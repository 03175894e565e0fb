# The only parallel region. Kernels cut their work into tasks and know nothing of threads.
#
# Each worker starts on its own run of consecutive tasks, so that it streams through memory and
# is first to touch its own pages. It then takes what others have left, which evens out slow cores.

from cython.parallel cimport prange


cdef extern from "openmp.h" nogil:
    enum:
        MAX_THREADS
    int64_t take_ticket(int64_t* counter)

ctypedef void (*Task)(const void* job, int64_t index, int worker) noexcept nogil

cdef enum:
    TASKS_PER_THREAD = 8  # when a kernel is free to choose

cdef struct Share:
    int64_t next
    int64_t stop
    char padding[LINE - 16]  # keeps workers' counters on separate cache lines


cdef inline int64_t task_size(int64_t items, int64_t most, int threads) noexcept nogil:
    """How many of the items to give each task."""
    return bounded(items // (threads * TASKS_PER_THREAD), 1, most)


cdef void work(Task task, const void* job, Share* shares, int worker, int threads) noexcept nogil:
    cdef Share* share
    cdef int64_t index
    cdef int turn
    for turn in range(threads):
        share = &shares[(worker + turn) % threads]
        index = take_ticket(&share.next)
        while index < share.stop:
            task(job, index, worker)
            index = take_ticket(&share.next)


cdef void run_tasks(Task task, const void* job, int64_t count, int threads) noexcept:
    """Run tasks 0 to count - 1 without the GIL. Workers are numbered below threads."""
    cdef Share shares[MAX_THREADS]
    cdef int64_t index
    cdef int worker
    with nogil:
        if threads == 1 or count <= 1:
            for index in range(count):
                task(job, index, 0)
        else:
            for worker in range(threads):
                shares[worker].next = count * worker // threads
                shares[worker].stop = count * (worker + 1) // threads
            # Always the whole team: libgomp ends its workers whenever a team shrinks.
            for worker in prange(threads, num_threads=threads, schedule="static", chunksize=1):
                work(task, job, shares, worker, threads)
