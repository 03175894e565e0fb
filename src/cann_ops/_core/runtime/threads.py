"""Reading and setting the number of threads. dispatch.pyx applies it."""

import math
from collections.abc import Iterator
from contextlib import contextmanager

from ..scalars import integer
from . import dispatch
from .team import THREAD_LIMIT


def get_num_threads() -> int:
    """Return the number of threads that a large call uses.

    Examples
    --------
    >>> get_num_threads() >= 1
    True
    """
    return dispatch.threads_for(math.inf)


def set_num_threads(n: int | None) -> None:
    """Set the number of threads for the whole process. Results do not depend on it.

    Parameters
    ----------
    n : int or None
        From 1 to 512. None restores the default: PyTorch's count once that is loaded, else
        ``OMP_NUM_THREADS``, else the CPUs that the process may use. threadpoolctl overrides
        that default, and the container's CPU quota caps it.

    Examples
    --------
    >>> set_num_threads(1)
    >>> get_num_threads()
    1
    >>> set_num_threads(None)
    """
    if n is not None:
        n = integer("n", n)
        if not 1 <= n <= THREAD_LIMIT:
            raise ValueError(f"n must be from 1 to {THREAD_LIMIT}, got {n}")
    dispatch.chosen = n


@contextmanager
def using_threads(n: int) -> Iterator[None]:
    """Give calls on this Python thread n threads."""
    token = dispatch.override.set(min(n, THREAD_LIMIT))
    try:
        yield
    finally:
        dispatch.override.reset(token)
