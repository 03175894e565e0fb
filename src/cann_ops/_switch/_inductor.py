"""Serve torch.compile: keep Inductor from rewriting the operators that we are faster on.

Inductor would decompose them into loops of its own. Left whole, they reach the dispatcher, so
compiled code runs our kernels while a block is open and PyTorch's afterwards. All of this is
private API, and without it Inductor's own loops run.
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

from ..torch._memory import FLOAT_TYPES
from ..torch._private import MISSING
from . import _torch_calls as calls
from ._libraries import Undo

aten = torch.ops.aten
_SMALL_IMAGES = 3 * 128 * 128  # points times channels

# Whether a call is so small that Inductor's loops are the faster. Its sizes may be symbols. They
# also keep nearest sampling, whose ties they round in a way of their own.
_IS_SMALL: dict[Any, Callable[..., Any]] = {
    aten.grid_sampler_2d.default: lambda input, grid, mode=0, *_: (
        mode == calls.NEAREST or grid.numel() * input.shape[1] < 2 * _SMALL_IMAGES
    ),
    aten.im2col.default: lambda input, kernel_size, *_: (
        input.numel() * prod(kernel_size) < calls.SMALL_WINDOWS
    ),
    aten.col2im.default: lambda input, *_: input.numel() < calls.SMALL_WINDOWS,
}
_NAMES = "grid_sampler_2d", "im2col", "col2im"
_seen: WeakSet[ModuleType] = WeakSet()  # Compiled graphs that need no second look.


def serve(module: ModuleType, undo: Undo) -> None:
    if MISSING:
        return
    _keep_whole(undo)
    _drop_earlier_graphs(undo)


def _keep_whole(undo: Undo) -> None:
    from torch._inductor.codegen.common import custom_backend_passes
    from torch._inductor.decomposition import decompositions, fast_random_decomps

    marker = _prepare()
    # The caches on disk are keyed by the graph before it is decomposed, and by these passes. The
    # public cache_key_tag would hold for one thread only.
    undo.append(partial(custom_backend_passes.pop, "cann_ops", None))
    custom_backend_passes["cann_ops"] = marker
    undo.append(fast_random_decomps.cache_clear)
    for operator, is_small in _IS_SMALL.items():
        theirs = decompositions[operator]
        undo.append(partial(decompositions.__setitem__, operator, theirs))
        decompositions[operator] = partial(_decompose, theirs, is_small)
    fast_random_decomps.cache_clear()


@cache
def _prepare() -> Any:
    """Teach Inductor to call the operators, and return a pass for a device that no graph has.

    The lesson stays, since a backward graph may be compiled after the block. It has no effect on a
    graph in which they are decomposed.
    """
    from torch._inductor.custom_graph_pass import CustomGraphModulePass
    from torch._inductor.lowering import make_fallback

    class Marker(CustomGraphModulePass):
        def __call__(self, graph: object) -> None:
            pass

        def uuid(self) -> str:
            return f"cann_ops {_NAMES} blends {_SMALL_IMAGES} {calls.SMALL_WINDOWS}"

    for operator in _IS_SMALL:
        make_fallback(operator, warn=False, override_decomp=True)
    return Marker()


def _decompose(
    theirs: Callable[..., Any], is_small: Callable[..., Any], input: Tensor, *args: Any
) -> Any:
    types = {arg.dtype for arg in (input, *args) if isinstance(arg, Tensor)}
    ours = input.device.type == "cpu" and len(types) == 1 and input.dtype in FLOAT_TYPES
    if ours and not statically_known_true(is_small(input, *args)):
        return NotImplemented  # Which leaves the operator in the graph.
    return theirs(input, *args)


def _drop_earlier_graphs(undo: Undo) -> None:
    """Have functions compile again if any has one of our operators fused into its loops."""
    from torch._inductor.codecache import PyCodeCache

    # Inductor names a loop after the operators that went into it.
    names = [name for graph in PyCodeCache.modules if graph not in _seen for name in vars(graph)]
    undo.append(lambda: _seen.update(PyCodeCache.modules))
    if any(name.startswith("cpp_fused") and word in name for name in names for word in _NAMES):
        torch.compiler.reset()
