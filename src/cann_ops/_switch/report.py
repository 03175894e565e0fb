"""Count and time calls for ``--report``.

Each process keeps its counters in its own part of a memory-mapped file, so they survive if it is
killed. `startup/cann_ops_report.py` describes the format, and prints the totals.
"""

import io
import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import perf_counter, sleep
from typing import Any

from .._core.runtime.platform import hide_file, register_at_fork
from .dynamo import never_compile
from .startup.cann_ops_report import NUMBERS, ROW, ROWS, SETTING, open_file

REPORT = os.environ.get(SETTING, "")  # Empty without --report.
_ROWS_FOR_REASONS = 960  # A reason may quote an argument, so their number is unbounded.
_LOCKED_BYTE = 1 << 40  # past the end, since on Windows a lock also keeps readers out
_paused = ContextVar("paused", default=False)


class _Counters:
    def __init__(self) -> None:
        self._lock = threading.RLock()
        self._rows: dict[tuple[str, str], memoryview[float]] = {}
        self._memory: mmap.mmap | None = None

    def add(self, function: str, reason: str, seconds: float) -> None:
        if _paused.get():
            return
        with self._lock:
            numbers = self._rows.get((function, reason)) or self._new_row(function, reason)
            numbers[0] += seconds
            numbers[1] += 1

    def _new_row(self, function: str, reason: str) -> "memoryview[float]":
        if reason and len(self._rows) >= _ROWS_FOR_REASONS:
            reason = "other reasons"
        if (function, reason) not in self._rows:
            self._memory = self._memory or _map_rows()
            row = memoryview(self._memory)[len(self._rows) * ROW :][:ROW]
            text = f"{function}\t{' '.join(reason.split())}".encode(errors="replace")
            row[NUMBERS:] = text[: ROW - NUMBERS].ljust(ROW - NUMBERS, b"\0")
            self._rows[function, reason] = row[:NUMBERS].cast("d")
        return self._rows[function, reason]


def create_file() -> str:
    """Create the file, and return the value for `SETTING`."""
    descriptor, path = tempfile.mkstemp(prefix="cann_ops-report-")
    status = os.stat(path)
    return f"{os.getpid()}:{status.st_dev}:{status.st_ino}:{hide_file(descriptor, path)}"


@contextmanager
def _locked(file: io.FileIO) -> Iterator[None]:
    if sys.platform == "win32":
        import msvcrt

        file.seek(_LOCKED_BYTE)
        for _ in range(5000):  # Windows's own wait tries only once a second.
            with suppress(PermissionError):
                msvcrt.locking(file.fileno(), msvcrt.LK_NBLCK, 1)
                break
            sleep(0.002)
        else:
            raise TimeoutError("its file stays locked")
        try:
            yield
        finally:  # The map has a copy of the handle, which would keep the lock.
            file.seek(_LOCKED_BYTE)
            msvcrt.locking(file.fileno(), msvcrt.LK_UNLCK, 1)
    else:
        os.lockf(file.fileno(), os.F_LOCK, 0)  # Closing the file releases the lock.
        yield


def _map_rows() -> mmap.mmap:
    try:
        with open_file(REPORT) as file, _locked(file):
            end = file.seek(0, os.SEEK_END)
            file.truncate(end + ROWS * ROW)
            return mmap.mmap(file.fileno(), ROWS * ROW, offset=end)
    except (FileNotFoundError, PermissionError):
        pass  # This process has outlived the one that printed the report.
    except OSError as error:
        print(f"cann_ops: the report leaves out process {os.getpid()}: {error}", file=sys.stderr)
    return mmap.mmap(-1, ROWS * ROW)


_counters = _Counters()
register_at_fork(after_in_child=lambda: globals().update(_counters=_Counters()))


def record(function: str, reason: str = "", seconds: float = 0.0) -> None:
    """Count a call that was served or, with a reason, passed on."""
    if REPORT:
        _counters.add(function, reason, seconds)


@contextmanager
def paused() -> Iterator[None]:
    """Do not count calls that we make ourselves, as in a probe."""
    token = _paused.set(True)
    try:
        yield
    finally:
        _paused.reset(token)


def counted(function: str, handler: Callable[..., Any]) -> Callable[..., Any]:
    """Wrap a handler so that its calls are reported under the name `function`, if that is on."""

    @never_compile
    def counting(*args: Any) -> Any:
        start = perf_counter()
        result = handler(*args)
        _counters.add(function, result if type(result) is str else "", perf_counter() - start)
        return result

    return counting if REPORT else handler
