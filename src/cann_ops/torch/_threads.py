"""Run our kernels with PyTorch's thread count, and on its OpenMP team where that is safe."""

import ctypes
from collections.abc import Iterator
from contextlib import contextmanager

import torch

from cann_ops._core import register_at_fork, using_threads
from cann_ops._core.runtime.platform import IS_LINUX, was_forked
from cann_ops._core.runtime.team import host_parallel

_PAUSE_SOFT = 1  # omp_pause_soft
# A shared library's handle also resolves the symbols of its dependencies, such as libgomp.
_LINKED = ctypes.CDLL(torch._C.__file__)
# Elsewhere PyTorch has LLVM's runtime or Intel's, which we leave alone.
_can_borrow = IS_LINUX and all(
    hasattr(_LINKED, name) for name in ("GOMP_parallel", "omp_pause_resource_all")
)
_parallel = 0  # The address of PyTorch's GOMP_parallel, or 0 to use our own threads.
# A forked child inherits libgomp's record of the team but not its threads, and would deadlock.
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


def _stop_team() -> None:
    """Stop the team before a fork: if we started it, PyTorch would otherwise hang in the child."""
    if _parallel:
        _LINKED.omp_pause_resource_all(_PAUSE_SOFT)


register_at_fork(before=_stop_team, after_in_child=lambda: globals().update(_parallel=0))
