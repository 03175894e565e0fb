"""The only parallel region, which the kernels of all CPU levels share.

Each worker starts on its own share of consecutive tasks, so that it streams through memory and is
first to touch its own pages. It then takes what others have left, which evens out slow cores and
covers for a worker that never starts.

Signals. The calling thread is worker 0. If that is Python's main thread, it runs the signal
handlers now and then, until the last task has ended. A handler that raises stops all workers.

Floating point. Tasks start, and handlers run, in the caller's modes of rounding and of denormals.
"""

from cpython.exc cimport PyErr_Print, PyErr_SetObject
from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libcpp.atomic cimport atomic
from posix.time cimport clock_gettime, timespec
from posix.types cimport clockid_t, pid_t
from posix.unistd cimport _exit, getpid

from base.numbers cimport round_up

import os
from contextvars import ContextVar


cdef extern from "Python.h":
    int PyErr_CheckSignals()
    int Py_AddPendingCall(int (*call)(void*) noexcept, void* argument)

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    pthread_t pthread_self()
    bint pthread_equal(pthread_t, pthread_t)
    int pthread_atfork(void (*before)() noexcept, void (*in_parent)() noexcept,
                       void (*in_child)() noexcept)

cdef extern from "runtime/clock.h":
    const clockid_t QUICK_CLOCK

cdef extern from "runtime/pool.h" namespace "runtime" nogil:
    enum:
        MAX_THREADS
        HAS_OPENMP
        WATCH_MICROSECONDS
    ctypedef void* Parallel
    cdef struct Options:
        int most_workers
        Parallel host
        void (*watch)(void*) noexcept nogil
        void* context
    bint enter(const Options* options, void (*function)(void*) noexcept nogil, void* data)
    bint shuns_host()
    int start_runtime()

cdef extern from "simd/denormals.h" namespace "simd" nogil:
    size_t float_modes()
    void set_float_modes(size_t modes)

cdef enum:
    LINE = 64  # bytes

cdef struct Member:
    Worker worker
    atomic[int64_t] next  # task of its share
    int64_t stop
    char padding[LINE - 48]  # keeps the counters on separate cache lines

cdef struct Team:
    Task task
    const void* job
    Member* members
    int size
    size_t float_modes  # the caller's
    atomic[int] stopped
    int64_t next_watch

THREAD_LIMIT = MAX_THREADS
IS_PARALLEL = bool(HAS_OPENMP)
# The address of another runtime's GOMP_parallel, while calls may borrow its team. See pool.h.
host_parallel = ContextVar("host_parallel", default=0)

cdef pthread_t main_thread
cdef int cpus = os.cpu_count() or 1


def host_is_late():
    """Whether calls here would borrow a team, but it has been keeping them waiting."""
    return host_parallel.get() != 0 and shuns_host()


cdef int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1:
    """Run tasks 0 to count - 1 without the GIL, each worker with this much scratch memory."""
    assert threads >= 1 and sizeof(Member) == LINE
    threads, scratch_bytes = threads if count > 1 else 1, round_up(scratch_bytes, LINE)
    cdef size_t host = host_parallel.get() if threads > 1 else 0
    cdef char* memory = <char*>malloc(threads * (sizeof(Member) + scratch_bytes) + LINE)
    if memory == NULL:
        raise MemoryError(f"no room for {threads} x {scratch_bytes} bytes of scratch memory")
    cdef Team team
    cdef Options options = Options(max(threads, cpus) - 1, <Parallel>host, watch, &team)
    team.task, team.job, team.size, team.float_modes = task, job, threads, float_modes()
    team.members = <Member*>(memory + -<size_t>memory % LINE)
    team.next_watch = microseconds() + WATCH_MICROSECONDS
    team.stopped.store(False)
    cdef char* scratch = <char*>(team.members + threads)
    cdef int me
    for me in range(threads):
        team.members[me].worker = Worker(scratch + me * scratch_bytes, &team, 0, False, False)
        team.members[me].next.store(count * me // threads)
        team.members[me].stop = count * (me + 1) // threads
    team.members[0].worker.watches = pthread_equal(pthread_self(), main_thread)
    with nogil:
        if threads == 1 or not enter(&options, work_in_region, &team):
            take_tasks(&team, 0)
    free(memory)
    return -1 if team.stopped.load() else 0  # A handler has set the exception.


cdef void work_in_region(void* context) noexcept nogil:
    cdef Team* team = <Team*>context
    cdef int me, threads = team.size
    # Always the whole team: a borrowed libgomp ends its workers whenever a team shrinks.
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
    cdef int turn
    for turn in range(team.size):
        owner = &team.members[(me + turn) % team.size]
        index = owner.next.fetch_add(1)
        while index < owner.stop:
            if must_stop(worker):
                return
            team.task(team.job, index, worker)
            index = owner.next.fetch_add(1)


cdef void watch(void* team) noexcept nogil:
    must_stop(&(<Team*>team).members[0].worker)


cdef bint must_stop(Worker* worker) noexcept nogil:
    cdef Team* team = <Team*>worker.team
    if worker.watches and not worker.stopped and microseconds() >= team.next_watch:
        team.stopped.store(a_handler_raises(team))
        team.next_watch = microseconds() + WATCH_MICROSECONDS
    worker.stopped = team.stopped.load()
    return worker.stopped


cdef bint a_handler_raises(const Team* team) noexcept with gil:
    cdef pid_t process = getpid()
    cdef size_t of_task = float_modes()
    set_float_modes(team.float_modes)
    cdef bint raised = PyErr_CheckSignals() < 0
    if team.size > 1 and getpid() != process:
        # The handler forked, and this child would wait for ever for workers that it does not have.
        if not raised:
            PyErr_SetObject(SystemExit, "cann_ops: a child that a signal handler forked cannot "
                                        "return to a call whose threads are its parent's")
        PyErr_Print()
        _exit(1)
    set_float_modes(of_task)
    return raised


cdef inline int64_t microseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(QUICK_CLOCK, &now)
    return now.tv_sec * <int64_t>1_000_000 + now.tv_nsec // 1000


cdef int note_main_thread(void* unused) noexcept nogil:
    global main_thread
    main_thread = pthread_self()
    return 0


cdef void after_fork_in_child() noexcept nogil:
    note_main_thread(NULL)


cdef int error = start_runtime() or pthread_atfork(NULL, NULL, after_fork_in_child)
if error:
    raise OSError(error, os.strerror(error))
# Any thread may be importing us, but only the main one runs pending calls.
Py_AddPendingCall(note_main_thread, NULL)
