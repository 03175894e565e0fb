"""Swap our kernels into PyTorch's dispatcher while any accelerate() block is open.

Only the CPU kernels change. Autograd, autocast, vmap, tracing and TorchScript all sit above them,
so they behave as before, however the model came by the function that it calls.
"""

import warnings
from collections import deque
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from importlib import import_module

import torch
from torch.library import Library

from cann_ops.torch._blocks import Blocks
from cann_ops.torch._dispatch import intercept
from cann_ops.torch._overrides import OVERRIDES
from cann_ops.torch._private import MISSING, falls_back

# Another thread may be inside one of our kernels, waiting for the GIL, at the moment that the last
# block closes, and the dispatcher would free the kernel under it. So the latest ones are kept.
_recent_kernels: deque[object] = deque(maxlen=4096)
_libraries: list[Library] = []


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


def _install() -> None:
    if MISSING:
        return
    with_torchvision = hasattr(torch.ops.torchvision, "deform_conv2d")
    with _quiet_at_first():
        for namespace in ["aten", "torchvision"] if with_torchvision else ["aten"]:
            # Listed before it holds a kernel, so that `_remove` finds whatever got in.
            library = Library(namespace, "IMPL")
            _libraries.append(library)
            for (name, key), kernel in OVERRIDES[namespace].items():
                _recent_kernels.append(intercept(library, f"{namespace}::{name}", key, kernel))


def _remove() -> None:
    for library in _libraries:
        library._destroy()
    _libraries.clear()


def _load_torchvision() -> None:
    """Import it now, if it is there: imported inside the block, it would replace our kernels."""
    if not MISSING:
        with suppress(ImportError):
            import_module("torchvision")


_ACCELERATION = Blocks(_load_torchvision, _install, _remove)


def accelerate() -> Blocks:
    """Run an unchanged model's CPU calls to our operators here, as a context manager or decorator.

    It covers ``grid_sample``, ``affine_grid``, ``unfold``, ``fold`` and torchvision's
    ``deform_conv2d``, their modules and their gradients, so ``backward()`` belongs inside the
    block. Results have PyTorch's types and strides, and calls that we don't serve go to PyTorch. It
    acts on every thread of the process and nests: PyTorch's kernels are back once the last open
    block is left.

    Examples
    --------
    >>> with accelerate():
    ...     torch.nn.Unfold(2)(torch.ones(1, 3, 4, 4)).shape
    torch.Size([1, 12, 9])
    """
    falls_back()
    return _ACCELERATION
