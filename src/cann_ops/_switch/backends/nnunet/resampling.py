"""The handlers of resize_segmentation and resample_data_or_seg."""

from collections.abc import Callable
from contextvars import copy_context
from math import prod
from types import FunctionType
from typing import Any

import numpy as np

from cann_ops._core import Array, Shape, is_below
from cann_ops._switch import patch
from cann_ops._switch.dynamo import never_compile
from cann_ops._switch.state import needs_scipys_bits

from . import zooming
from .versions import labels_differ, zoom_differs

SMALL_RESULTS = 4096
NEEDS_BITS = "integers that hang on SciPy's last bits"
UNUSUAL = "a bad or unusual argument"
_LONGEST_AXIS = 1 << 14
_LARGEST_HALF = 8192  # A spline of larger values may overflow float16, with a warning.


def _shape_of(x: Any, shape: Any, ranks: tuple[int, ...], leading: int) -> Shape | str:
    """Check an array and its new shape, and return that, or the reason to pass the call on."""
    if type(x) not in (np.ndarray, np.memmap) or not isinstance(shape, list | tuple | np.ndarray):
        return UNUSUAL
    lengths = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not (
        x.ndim in ranks
        and isinstance(lengths, list | tuple)
        and len(lengths) == x.ndim - leading
        and all(isinstance(n, int | np.integer) and 0 < n <= _LONGEST_AXIS for n in lengths)
    ):
        return UNUSUAL
    if prod(x.shape[:leading]) * prod(map(int, lengths)) < SMALL_RESULTS:
        return "small call"
    if not (x.size and max(x.shape) <= _LONGEST_AXIS and x.dtype.char in "bBhHiIlLqQefd"):
        return UNUSUAL
    return tuple(map(int, lengths)) if x.dtype.isnative else UNUSUAL


def is_order(order: Any, highest: int) -> bool:
    return isinstance(order, int | np.integer) and 0 <= int(order) <= highest


def has_extremes(x: Array, limit: float = 1e15) -> bool:
    limit = min(limit, _LARGEST_HALF) if x.dtype == np.float16 else limit
    return (x.dtype.kind == "f" or x.dtype.itemsize == 8) and not is_below(np.asarray(x), limit)


@never_compile
def labels_handler(function: FunctionType, labels: Any, shape: Any, order: Any, ties: Any) -> Any:
    shape = _shape_of(labels, shape, (2, 3), 0)
    if isinstance(shape, str):
        return shape
    if not (is_order(order, 5) and type(ties) is str and ties in ("nearest", "lowest", "highest")):
        return UNUSUAL
    if has_extremes(labels):
        return "NaN, infinity or a huge value"
    if reason := labels_differ(function):
        return reason
    out = np.empty(shape, labels.dtype)
    return out if _resize_labels(np.asarray(labels), out, order, None, ties) else NEEDS_BITS


def _resize_labels(labels: Array, out: Array, order: int, z: int | None, ties: str) -> bool:
    if order > 1:
        return zooming.spline_vote(labels, out, order, z)
    if order:
        zooming.vote(labels, out, z, ties)
    else:
        zooming.resize(labels, out, 0, z, 0)
    return True


def geometry_of(data: Any, shape: Any, axis: Any, separates: Any) -> tuple[Shape, int | None] | str:
    """The new shape and the separate axis of resample_data_or_seg, or a reason to pass it on."""
    if type(separates) not in (bool, np.bool_) or (separates and not is_order(axis, 2)):
        return UNUSUAL
    shape = _shape_of(data, shape, (4,), 1)
    return shape if isinstance(shape, str) else (shape, int(axis) if separates else None)


@never_compile
def data_handler(
    function: FunctionType, data: Any, shape: Any, is_seg: Any, axis: Any, order: Any,
    separates: Any, z_order: Any, dtype: Any,
) -> Any:  # fmt: skip
    geometry = geometry_of(data, shape, axis, separates)
    if isinstance(geometry, str):
        return geometry
    shape, z = geometry
    if shape == data.shape[1:]:
        return "no change of shape"
    z_order = 0 if z is None else z_order
    if type(is_seg) is not bool or not (is_order(order, 5) and is_order(z_order, 5)):
        return UNUSUAL
    if z_order if is_seg else data.dtype.kind != "f":
        return NEEDS_BITS
    if dtype is not None:
        return "another type for the result"
    if has_extremes(data):
        return "NaN, infinity or a huge value"
    namespace = function.__globals__
    if reason := zoom_differs(namespace.get("resize")) or (
        is_seg and labels_differ(namespace.get("resize_segmentation"))
    ):
        return reason
    out = np.empty((len(data), *shape), data.dtype)
    for x, target in zip(np.asarray(data), out, strict=True):
        if not is_seg:
            zooming.resize(x, target, order, z, z_order)
        elif not _resize_labels(x, target, order, z, "nearest"):
            return NEEDS_BITS
    return out


@never_compile
def or_exactly(function: FunctionType, handler: Callable[..., Any], *args: Any) -> Any:
    """Where our rounding might change a label, pass on the calls of SciPy within this one too."""
    result = handler(*args)
    if result is not NEEDS_BITS:
        return result
    context = copy_context()
    context.run(needs_scipys_bits.set, True)
    named = dict(zip(patch.parameters(function), args, strict=True))
    return context.run(patch.unpatched(function), **named)
