"""How many threads a call gets."""

import ctypes
import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar

from ..scalars import integer
from . import team
from .status import read_status
from .team import THREAD_LIMIT

# Waking a team costs more than it saves on calls shorter than this, in nanoseconds.
SERIAL_BELOW = 40_000
# Among spinning threads, a worker that loses its core is away for about this long.
_TIME_SLICE = 8_000_000


def _quota() -> int:
    """The cores' worth of time that the container allows, by cgroup v2 or v1."""
    words = read_status("/sys/fs/cgroup/cpu.max").split() or [
        read_status(f"/sys/fs/cgroup/cpu/cpu.cfs_{name}_us").strip() for name in ("quota", "period")
    ]
    if not words[0].isdigit():
        return THREAD_LIMIT
    return min(math.ceil(int(words[0]) / int(words[1])), THREAD_LIMIT)


_QUOTA = _quota()
# See thread_count.cpp. ctypes keeps its symbols local, whatever flags imports are given.
_LIBRARY = ctypes.PyDLL(os.path.join(os.path.dirname(team.__file__), "libgomp_cann_ops.so"))
_chosen: int | None = None
_override: ContextVar[int | None] = ContextVar("threads", default=None)


def get_num_threads() -> int:
    """Return the number of threads that a large call uses.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    if not team.IS_PARALLEL:
        return 1
    return _override.get() or _chosen or min(_LIBRARY.omp_get_max_threads(), _QUOTA)


def set_num_threads(n: int | None) -> None:
    """Set the number of threads for the whole process. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        From 1 to 512. None restores the default: the CPUs that the process may use, unless
        ``OMP_NUM_THREADS`` or threadpoolctl says otherwise, capped by the container's CPU quota.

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
        if not 1 <= n <= THREAD_LIMIT:
            raise ValueError(f"n must be from 1 to {THREAD_LIMIT}, got {n}")
    _chosen = n


@contextmanager
def using_threads(n: int) -> Iterator[None]:
    """Give calls on this Python thread n threads."""
    token = _override.set(min(n, THREAD_LIMIT))
    try:
        yield
    finally:
        _override.reset(token)


def threads_for(nanoseconds: float) -> int:
    """The threads for a call that would take roughly this long on one."""
    if nanoseconds < SERIAL_BELOW or (nanoseconds < _TIME_SLICE and team.host_is_late()):
        return 1
    return get_num_threads()
