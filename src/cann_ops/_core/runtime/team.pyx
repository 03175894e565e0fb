"""The only parallel region, shared by the kernels of all CPU levels.

Each worker starts on its own share of consecutive tasks, so that it streams through memory and is
the first to touch its pages. It then steals what others have left, which evens out slow cores and
covers for a worker that never starts.

The calling thread is worker 0. If that is Python's main thread, it runs the signal handlers
periodically until the last task has ended. A handler that raises stops all workers.

Tasks and handlers start in the caller's floating-point modes (rounding and denormals).
"""

from cpython.exc cimport PyErr_Print, PyErr_SetObject
from cython.parallel cimport prange
from libc.stdint cimport INT64_MAX, int64_t
from libc.stdlib cimport free, malloc
from libcpp.atomic cimport atomic
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.types cimport clockid_t, pid_t
from posix.unistd cimport _exit, getpid

from base.numbers cimport round_up

import os
from contextvars import ContextVar

from cann_ops._core.runtime.platform import COARSE_CLOCK


cdef extern from "Python.h":
    int PyErr_CheckSignals()
    int Py_AddPendingCall(int (*call)(void*) noexcept, void* argument)

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    pthread_t pthread_self()
    bint pthread_equal(pthread_t, pthread_t)

cdef extern from "runtime/pool.h" namespace "runtime" nogil:
    enum:
        MAX_THREADS
        HAS_OPENMP
        SIGNAL_CHECK_US
    ctypedef void* Parallel
    cdef struct Options:
        int max_workers
        Parallel host
        void (*check_signals)(void*) noexcept nogil
        void* context
    bint enter(const Options* options, void (*function)(void*) noexcept nogil, void* data)
    bint avoids_host()
    int start_runtime(void (*in_forked_child)() noexcept nogil)

cdef extern from "simd/denormals.h" namespace "simd" nogil:
    size_t float_modes()
    void set_float_modes(size_t modes)

cdef enum:
    CACHE_LINE = 64  # bytes

cdef struct Member:
    Worker worker
    atomic[int64_t] next  # the next task in this member's share
    int64_t stop
    char padding[CACHE_LINE - 48]  # keeps the counters on separate cache lines

cdef struct Team:
    Task task
    const void* job
    Member* members
    int size
    size_t float_modes  # the caller's
    atomic[int] stopped
    int64_t next_check

THREAD_LIMIT = MAX_THREADS
IS_PARALLEL = bool(HAS_OPENMP)
# The address of another runtime's GOMP_parallel, if calls may borrow its team. See pool.h.
host_parallel = ContextVar("host_parallel", default=0)

cdef pthread_t main_thread
cdef int cpus = os.cpu_count() or 1
cdef int quick_clock = COARSE_CLOCK or <int>CLOCK_MONOTONIC  # It is read between tasks.


def host_is_late():
    """Whether calls would borrow another runtime's team, but are backing off from it."""
    return host_parallel.get() != 0 and avoids_host()


cdef int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1:
    """Run tasks 0 to count - 1 without the GIL, each worker with this much scratch memory."""
    assert threads >= 1 and sizeof(Member) == CACHE_LINE
    threads, scratch_bytes = threads if count > 1 else 1, round_up(scratch_bytes, CACHE_LINE)
    cdef size_t host = host_parallel.get() if threads > 1 else 0
    cdef char* memory = NULL
    if scratch_bytes < INT64_MAX // MAX_THREADS:  # Otherwise the total size could overflow.
        memory = <char*>malloc(threads * (sizeof(Member) + scratch_bytes) + CACHE_LINE)
    if memory == NULL:
        raise MemoryError(f"cannot allocate {threads} x {scratch_bytes} bytes of scratch memory")
    cdef Team team
    cdef Options options = Options(max(threads, cpus) - 1, <Parallel>host, check_signals, &team)
    team.task, team.job, team.size, team.float_modes = task, job, threads, float_modes()
    team.members = <Member*>(memory + -<size_t>memory % CACHE_LINE)
    team.next_check = microseconds() + SIGNAL_CHECK_US
    team.stopped.store(False)
    cdef char* scratch = <char*>(team.members + threads)
    cdef int me
    for me in range(threads):
        team.members[me].worker = Worker(scratch + me * scratch_bytes, &team, 0, False, False)
        team.members[me].next.store(count * me // threads)
        team.members[me].stop = count * (me + 1) // threads
    team.members[0].worker.checks_signals = pthread_equal(pthread_self(), main_thread)
    with nogil:
        if threads == 1 or not enter(&options, work_in_region, &team):
            take_tasks(&team, 0)
    free(memory)
    return -1 if team.stopped.load() else 0  # A handler has set the exception.


cdef void work_in_region(void* context) noexcept nogil:
    cdef Team* team = <Team*>context
    cdef int me, threads = team.size
    # Always request the full team, since a borrowed libgomp ends workers whenever a team shrinks.
    for me in prange(threads, num_threads=threads, schedule="static", chunksize=1):
        work(team, me)


cdef void work(Team* team, int me) noexcept nogil:
    cdef size_t own = float_modes()
    set_float_modes(team.float_modes)
    take_tasks(team, me)
    set_float_modes(own)


cdef void take_tasks(Team* team, int me) noexcept nogil:
    cdef Worker* worker = &team.members[me].worker
    cdef Member* owner
    cdef int64_t index
    cdef int k
    for k in range(team.size):
        owner = &team.members[(me + k) % team.size]
        index = owner.next.fetch_add(1)
        while index < owner.stop:
            if must_stop(worker):
                return
            team.task(team.job, index, worker)
            index = owner.next.fetch_add(1)


cdef void check_signals(void* team) noexcept nogil:
    must_stop(&(<Team*>team).members[0].worker)


cdef bint must_stop(Worker* worker) noexcept nogil:
    cdef Team* team = <Team*>worker.team
    if worker.checks_signals and not worker.stopped and microseconds() >= team.next_check:
        team.stopped.store(a_handler_raises(team))
        team.next_check = microseconds() + SIGNAL_CHECK_US
    worker.stopped = team.stopped.load()
    return worker.stopped


cdef bint a_handler_raises(const Team* team) noexcept with gil:
    cdef pid_t process = getpid()
    cdef size_t of_task = float_modes()
    set_float_modes(team.float_modes)
    cdef bint raised = PyErr_CheckSignals() < 0
    if team.size > 1 and getpid() != process:
        # The handler forked. This child has no workers, and would wait for them for ever.
        if not raised:
            PyErr_SetObject(SystemExit, "cann_ops: a child that a signal handler forked cannot "
                                        "return to a call whose threads are its parent's")
        PyErr_Print()
        _exit(1)
    set_float_modes(of_task)
    return raised


cdef inline int64_t microseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(<clockid_t>quick_clock, &now)
    return now.tv_sec * <int64_t>1_000_000 + now.tv_nsec // 1000


cdef int note_main_thread(void* unused) noexcept nogil:
    global main_thread
    main_thread = pthread_self()
    return 0


cdef void after_fork_in_child() noexcept nogil:
    note_main_thread(NULL)


cdef int error = start_runtime(after_fork_in_child)
if error:
    raise OSError(error, os.strerror(error))
# Any thread may import this module, but only the main thread runs pending calls.
Py_AddPendingCall(note_main_thread, NULL)
