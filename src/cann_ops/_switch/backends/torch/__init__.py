"""Serve PyTorch, by putting our handlers into its dispatcher.

Only the CPU kernels change. Autograd, autocast, vmap, tracing and TorchScript all sit above them,
so they behave as before, however the model obtained the function that it calls.
"""

import warnings
from collections import deque
from collections.abc import Callable
from contextlib import ExitStack
from functools import partial
from types import ModuleType
from typing import Any, NamedTuple

from torch.library import Library, get_kernel

from cann_ops._switch import dynamo, report
from cann_ops._switch.state import Undo

# Import submodules only. The package itself is half imported if it is what imported PyTorch.
from cann_ops.torch import _deform_attention as attention
from cann_ops.torch._library import intercept
from cann_ops.torch._private import MISSING, skip_dynamo

from . import affine_grid, grid_sample, interpolate, unfold


class Override(NamedTuple):
    operator: str
    handler: Callable[..., Any]
    label: str  # The name in the report.
    key: str = "CPU"


_SAMPLE, _GRID = "torch.grid_sample", "torch.affine_grid"
ATEN = [
    Override("im2col", unfold.unfold, "torch.unfold"),
    Override("col2im", unfold.fold, "torch.fold"),
    Override("grid_sampler_2d", partial(grid_sample.forward, 4), _SAMPLE),
    Override("grid_sampler_3d", partial(grid_sample.forward, 5), _SAMPLE),
    Override("grid_sampler_2d_backward", partial(grid_sample.backward, 4), f"{_SAMPLE} backward"),
    Override("grid_sampler_3d_backward", partial(grid_sample.backward, 5), f"{_SAMPLE} backward"),
    Override("affine_grid_generator", affine_grid.forward, _GRID),
    Override(
        "affine_grid_generator_backward", affine_grid.backward, f"{_GRID} backward", "AutogradCPU"
    ),
    *[Override(*each, "torch.interpolate") for each in interpolate.HANDLERS.items()],
]
ATTENTION = "transformers.deformable_attention"
# Attention is counted at our own kernels, since compiled code calls them without the handler.
_OURS = [
    Override("deform_attention", attention.kernel, ATTENTION),
    Override("deform_attention_backward", attention.backward_kernel, f"{ATTENTION} backward"),
]

# When the last block closes, another thread may be inside one of our kernels, waiting for the GIL.
# The dispatcher would free that kernel, so we keep references to the most recent ones.
_recent_kernels: deque[object] = deque(maxlen=4096)

dynamo.set_skip_hook(skip_dynamo)  # A compiled function may open a block, or call SciPy.


def serve(module: ModuleType, undo: Undo) -> None:
    if MISSING:
        report.record("torch", f"not served at all, since this version lacks {MISSING}")
    override("aten", ATEN, undo)
    override("cann_ops", _OURS, undo)


def override(namespace: str, overrides: list[Override], undo: Undo) -> None:
    if MISSING:
        return
    library = Library(namespace, "IMPL")
    undo.append(library._destroy)
    with ExitStack() as stack:
        # PyTorch warns of the first override in a process. Later blocks leave the filters alone,
        # since any change to them makes Python repeat every other warning.
        if not _recent_kernels:
            stack.enter_context(warnings.catch_warnings())
            warnings.filterwarnings("ignore", "(?s).*Overriding a previously registered kernel")
        for name, handler, label, key in overrides:
            operator = f"{namespace}::{name}"
            intercept(library, operator, key, report.counted(label, handler))
            _recent_kernels.append(get_kernel(operator, key))
