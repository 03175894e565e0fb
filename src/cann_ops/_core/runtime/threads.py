"""How many threads a call gets, and keeping OpenMP's threads safe across a fork."""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..scalars import integer
from . import machine

# Waking a team costs more than it saves on calls shorter than this, in nanoseconds.
SERIAL_BELOW = 40_000


def _read(path: str) -> str:
    """The text of one of Linux's status files, or nothing where there is no such file."""
    try:
        with open(path, errors="replace") as file:
            return file.read()
    except OSError:
        return ""


def _quota() -> int:
    """The cores' worth of time that the container allows, by cgroup v2 or v1."""
    words = _read("/sys/fs/cgroup/cpu.max").split() or [
        _read(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    if not words[0].isdigit():
        return machine.THREAD_LIMIT
    return min(math.ceil(int(words[0]) / int(words[1])), machine.THREAD_LIMIT)


def _may_have_lost_team() -> bool:
    """Whether this is a forked child whose parent loaded our libgomp, and never us.

    No hook of ours ran before that fork, so a parallel region could wait for ever on the parent's
    threads. Only a build from source shares libgomp, with PyTorch for example.
    """
    forked_without_exec = 0x40
    fields = _read("/proc/self/stat").rpartition(")")[2].split()
    if not fields or not int(fields[6]) & forked_without_exec:
        return False
    library = os.fsdecode(machine.openmp_library())
    return "libgomp" in library and os.path.realpath(library) in _read(f"/proc/{fields[1]}/maps")


_QUOTA = _quota()
_SERIAL = not machine.OPENMP_VERSION or _may_have_lost_team()
_chosen: int | None = None
_override: ContextVar[int | None] = ContextVar("threads", default=None)

# libgomp's threads do not survive a fork, so they are ended just before it. They restart on demand.
if not _SERIAL:
    os.register_at_fork(before=machine.release_threads)


def get_num_threads() -> int:
    """Return the number of threads that a large call uses.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    if _SERIAL:
        return 1
    return _override.get() or _chosen or min(machine.max_threads(), _QUOTA)


def set_num_threads(n: int | None) -> None:
    """Set the number of threads for the whole process. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        From 1 to 512. None restores the default: OpenMP's own count, which follows
        ``OMP_NUM_THREADS`` and threadpoolctl, capped by the container's CPU quota.

    Examples
    --------
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    global _chosen
    if n is not None:
        n = integer("n", n)
        # libgomp ends the process if it cannot start a thread.
        if not 1 <= n <= machine.THREAD_LIMIT:
            raise ValueError(f"n must be from 1 to {machine.THREAD_LIMIT}, got {n}")
    _chosen = n


@contextmanager
def using_threads(n: int) -> Iterator[None]:
    """Give calls on this Python thread n threads."""
    token = _override.set(min(n, machine.THREAD_LIMIT))
    try:
        yield
    finally:
        _override.reset(token)


def threads_for(nanoseconds: float) -> int:
    """The threads for a call that would take roughly this long on one."""
    return 1 if nanoseconds < SERIAL_BELOW else get_num_threads()
