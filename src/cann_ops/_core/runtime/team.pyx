"""The only parallel region, which the kernels of all CPU levels share.

Each worker starts on its own share of consecutive tasks, so that it streams through memory and is
first to touch its own pages. It then takes what others have left, which evens out slow cores and
covers for a worker that never starts.

Signals. The calling thread is worker 0. If that is Python's main thread, it runs the signal
handlers now and then, until the last task has ended. A handler that raises stops all workers.

Forks. libgomp keeps a pool of threads for each thread that has entered a region. A forked child has
the pool's records but not its threads, and would wait for them for ever. So the pool is ended just
before a fork, and restarts on demand. Where that was not done, a new thread enters each region.
"""

from cpython.exc cimport PyErr_Print, PyErr_SetObject
from cython.parallel cimport prange
from libc.stdint cimport int64_t
from libc.stdlib cimport free, malloc
from libcpp.atomic cimport atomic
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from posix.types cimport clockid_t, pid_t
from posix.unistd cimport _exit, getpid, usleep

from base.numbers cimport round_up

import os

from cann_ops._core.runtime.status import MAY_HAVE_LOST_POOL


cdef extern from "Python.h":
    int PyErr_CheckSignals()
    int Py_AddPendingCall(int (*call)(void*) noexcept, void* argument)

cdef extern from "<pthread.h>" nogil:
    ctypedef struct pthread_t:
        pass
    pthread_t pthread_self()
    bint pthread_equal(pthread_t, pthread_t)
    int pthread_create(pthread_t*, void* options, void* (*start)(void*) noexcept nogil, void*)
    int pthread_join(pthread_t, void** result)
    int pthread_atfork(void (*before)() noexcept, void (*in_parent)() noexcept,
                       void (*in_child)() noexcept)
    int sched_yield()

cdef extern from "runtime/clock.h":
    const clockid_t QUICK_CLOCK

cdef extern from "runtime/openmp.h":
    bint openmp_release_threads()

cdef enum:
    LINE = 64  # bytes
    # In microseconds. Getting the GIL from a busy Python thread takes 5 ms.
    WATCH_EVERY = 50_000
    SPIN_FOR = 1_000
    LONGEST_NAP = 5_000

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
    int first  # of the members that the region runs
    atomic[int] busy  # members other than the caller
    atomic[int] stopped
    int64_t next_watch

cdef pthread_t main_thread
cdef bint pool_is_lost = MAY_HAVE_LOST_POOL
cdef bint pool_is_ended = False  # for the fork that is under way


cdef int run_tasks(
    Task task, const void* job, int64_t count, int threads, int64_t scratch_bytes
) except -1:
    """Run tasks 0 to count - 1 without the GIL, each worker with this much scratch memory."""
    assert threads >= 1 and sizeof(Member) == LINE
    threads, scratch_bytes = threads if count > 1 else 1, round_up(scratch_bytes, LINE)
    cdef char* memory = <char*>malloc(threads * (sizeof(Member) + scratch_bytes) + LINE)
    if memory == NULL:
        raise MemoryError(f"no room for {threads} x {scratch_bytes} bytes of scratch memory")
    cdef Team team
    team.task, team.job, team.size, team.first = task, job, threads, 0
    team.members = <Member*>(memory + -<size_t>memory % LINE)
    team.next_watch = microseconds(QUICK_CLOCK) + WATCH_EVERY
    team.busy.store(0)
    team.stopped.store(False)
    cdef char* scratch = <char*>(team.members + threads)
    cdef int me
    for me in range(threads):
        team.members[me].worker = Worker(scratch + me * scratch_bytes, &team, 0, False, False)
        team.members[me].next.store(count * me // threads)
        team.members[me].stop = count * (me + 1) // threads
    team.members[0].worker.watches = pthread_equal(pthread_self(), main_thread)
    with nogil:
        if threads == 1:
            take_tasks(&team, 0)
        elif pool_is_lost:
            work_beside_region(&team)
        else:
            work_in_region(&team)
    free(memory)
    return -1 if team.stopped.load() else 0  # A handler has set the exception.


cdef void* work_in_region(void* context) noexcept nogil:
    cdef Team* team = <Team*>context
    cdef int me, threads = team.size - team.first
    # Always the whole team: libgomp ends its workers whenever a team shrinks.
    for me in prange(team.first, team.size, num_threads=threads, schedule="static", chunksize=1):
        work(team, me)
    return NULL


cdef void work_beside_region(Team* team) noexcept nogil:
    """Leave the region to a new thread, which has no pool yet."""
    cdef pthread_t thread
    team.first = 1
    cdef bint started = pthread_create(&thread, NULL, work_in_region, team) == 0
    work(team, 0)
    if started:
        pthread_join(thread, NULL)


cdef void work(Team* team, int me) noexcept nogil:
    if me == 0:
        take_tasks(team, 0)
        watch_while_others_work(team)
    else:
        team.busy.fetch_add(1)
        take_tasks(team, me)
        team.busy.fetch_sub(1)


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


cdef void watch_while_others_work(Team* team) noexcept nogil:
    """At the region's barrier no signal would be seen. Naps are a small share of the wait."""
    cdef Worker* caller = &team.members[0].worker
    cdef int64_t waited, start = microseconds(CLOCK_MONOTONIC)
    while caller.watches and team.busy.load() and not must_stop(caller):
        waited = microseconds(CLOCK_MONOTONIC) - start
        if waited < SPIN_FOR:
            sched_yield()
        else:
            usleep(min(waited // 64, LONGEST_NAP))


cdef bint must_stop(Worker* worker) noexcept nogil:
    cdef Team* team = <Team*>worker.team
    if worker.watches and not worker.stopped and microseconds(QUICK_CLOCK) >= team.next_watch:
        team.stopped.store(a_handler_raises(team))
        team.next_watch = microseconds(QUICK_CLOCK) + WATCH_EVERY
    worker.stopped = team.stopped.load()
    return worker.stopped


cdef bint a_handler_raises(const Team* team) noexcept with gil:
    cdef pid_t process = getpid()
    cdef bint raised = PyErr_CheckSignals() < 0
    if team.size > 1 and getpid() != process:
        # The handler forked, and this child would wait for ever for workers that it does not have.
        if not raised:
            PyErr_SetObject(SystemExit, "cann_ops: a child that a signal handler forked cannot "
                                        "return to a call whose threads are its parent's")
        PyErr_Print()
        _exit(1)
    return raised


cdef inline int64_t microseconds(clockid_t clock) noexcept nogil:
    cdef timespec now
    clock_gettime(clock, &now)
    return now.tv_sec * <int64_t>1_000_000 + now.tv_nsec // 1000


cdef int note_main_thread(void* unused) noexcept nogil:
    global main_thread
    main_thread = pthread_self()
    return 0


def before_fork():
    global pool_is_ended
    pool_is_ended = not pool_is_lost and openmp_release_threads()


cdef void after_fork_in_parent() noexcept nogil:
    global pool_is_ended
    pool_is_ended = False


cdef void after_fork_in_child() noexcept nogil:
    global pool_is_ended, pool_is_lost
    pool_is_lost, pool_is_ended = not pool_is_ended, False
    note_main_thread(NULL)


# Any thread may be importing us, but only the main one runs pending calls.
Py_AddPendingCall(note_main_thread, NULL)
os.register_at_fork(before=before_fork)
# Unlike Python's hooks, these also see a fork that C code makes.
pthread_atfork(NULL, after_fork_in_parent, after_fork_in_child)
