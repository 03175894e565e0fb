"""Serve PyTorch: swap our kernels into its dispatcher.

Only the CPU kernels change. Autograd, autocast, vmap, tracing and TorchScript all sit above them,
so they behave as before, however the model came by the function that it calls.
"""

import warnings
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from types import ModuleType
from typing import Any

import torch
from torch.library import Library, get_kernel

from ..torch import _kernels
from ..torch._private import MISSING, uncompiled
from . import _tally
from ._dynamo import hide_with
from ._libraries import Undo
from ._torch_calls import ATEN, Override

if not MISSING:
    # The package may be only half imported, if it is what imported PyTorch.
    from ..torch import _operators  # noqa: F401

ATTENTION = "transformers.deformable_attention"
# Attention is counted at its kernels, which compiled code calls too. As these are registered, their
# first call would import Dynamo, and take seconds.
_OURS = [
    Override("affine_grid_backward", "CPU", _kernels.affine_grid_backward),
    Override("deform_attention", "CPU", _kernels.deform_attention, ATTENTION),
    Override(
        "deform_attention_backward",
        "CPU",
        _kernels.deform_attention_backward,
        f"{ATTENTION} backward",
    ),
]

# Another thread may be inside one of our kernels, waiting for the GIL, at the moment that the last
# block closes, and the dispatcher would free the kernel under it. So the latest ones are kept.
_recent_kernels: deque[object] = deque(maxlen=4096)

# A compiled function may open a block, or call SciPy.
hide_with(uncompiled)


def serve(module: ModuleType, undo: Undo) -> None:
    if MISSING:
        _tally.record("torch", f"not served at all, since this version lacks {MISSING}")
    override("aten", ATEN, undo)
    override("cann_ops", _OURS, undo)


def override(namespace: str, overrides: list[Override], undo: Undo) -> None:
    if MISSING:
        return
    library = Library(namespace, "IMPL")
    undo.append(library._destroy)
    with _quiet_at_first():
        for operator, key, offer, name in overrides:
            operator = f"{namespace}::{operator}"
            kernel = _kernel(
                _tally.reported(name, offer) if name else offer, get_kernel(operator, key)
            )
            library.impl(operator, kernel, key, with_keyset=True, allow_override=True)
            _recent_kernels.append(get_kernel(operator, key))


def _kernel(offer: Callable[..., Any], former: Any) -> Callable[..., Any]:
    call_former = former.call_boxed

    def kernel(keyset: torch.DispatchKeySet, *args: Any) -> Any:
        result = offer(*args)
        return call_former(keyset, *args) if type(result) is str else result

    return uncompiled(kernel)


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
