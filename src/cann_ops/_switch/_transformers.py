"""Serve the deformable attention of transformers.

Each model has a copy of its own, in one of three forms. A copy is served if it has a known
signature and passes a trial against our kernel.
"""

import inspect
import operator
from collections.abc import Callable
from functools import partial
from types import CodeType, FunctionType, ModuleType
from typing import Any

import torch
from torch import Tensor

from ..torch import _kernels, _onnx, deform_attention
from ..torch._attention import check
from ..torch._dispatch import served, transformed
from ..torch._memory import all_below
from ..torch._private import MISSING, is_exporting, is_observed, saves_through_hooks
from ..torch._threads import pytorch_threads
from . import _prologue, _tally
from . import _torch_calls as calls
from ._attention_gradients import TwiceDifferentiable
from ._libraries import Undo, is_on_for_good
from ._torch import ATTENTION
from .startup.cann_ops_imports import attempt

_CHANGED = "this version of transformers computes something else"
_FAR = 1e4  # widths of a level


def _attend(value: Any, shapes: Any, locations: Any, weights: Any, points: Any = None) -> Any:
    """The offer behind the three forms. torch.compile traces it."""
    if not (type(value) is type(locations) is type(weights) is Tensor):
        return _pass_on("a subclass of Tensor")
    if not served(value, locations, weights):
        return _pass_on("another device or type")
    if is_exporting() or _onnx.is_tracing():
        return _pass_on("being exported or traced")  # The result must run without us.
    if transformed(value, locations, weights):
        return _pass_on("torch.func or forward mode")
    if torch.is_autocast_enabled("cpu") and value.dtype is not torch.float64:
        # Autocast samples in float32, and the products follow.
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
    if weights.numel() * value.shape[3] < calls.SMALL_ATTENTION:
        return _pass_on("small call")
    if is_observed():
        return _pass_on(calls.OBSERVED)
    tensors = value, locations, weights
    records = torch.is_grad_enabled() and any(tensor.requires_grad for tensor in tensors)
    if records and any(tensor.is_inference() for tensor in tensors):
        return _pass_on("inference tensors, which autograd cannot save")
    if saves_through_hooks() and not is_on_for_good():
        return _pass_on("checkpointed, and its second run might fall outside the block")
    sizes = attempt(_checked_sizes, value, shapes, locations, weights, points)
    if not isinstance(sizes, Tensor):
        return _pass_on("unusual shapes")
    has_gradients = records and (locations.requires_grad or weights.requires_grad)
    with pytorch_threads():
        is_tame = all_below(_FAR, locations) and all_below(
            calls.HUGE, weights, value if has_gradients else None
        )
    if not is_tame:
        return _pass_on(calls.NOT_TAME)
    # Their code saves a grid made from the locations, so the caller is free to change those.
    saved = locations.clone() if records else locations
    return TwiceDifferentiable.apply(value, saved, weights, sizes, points)


def _checked_sizes(value: Any, shapes: Any, locations: Any, weights: Any, points: Any) -> Any:
    sizes = torch.tensor([[*map(operator.index, size)] for size in shapes], device="cpu")
    check(value, locations, weights, sizes, points)
    has_memory = all(tensor.data_ptr() for tensor in (value, locations, weights))
    return sizes if has_memory and all(map(all, sizes.tolist())) else None


def _pass_on(reason: str) -> str:
    if not torch.compiler.is_compiling():
        _tally.record(ATTENTION, reason)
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
    if not isinstance(points, (list, tuple)):  # PyTorch 2.9 cannot compile a union
        return _pass_on("unusual shapes")
    return _attend(value, shapes, locations, weights, points)


# By the names of the parameters.
_OFFERS: dict[tuple[str, ...], Callable[..., Any]] = {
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


def serve(module: ModuleType, undo: Undo) -> None:
    names = vars(module)
    for function in (
        getattr(names.get("MultiScaleDeformableAttention"), "forward", None),
        names.get("multi_scale_deformable_attention"),
        names.get("multi_scale_deformable_attention_v2"),
    ):
        if function is not None and not MISSING:
            _serve_copy(inspect.unwrap(function), undo)


def _serve_copy(function: object, undo: Undo) -> None:
    if not isinstance(function, FunctionType) or _prologue.has_one(function):
        return
    offer = _OFFERS.get(_prologue.parameters(function))
    if offer is None:
        offer = partial(_refuse, "unknown signature")
    elif not _passes_trial(function):
        offer = partial(_refuse, _CHANGED)
    if not _prologue.prepend(function, offer, undo):
        _tally.record(ATTENTION, _prologue.NO_SOURCE)


def _refuse(reason: str, *args: object) -> str:
    return _pass_on(reason)


def _passes_trial(function: FunctionType) -> bool:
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
    if "num_points_list" in _prologue.parameters(function):
        locations, weights, points = locations.flatten(3, 4), weights.flatten(3, 4), [2, 4]
    arguments = {
        "self": None,  # A copy that has come to depend on its module fails.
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
    with _tally.paused():
        theirs = _prologue.for_trial(function)(
            **{name: arguments[name] for name in _prologue.parameters(function)}
        )
    ours = _kernels.deform_attention(value, locations, weights, sizes, points)
    same = (theirs.shape, theirs.stride()) == (ours.shape, ours.stride())
    return same and torch.allclose(theirs, ours, 0, 1e-10)
