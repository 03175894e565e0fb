"""Run our kernels on PyTorch's number of threads, and on its own team where that is safe."""

import ctypes
import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cann_ops._core import using_threads
from cann_ops._core.runtime.status import was_forked
from cann_ops._core.runtime.team import host_parallel

_PAUSE_SOFT = 1  # omp_pause_soft
# A library's handle also gives the symbols of those that it links.
_LINKED = ctypes.CDLL(torch._C.__file__)
# A forked child has the records of libgomp's team but not its threads, and would wait for ever.
_can_borrow = hasattr(_LINKED, "GOMP_parallel") and hasattr(_LINKED, "omp_pause_resource_all")
_parallel = 0
if _can_borrow and not was_forked():
    _parallel = ctypes.cast(_LINKED.GOMP_parallel, ctypes.c_void_p).value or 0


@contextmanager
def pytorch_threads() -> Iterator[None]:
    token = host_parallel.set(_parallel)
    try:
        with using_threads(torch.get_num_threads()):
            yield
    finally:
        host_parallel.reset(token)


def _end_team() -> None:
    """We may have started it, in a program whose children can use PyTorch only if none did."""
    if _parallel:
        _LINKED.omp_pause_resource_all(_PAUSE_SOFT)


os.register_at_fork(before=_end_team, after_in_child=lambda: globals().update(_parallel=0))
