"""How many threads a call gets."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..scalars import integer
from . import machine
from .status import read_status

# Waking a team costs more than it saves on calls shorter than this, in nanoseconds.
SERIAL_BELOW = 40_000


def _quota() -> int:
    """The cores' worth of time that the container allows, by cgroup v2 or v1."""
    words = read_status("/sys/fs/cgroup/cpu.max").split() or [
        read_status(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    if not words[0].isdigit():
        return machine.THREAD_LIMIT
    return min(math.ceil(int(words[0]) / int(words[1])), machine.THREAD_LIMIT)


_QUOTA = _quota()
_chosen: int | None = None
_override: ContextVar[int | None] = ContextVar("threads", default=None)


def get_num_threads() -> int:
    """Return the number of threads that a large call uses.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    if not machine.OPENMP_VERSION:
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
