"""Swap our kernels into PyTorch's dispatcher while any accelerate() block is open.

Only the CPU kernels change. Autograd, autocast, vmap, tracing and TorchScript all sit above them,
so they behave as before, however the model came by the function that it calls.
"""

import os
import threading
import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ContextDecorator, ExitStack, contextmanager, suppress
from importlib import import_module

import torch
from torch.library import Library

from cann_ops.torch._dispatch import intercept, uncompiled
from cann_ops.torch._overrides import OVERRIDES

# Another thread may be inside one of our kernels, waiting for the GIL, at the moment that the last
# block closes, and the dispatcher would free the kernel under it. So the latest ones are kept.
_recent_kernels: deque[object] = deque(maxlen=4096)


def _install(undo: ExitStack, namespace: str) -> None:
    library = Library(namespace, "IMPL")
    undo.callback(library._destroy)
    for (name, key), kernel in OVERRIDES[namespace].items():
        _recent_kernels.append(intercept(library, f"{namespace}::{name}", key, kernel))


@contextmanager
def _quiet_at_first() -> Iterator[None]:
    """Hide the warning that PyTorch gives for the first override of a process.

    Later blocks leave the filters alone, since any change makes Python repeat every other warning.
    """
    with ExitStack() as stack:
        if not _recent_kernels:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        yield


def _load_torchvision() -> bool:
    """Import it now, if it is there: imported inside the block, it would replace our kernels."""
    with suppress(ImportError):
        import_module("torchvision")
    return hasattr(torch.ops.torchvision, "deform_conv2d")


class _Acceleration(ContextDecorator):
    """Counts the open blocks of all threads. The first installs the kernels, the last undoes it."""

    def __init__(self) -> None:
        self._blocks = 0
        self._undo = ExitStack()
        self._lock = threading.Lock()
        # A forked child must not inherit a held lock, or half of the kernels.
        os.register_at_fork(
            before=self._lock.acquire,
            after_in_parent=self._lock.release,
            after_in_child=self._lock.release,
        )

    @uncompiled
    def __enter__(self) -> None:
        with_torchvision = _load_torchvision()
        with self._lock:
            if self._blocks == 0:
                with _quiet_at_first(), ExitStack() as undo:
                    _install(undo, "aten")
                    if with_torchvision:
                        _install(undo, "torchvision")
                    self._undo = undo.pop_all()
            self._blocks += 1

    @uncompiled
    def __exit__(self, *exception: object) -> None:
        with self._lock:
            self._blocks -= 1
            if self._blocks == 0:
                self._undo.close()


_ACCELERATION = _Acceleration()


def accelerate() -> _Acceleration:
    """Run an unchanged model's CPU calls to our operators here, as a context manager or decorator.

    It covers ``grid_sample``, ``unfold``, ``fold`` and torchvision's ``deform_conv2d``, their
    modules and their gradients, so ``backward()`` belongs inside the block. Results have PyTorch's
    types and strides, and calls that we don't serve go to PyTorch. It acts on every thread of the
    process and nests: PyTorch's kernels are back once the last open block is left.

    Examples
    --------
    >>> with accelerate():
    ...     torch.nn.Unfold(2)(torch.ones(1, 3, 4, 4)).shape
    torch.Size([1, 12, 9])
    """
    return _ACCELERATION
