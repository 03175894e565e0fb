"""Streams: queues of work that run in order, on a thread of their own.

Ctrl-C, a signal handler or a finalizer may cut in between any two lines of a caller. So a caller
holds no lock, and each of its steps is one call into C that leaves the stream whole: it adds to a
SimpleQueue, and starts a worker if it sees none. Workers that are too many leave at once.
"""

import _thread
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue

import numpy as np

from cann_ops._core import using_threads
from cann_ops._core.runtime.threads import get_num_threads

from . import _constants as c
from ._status import Interruption, StatusError, is_from_signal_handler

_IDLE_SECONDS = 1.0  # after which a worker leaves
_PATIENCE = 1.0  # seconds after which a wait looks whether it is now in a forked child

_this_thread = threading.local()
_unclosed: set["Stream"] = set()
_is_exiting = False


def refuse_workers() -> None:
    """A finalizer may run in the middle of queued work, and must not then wait for anything."""
    if getattr(_this_thread, "is_worker", False):
        raise StatusError(
            c.ACL_ERROR_RT_CONTEXT_NULL, "this thread runs a stream's work, and can have no device"
        )


class _Item:
    """Work, or else a mark that someone may wait for."""

    def __init__(self, name: str = "", *work: Callable[[], None]) -> None:
        self.name, self.threads = name, get_num_threads() if work else 1
        self.work = list(work)  # Whoever pops it has the say on whether it runs.
        self.done = threading.Lock()
        self.done.acquire()


class Stream:
    """CANN's aclrtStream."""

    def __init__(self) -> None:
        self._queue: SimpleQueue[_Item] = SimpleQueue()
        self._unfinished: set[_Item] = set()
        self._working = threading.Lock()  # held by the one thread that takes from the queue
        self._failures: list[StatusError] = []
        self._is_closed, self._process = False, os.getpid()

    def enqueue(self, name: str, work: Callable[[], None]) -> None:
        """If this raises a StatusError, the work never runs."""
        item = _Item(name, work)
        _unclosed.add(self)
        try:
            self._unfinished.add(item)
            self._queue.put(item)
            has_worker = self._work_here() if _is_exiting else self._has_worker()
        except BaseException:
            self._cancel(item)
            raise
        if not has_worker and self._cancel(item):
            raise StatusError(c.ACL_ERROR_RT_INTERNAL_ERROR, "the stream's thread cannot start")

    def _cancel(self, item: _Item) -> bool:
        """False if a worker has begun it."""
        try:
            item.work.pop()
        except IndexError:
            return False
        self._unfinished.discard(item)
        return True

    def wait(self) -> None:
        """For the work queued so far."""
        if not self._unfinished:
            return
        mark = _Item()
        try:
            self._queue.put(mark)
            if (not _is_exiting and self._has_worker()) or self._work_here():
                # A signal handler may fork, and the child then returns to this wait.
                while self._process == os.getpid():
                    if mark.done.acquire(timeout=_PATIENCE):
                        return
        except Exception as error:
            raise Interruption from error
        raise StatusError(c.ACL_ERROR_RT_INTERNAL_ERROR, "the stream's thread is gone")

    def report(self) -> None:
        """Raise the first failure since the last report."""
        with suppress(IndexError):
            raise self._failures.pop()

    def close(self) -> None:
        """Wait for all work, and let the worker go."""
        self.wait()
        self._is_closed = True
        self._queue.put(_Item())
        _unclosed.discard(self)

    def in_child(self) -> "Stream":
        """What takes its place after a fork. It reports what this one has left undone."""
        heir = Stream()
        heir._failures = self._failures.copy()
        if self._unfinished:
            message = "work that was queued before the fork has not run in this process"
            heir._failures = [StatusError(c.ACL_ERROR_RT_STREAM_CONTEXT, message)]
        return heir

    def _has_worker(self) -> bool:
        try:
            # threading.Thread would run Python code here, under locks that the new thread needs.
            return self._working.locked() or bool(_thread.start_new_thread(self._serve, ()))
        except RuntimeError as error:
            if is_from_signal_handler(error):
                raise
            return False

    def _serve(self) -> None:
        # A caller that saw the lock held has started no worker, so look again after releasing it.
        while not self._queue.empty() and self._working.acquire(blocking=False):
            try:
                self._drain(_IDLE_SECONDS)
            finally:
                self._working.release()

    def _work_here(self) -> bool:
        """For when no thread can start, or none would be waited for."""
        self._queue.put(_Item())  # which wakes a worker that is idle
        if sys.is_finalizing() and self._working.locked():
            return False
        with self._working:
            self._drain(0)
        self._serve()
        return True

    def _drain(self, patience: float) -> None:
        try:
            _this_thread.is_worker = True
            while True:
                leaves = _is_exiting or self._is_closed
                item = self._queue.get(timeout=0 if leaves else patience)
                if item.work:
                    self._run(item)
                item.done.release()
        except Empty:
            pass
        finally:
            _this_thread.is_worker = False

    @np.errstate(all="ignore")
    def _run(self, item: _Item) -> None:
        try:
            work = item.work.pop()
        except IndexError:  # Its launch has just been refused.
            return
        try:
            with using_threads(item.threads):
                work()
        except BaseException as error:
            no_memory = isinstance(error, MemoryError)
            status = (
                c.ACL_ERROR_RT_MEMORY_ALLOCATION if no_memory else c.ACL_ERROR_RT_AICORE_EXCEPTION
            )
            if not self._failures:
                self._failures.append(StatusError(status, f"{item.name} failed: {error!r}"))
            if not isinstance(error, Exception) or is_from_signal_handler(error):
                raise
        finally:
            del work  # so that its memory is gone by the time that anyone hears
            self._unfinished.discard(item)


def forget_streams() -> None:
    """In a forked child, which has none of their workers."""
    _unclosed.clear()


def _finish_all() -> None:
    """From now on nothing waits for a worker, so a launch does its work before it returns."""
    global _is_exiting
    _is_exiting = True
    for stream in list(_unclosed):
        stream._work_here()


try:
    # Unlike atexit's hooks, this runs in the children of multiprocessing too.
    threading._register_atexit(_finish_all)  # type: ignore[attr-defined]
except RuntimeError:  # The main script has ended.
    _finish_all()
