"""Serve the deformable attention of transformers.

Each model has its own copy of the function, in one of three forms. A copy is served if it has a
known signature and a probe shows that it agrees with our kernel.
"""

import inspect
from collections.abc import Callable
from functools import partial
from operator import index
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from cann_ops._switch import patch, report, state
from cann_ops._switch.startup.cann_ops_imports import attempt
from cann_ops.torch import _onnx, _private
from cann_ops.torch._deform_attention import deform_attention, kernel
from cann_ops.torch._dispatch import has_func_transform, is_supported
from cann_ops.torch._memory import all_below
from cann_ops.torch._threads import pytorch_threads

from ..torch import ATTENTION
from ..torch.common import EXTREME, HUGE, SMALL, TRACED
from .gradients import TwiceDifferentiable

SMALL_ATTENTION = 80_000  # points times channels
_CHANGED = "this version of transformers computes something else"
_FAR = 1e4  # The largest location that is served, in widths of a level.


def _attend(value: Any, shapes: Any, locations: Any, weights: Any, points: Any = None) -> Any:
    """The handler that the three forms share. torch.compile traces through it."""
    if not (type(value) is type(locations) is type(weights) is Tensor):
        return _pass_on("a subclass of Tensor")
    if not is_supported(value, locations, weights):
        return _pass_on("another device or type")
    if _private.is_exporting() or _onnx.is_tracing():
        return _pass_on("being exported or traced")  # The graph must run without cann_ops.
    if has_func_transform(value, locations, weights):
        return _pass_on("torch.func or forward mode")
    if torch.is_autocast_enabled("cpu") and value.dtype is not torch.float64:
        # Autocast runs grid_sample in float32, and the products are then float32 too.
        if locations.dtype is not torch.float32 or weights.dtype is torch.float64:
            return _pass_on("mixed types")
        value = value.float()
    elif not (value.dtype is locations.dtype is weights.dtype):
        return _pass_on("mixed types")
    rank = 6 if points is None else 5
    if value.dim() != 4 or locations.dim() != rank or weights.shape != locations.shape[:-1]:
        return _pass_on("unusual shapes")
    if value.numel() == 0 or locations.numel() == 0:
        return _pass_on("unusual shapes")
    if torch.compiler.is_compiling():
        return deform_attention(value, shapes, locations, weights, points=points)
    if weights.numel() * value.shape[3] < SMALL_ATTENTION:
        return _pass_on(SMALL)
    if _private.has_dispatch_mode():
        return _pass_on(TRACED)
    tensors = value, locations, weights
    needs_grad = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if needs_grad and any(tensor.is_inference() for tensor in tensors):
        return _pass_on("inference tensors, which autograd cannot save")
    # Checkpointing repeats the forward pass, and both runs must save the same tensors.
    if _private.has_saved_tensor_hooks() and not state.permanent:
        return _pass_on("checkpointed, and its second run might fall outside the block")
    sizes = attempt(_level_sizes, value, shapes, locations, weights, points)
    if not isinstance(sizes, Tensor):
        return _pass_on("unusual shapes")
    # NaN or infinity in `value` spreads differently only in these two gradients.
    scanned = value if needs_grad and (locations.requires_grad or weights.requires_grad) else None
    with pytorch_threads():
        in_range = all_below(_FAR, locations) and all_below(HUGE, weights, scanned)
    if not in_range:
        return _pass_on(EXTREME)
    # transformers saves a grid made from the locations, so callers may change those in place.
    saved = locations.clone() if needs_grad else locations
    return TwiceDifferentiable.apply(value, saved, weights, sizes, points)


def _level_sizes(value: Any, shapes: Any, locations: Any, weights: Any, points: Any) -> Any:
    """Return each level's (h, w) in a tensor, or None unless the levels fit the other arguments."""
    sizes = [(index(height), index(width)) for height, width in shapes]
    batch, pixels, heads, _ = value.shape
    counts = [locations.shape[4]] * len(sizes) if points is None else [*map(index, points)]
    per_head = (len(sizes), locations.shape[4]) if points is None else (sum(counts),)
    fits = (
        locations.shape == (batch, locations.shape[1], heads, *per_head, 2)
        and (len(counts), sum(height * width for height, width in sizes)) == (len(sizes), pixels)
        and min(counts) >= 0
        and min(map(min, sizes)) > 0
        and all(tensor.data_ptr() for tensor in (value, locations, weights))
    )
    return torch.tensor(sizes, device="cpu") if fits else None


