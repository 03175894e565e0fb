"""Count and time calls for ``--report``.

Each process keeps its tally in a mapped file, so a worker that is killed has still been counted.
`startup/cann_ops_report.py` has the format.
"""

import mmap
import os
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from time import perf_counter
from typing import Any

from ._dynamo import untraced
from .startup.cann_ops_report import NUMBERS, ROW, ROWS, SETTING, open_file

REPORT = os.environ.get(SETTING, "")  # Empty without --report.
_ROWS_FOR_REASONS = 960  # A reason may quote an argument, so there is no end to them.
_paused = ContextVar("paused", default=False)


class _Tally:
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
            self._memory = self._memory or _new_block()
            row = memoryview(self._memory)[len(self._rows) * ROW :][:ROW]
            text = f"{function}\t{' '.join(reason.split())}".encode(errors="replace")
            row[NUMBERS:] = text[: ROW - NUMBERS].ljust(ROW - NUMBERS, b"\0")
            self._rows[function, reason] = row[:NUMBERS].cast("d")
        return self._rows[function, reason]


def create_file() -> str:
    """Return the value of `SETTING`. On Linux the file has no name, so none is left behind."""
    descriptor, path = tempfile.mkstemp(prefix="cann_ops-report-")
    if sys.platform == "linux":
        os.unlink(path)
        os.set_inheritable(descriptor, True)
        path = f"/proc/{os.getpid()}/fd/{descriptor}"
    status = os.fstat(descriptor)
    return f"{os.getpid()}:{status.st_dev}:{status.st_ino}:{path}"


def _new_block() -> mmap.mmap:
    # The file is gone if this process has outlived the one that printed the report.
    with suppress(FileNotFoundError, PermissionError), open_file(REPORT) as file:
        os.lockf(file.fileno(), os.F_LOCK, 0)  # until it is closed
        end = file.seek(0, os.SEEK_END)
        file.truncate(end + ROWS * ROW)
        return mmap.mmap(file.fileno(), ROWS * ROW, offset=end)
    return mmap.mmap(-1, ROWS * ROW)


_tally = _Tally()
os.register_at_fork(after_in_child=lambda: globals().update(_tally=_Tally()))


def record(function: str, reason: str = "", seconds: float = 0.0) -> None:
    """Count a call that was served or, with a reason, passed on."""
    if REPORT:
        _tally.add(function, reason, seconds)


@contextmanager
def paused() -> Iterator[None]:
    """Leave out calls that are ours, not the program's."""
    token = _paused.set(True)
    try:
        yield
    finally:
        _paused.reset(token)


def reported(function: str, offer: Callable[..., Any]) -> Callable[..., Any]:
    """Return an offer that counts its calls under the name `function`, if there is a report."""

    @untraced
    def counting(*args: Any) -> Any:
        start = perf_counter()
        result = offer(*args)
        _tally.add(function, result if type(result) is str else "", perf_counter() - start)
        return result

    return counting if REPORT else offer
