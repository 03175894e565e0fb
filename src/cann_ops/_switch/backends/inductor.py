"""Serve torch.compile, by keeping Inductor from decomposing the operators that we run faster.

Left in the graph, they reach the dispatcher, so compiled code runs our kernels while a block is
open and PyTorch's afterwards. This uses private APIs. Without them, Inductor's own loops run.
"""

from collections.abc import Callable
from functools import cache, partial
from math import prod
from types import ModuleType
from typing import Any
from weakref import WeakSet

import torch
from torch import Tensor
from torch.fx.experimental.symbolic_shapes import statically_known_true

from cann_ops._switch.state import Undo
from cann_ops.torch._memory import FLOAT_TYPES
from cann_ops.torch._private import MISSING

from .torch import unfold
from .torch.grid_sample import NEAREST

aten = torch.ops.aten
_SMALL_IMAGES = 3 * 128 * 128  # points times channels

# Whether a call, whose sizes may be symbolic, is small enough for Inductor's loops to be faster.
# Nearest sampling also stays with them, since they round ties differently from the eager kernel.
_IS_SMALL: dict[Any, Callable[..., Any]] = {
    aten.grid_sampler_2d.default: lambda input, grid, mode=0, *_: (
        mode == NEAREST or grid.numel() * input.shape[1] < 2 * _SMALL_IMAGES
    ),
    aten.im2col.default: lambda input, kernel_size, *_: (
        input.numel() * prod(kernel_size) < unfold.SMALL_WINDOWS
    ),
    aten.col2im.default: lambda input, *_: input.numel() < unfold.SMALL_WINDOWS,
}
_NAMES = "grid_sampler_2d", "im2col", "col2im"
_seen: WeakSet[ModuleType] = WeakSet()  # Compiled graphs that have already been checked.


def serve(module: ModuleType, undo: Undo) -> None:
    if MISSING:
        return
    _replace_decompositions(undo)
    _drop_earlier_graphs(undo)


def _replace_decompositions(undo: Undo) -> None:
    from torch._inductor.codegen.common import custom_backend_passes
    from torch._inductor.decomposition import decompositions, fast_random_decomps

    marker = _register_fallbacks()
    # The disk caches are keyed by the graph before decomposition, and by these passes, so a dummy
    # pass gives our code its own entries. The public cache_key_tag applies to one thread only.
    undo.append(partial(custom_backend_passes.pop, "cann_ops", None))
    custom_backend_passes["cann_ops"] = marker
    undo.append(fast_random_decomps.cache_clear)
    for operator, is_small in _IS_SMALL.items():
        theirs = decompositions[operator]
        undo.append(partial(decompositions.__setitem__, operator, theirs))
        decompositions[operator] = partial(_decompose, theirs, is_small)
    fast_random_decomps.cache_clear()


@cache
def _register_fallbacks() -> Any:
    """Register Inductor fallbacks that call the operators, and return the dummy pass.

    The fallbacks are never removed, since a backward graph may be compiled after the block. They
    have no effect on a graph in which the operators are decomposed.
    """
    from torch._inductor.custom_graph_pass import CustomGraphModulePass
    from torch._inductor.lowering import make_fallback

    class Marker(CustomGraphModulePass):
        def __call__(self, graph: object) -> None:
            pass

        def uuid(self) -> str:
            return f"cann_ops {_NAMES} blends {_SMALL_IMAGES} {unfold.SMALL_WINDOWS}"

    for operator in _IS_SMALL:
        make_fallback(operator, warn=False, override_decomp=True)
    return Marker()


def _decompose(
    theirs: Callable[..., Any], is_small: Callable[..., Any], input: Tensor, *args: Any
) -> Any:
    types = {arg.dtype for arg in (input, *args) if isinstance(arg, Tensor)}
    ours = input.device.type == "cpu" and len(types) == 1 and input.dtype in FLOAT_TYPES
    if ours and not statically_known_true(is_small(input, *args)):
        return NotImplemented  # This leaves the operator in the graph.
    return theirs(input, *args)


def _drop_earlier_graphs(undo: Undo) -> None:
    """Force recompilation if any compiled graph has one of these operators fused into a loop."""
    from torch._inductor.codecache import PyCodeCache

    # Inductor names a loop after the operators that went into it.
    names = [name for graph in PyCodeCache.modules if graph not in _seen for name in vars(graph)]
    undo.append(lambda: _seen.update(PyCodeCache.modules))
    if any(name.startswith("cpp_fused") and word in name for name in names for word in _NAMES):
        torch.compiler.reset()
