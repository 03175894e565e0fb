"""Streams: queues of work that run in order, on a thread of their own.

Ctrl-C, a signal handler or a finalizer may run between any two lines of a caller. So a caller holds
no lock, and each of its steps is one atomic C call that exits the stream consistent: it adds to a
SimpleQueue, and starts a worker if it sees none. Surplus workers exit at once.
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

_IDLE_SECONDS = 1.0  # after which an idle worker exits
# A wait looks up this often: it may now be in a forked child, and on Windows no signal ends it.
_POLL_SECONDS = 0.1

_this_thread = threading.local()
_unclosed: set["Stream"] = set()
_is_exiting = False


def check_not_worker() -> None:
    """A finalizer may run in the middle of queued work, and must not then wait for anything."""
    if getattr(_this_thread, "is_worker", False):
        raise StatusError(
            c.ACL_ERROR_RT_CONTEXT_NULL, "this thread runs a stream's work, and can have no device"
        )


class _Item:
    """A unit of work or, without work, a marker that a caller can wait for."""

    def __init__(self, name: str = "", *work: Callable[[], None]) -> None:
        self.name, self.threads = name, get_num_threads() if work else 1
        self.work = list(work)  # Whoever pops it decides whether it runs or is cancelled.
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
            has_worker = self._run_inline() if _is_exiting else self._ensure_worker()
        except BaseException:
            self._cancel(item)
            raise
        if not has_worker and self._cancel(item):
            raise StatusError(c.ACL_ERROR_RT_INTERNAL_ERROR, "the stream's thread cannot start")

    def _cancel(self, item: _Item) -> bool:
        """Return False if a worker has already started the item."""
        try:
            item.work.pop()
        except IndexError:
            return False
        self._unfinished.discard(item)
        return True

    def wait(self) -> None:
        """Wait for the work that has been queued so far."""
        if not self._unfinished:
            return
        marker = _Item()
        try:
            self._queue.put(marker)
            if (not _is_exiting and self._ensure_worker()) or self._run_inline():
                # A signal handler may fork, and the child then returns to this wait.
                while self._process == os.getpid():
                    if marker.done.acquire(timeout=_POLL_SECONDS):
                        return
        except Exception as error:
            raise Interruption from error
        raise StatusError(c.ACL_ERROR_RT_INTERNAL_ERROR, "the stream's thread is gone")

    def report(self) -> None:
        """Raise the first failure since the last report."""
        with suppress(IndexError):
            raise self._failures.pop()

    def close(self) -> None:
        """Wait for all work, and let the worker exit."""
        self.wait()
        self._is_closed = True
        self._queue.put(_Item())
        _unclosed.discard(self)

    def in_child(self) -> "Stream":
        """Return this stream's replacement in a forked child, which reports any lost work."""
        fresh = Stream()
        fresh._failures = self._failures.copy()
        if self._unfinished:
            message = "work that was queued before the fork has not run in this process"
            fresh._failures = [StatusError(c.ACL_ERROR_RT_STREAM_CONTEXT, message)]
        return fresh

    def _ensure_worker(self) -> bool:
        try:
            # threading.Thread would run Python code here, under locks that the new thread needs.
            return self._working.locked() or bool(_thread.start_new_thread(self._worker_loop, ()))
        except RuntimeError as error:
            if is_from_signal_handler(error):
                raise
            return False

    def _worker_loop(self) -> None:
        # A caller that saw the lock held has started no worker, so look again after releasing it.
        while not self._queue.empty() and self._working.acquire(blocking=False):
            try:
                self._drain(_IDLE_SECONDS)
            finally:
                self._working.release()

    def _run_inline(self) -> bool:
        """Drain the queue on this thread, when no worker can start or Python is exiting."""
        self._queue.put(_Item())  # This wakes an idle worker.
        if sys.is_finalizing() and self._working.locked():
            return False
        with self._working:
            self._drain(0)
        self._worker_loop()
        return True

    def _drain(self, idle_seconds: float) -> None:
        try:
            _this_thread.is_worker = True
            while True:
                exits = _is_exiting or self._is_closed
                item = self._queue.get(timeout=0 if exits else idle_seconds)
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
            del work  # Release its memory before any waiter wakes.
            self._unfinished.discard(item)


def forget_streams() -> None:
    """Call this in a forked child, which has none of the streams' workers."""
    _unclosed.clear()


def _finish_all() -> None:
    """Drain every stream at exit. Workers are not joined, so later launches run inline."""
    global _is_exiting
    _is_exiting = True
    for stream in list(_unclosed):
        stream._run_inline()


try:
    # Unlike atexit's hooks, this runs in the children of multiprocessing too.
    threading._register_atexit(_finish_all)  # type: ignore[attr-defined]
except RuntimeError:  # The main script has ended.
    _finish_all()