def _pass_on(reason: str) -> str:
    if not torch.compiler.is_compiling():
        report.record(ATTENTION, reason)
    return reason


def _as_module(
    self: Any, value: Any, _: Any, shapes: Any, starts: Any, locations: Any, weights: Any, step: Any
) -> Any:
    return _attend(value, shapes, locations, weights)


def _as_version_2(
    value: Any, shapes: Any, locations: Any, weights: Any, points: Any, method: Any
) -> Any:
    if method != "default":
        return _pass_on("its method is not bilinear")
    if not isinstance(points, (list, tuple)):  # PyTorch 2.9 cannot compile a union here.
        return _pass_on("unusual shapes")
    return _attend(value, shapes, locations, weights, points)


# The handler for each form, by its parameter names.
_HANDLERS: dict[tuple[str, ...], Callable[..., Any]] = {
    ("value", "value_spatial_shapes", "sampling_locations", "attention_weights"): _attend,
    (
        *("self", "value", "value_spatial_shapes", "value_spatial_shapes_list"),
        *("level_start_index", "sampling_locations", "attention_weights", "im2col_step"),
    ): _as_module,
    (
        *("value", "value_spatial_shapes", "sampling_locations", "attention_weights"),
        *("num_points_list", "method"),
    ): _as_version_2,
}
_passed: set[CodeType] = set()


def serve(module: ModuleType, undo: state.Undo) -> None:
    names = vars(module)
    for function in (
        getattr(names.get("MultiScaleDeformableAttention"), "forward", None),
        names.get("multi_scale_deformable_attention"),
        names.get("multi_scale_deformable_attention_v2"),
    ):
        if function is not None and not _private.MISSING:
            _serve_copy(inspect.unwrap(function), undo)


def _serve_copy(function: object, undo: state.Undo) -> None:
    if not isinstance(function, FunctionType) or patch.is_patched(function):
        return
    handler = _HANDLERS.get(patch.parameters(function))
    if handler is None:
        handler = partial(_refuse, "unknown signature")
    elif not _passes_probe(function):
        handler = partial(_refuse, _CHANGED)
    if not patch.prepend(function, handler, undo):
        report.record(ATTENTION, patch.NO_SOURCE)


def _refuse(reason: str, *args: object) -> str:
    return _pass_on(reason)


def _passes_probe(function: FunctionType) -> bool:
    if function.__code__ not in _passed and attempt(_agrees, function) is True:
        _passed.add(function.__code__)
    return function.__code__ in _passed


def _agrees(function: FunctionType) -> bool:
    """Compare with our kernel on points inside and outside two levels, with weights of any sum."""
    shapes = [(3, 5), (4, 2)]

    def numbers(*shape: int) -> Tensor:
        count = torch.Size(shape).numel()
        return torch.arange(count, dtype=torch.float64, device="cpu").square().sin().view(shape)

    value, weights = numbers(2, 23, 2, 3), numbers(2, 5, 2, 2, 3)
    locations = 0.5 + 0.7 * numbers(2, 5, 2, 2, 3, 2)
    sizes, points = torch.tensor(shapes, device="cpu"), None
    if "num_points_list" in patch.parameters(function):
        locations, weights, points = locations.flatten(3, 4), weights.flatten(3, 4), [2, 4]
    arguments = {
        "self": None,  # A version that reads its module's attributes fails the probe.
        "value": value,
        "value_spatial_shapes": shapes,
        "value_spatial_shapes_list": shapes,
        "level_start_index": torch.tensor([0, 15], device="cpu"),
        "sampling_locations": locations,
        "attention_weights": weights,
        "im2col_step": 64,
        "num_points_list": points,
        "method": "default",
    }
    with report.paused():
        theirs = patch.strict_copy(function)(
            **{name: arguments[name] for name in patch.parameters(function)}
        )
    ours = kernel(value, locations, weights, sizes, points)
    same = (theirs.shape, theirs.stride()) == (ours.shape, ours.stride())
    return same and torch.allclose(theirs, ours, 0, 1e-10)
