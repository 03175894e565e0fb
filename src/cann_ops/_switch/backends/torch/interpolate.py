"""The handlers of the ATen operators behind interpolate. Their gradients stay PyTorch's."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from math import prod
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from cann_ops._core import Array, Shape, Table, is_below
from cann_ops._core.plan import Method, by_tables
from cann_ops._core.plan.exact import ByteWeights
from cann_ops._switch.backends import tables
from cann_ops._switch.probes import probed
from cann_ops.ops.resample._resize import resize
from cann_ops.torch._memory import FLOAT_TYPES, as_array, as_result
from cann_ops.torch._threads import pytorch_threads

from .common import EXTREME, HUGE, INVALID, noise

SMALL_SAVING = 75_000  # nanoseconds, by the table below
# By filter: the nanoseconds that one core saves on a result (with one, two or three spatial axes),
# and on each element of the input. A blend scans all of those, and nearest reads a few a result.
_SAVINGS = {
    "nearest": ((0.15, 0.3, 0.65), -0.08),
    "linear": ((0.3, 1.15, 5.7), -0.22),
    "cubic": ((0, 8.5, 0), -0.3),
    "area": ((0, 5.5, 6.5), 0.4),
    "BILINEAR": ((0, 1.7, 0), 0.7),
    "BICUBIC": ((0, 2.2, 0), 1.5),
    "LANCZOS": ((0, 2.2, 0), 1.5),
}
_SAVINGS["nearest-exact"] = _SAVINGS["nearest"]
_MANY_CHANNELS = 12  # From this many, PyTorch's kernels for channels last are as fast as ours.
_WHOLE_IMAGE = 1024  # pixels up to which the separable kernel takes an image as one row
_MAX_TAPS = 64
_MAX_ENTRIES = 1 << 16  # of a table
_BYTES_AT_ONCE = 1 << 22  # between the two passes, unless one item has more
_BLEND, _PICK = Method("linear", "border"), Method("nearest", "border")
_LAYOUTS = {4: torch.channels_last, 5: torch.channels_last_3d}


class Operator(NamedTuple):
    name: str
    dims: int
    filter: str  # A window that is widened has Pillow's name.


@lru_cache(maxsize=256)
def _reason(
    operator: Operator, shape: Shape, strides: Shape, size: Shape, dtype: torch.dtype, least: float
) -> str:
    """Why a call with this geometry is passed on, or an empty string."""
    _, dims, filter = operator
    if len(shape) != dims + 2 or len(size) != dims:
        return "an input without a batch axis" if filter == "area" else INVALID
    elements, results = prod(shape), shape[0] * shape[1] * prod(size)
    is_bytes = dtype is torch.uint8
    (per_result, per_element), picks = _SAVINGS[filter], filter.startswith("nearest")
    channels = shape[1] if dims > 1 and strides[1] == 1 else 1
    if is_bytes and not picks:  # PyTorch has one thread for these.
        saving = 0.5 * results + 0.17 * elements
        if channels in (3, 4) and strides[-2:] == (channels * shape[-1], channels):
            saving = 0.06 * (results + elements) * (elements < 9 * results)
    elif channels >= _MANY_CHANNELS and (
        picks or filter == "linear" or (filter, dims) == ("area", 2)
    ):
        saving = 0
    else:
        saving = results * (per_result[dims - 1] + (channels > 1) + is_bytes)
        saving += (min(elements, 8 * results) if picks else elements) * per_element
        if max(prod(shape[2:]), prod(size)) > _WHOLE_IMAGE and size[-1] and channels == 1:
            saving -= 60 * results / size[-1]  # for each row
        saving = saving / torch.get_num_threads() - 15 * sum(size)
    if least and (saving < least or size == shape[2:]):
        return "a small call, or a layout at which PyTorch is as fast"
    if not elements or min(size) < 1 or not (is_bytes or dtype in FLOAT_TYPES):
        return INVALID
    if (is_bytes or filter.isupper()) and 1 in (*shape[2:], *size):
        return "a side of one pixel, on which PyTorch has faults"
    if (filter, dims, dtype.itemsize) == ("area", 3, 2):
        return "a mean that PyTorch sums in 16 bits"
    return ""


def _handler(operator: Operator, input: Tensor, size: Sequence[int], *settings: Any) -> Any:
    geometry = input.shape, input.stride(), tuple(size), input.dtype
    if reason := _reason(operator, *geometry, SMALL_SAVING):
        return reason
    fused = probed(_probe, operator, input.dtype)
    return fused if isinstance(fused, str) else _resized(operator, fused, input, size, *settings)


def _prefers_channels_last(tensor: Tensor) -> bool:
    """Whether its strides rise from the channels through the last axis to the batch."""
    if tensor.dim() == 3:
        return False
    shape, strides = tensor.shape, tensor.stride()
    least = strides[1]
    for axis in 1, *range(len(shape) - 1, 1, -1):
        if not 0 < least <= strides[axis]:
            return False
        least = strides[axis] * shape[axis]
    return strides[1] != least <= strides[0]


def _resized(
    operator: Operator, fused: bool, input: Tensor, size: Sequence[int], *settings: Any
) -> Any:
    filter, old = operator.filter, input.shape[2:]
    picks = filter.startswith("nearest")
    aligns, *factors = (False, *settings) if picks or filter == "area" else settings
    factors += [None] * (len(size) - len(factors))
    is_bytes = input.dtype is torch.uint8 and not picks
    found: list[Table | None] = []
    for length, count, factor in zip(old, size, factors, strict=True):
        if factor is not None and not 1e-6 < factor < 1e6:
            return INVALID
        if length == count and factor not in (None, 1):
            return "a factor that keeps a length, which PyTorch's kernels treat differently"
        scale = length / count if factor is None else 1 / factor
        scale = (length - 1) / (count - 1) if aligns and count > 1 else scale * (not aligns)
        taps = 2 * tables.SUPPORTS[filter] * max(scale, 1) + 1 if filter.isupper() else 4
        if count * taps > _MAX_ENTRIES or (taps > _MAX_TAPS and not is_bytes):
            return "a very long axis, or a very wide filter"
        single = input.dtype is not torch.float64 and not is_bytes
        if length == count or filter == "area":
            found.append(None)
        elif picks:
            found.append(_nearest(filter, input, size, length, count, scale, fused))
        elif filter.isupper():
            found.append(tables.windowed(filter, length, count, 0, scale, single))
        else:
            taps = 2 if filter == "linear" else 4
            found.append(tables.interpolating(taps, length, count, scale, aligns, single, fused))
    if aligns and filter == "LANCZOS":
        return INVALID
    x = as_array(input, or_bytes=True)
    with pytorch_threads():
        write: Callable[[Array], object]
        if is_bytes:
            passes = [(a, ByteWeights(*t, x.shape[a], 0)) for a, t in enumerate(found, 2) if t]
            if not passes or min(weights.clearance for _, weights in passes) < 1e-11:
                return "no change, or a weight whose rounding is a tie"
            write = partial(_in_integers, passes, x)
        elif not (picks or is_below(x, min(HUGE, torch.finfo(input.dtype).max / 8))):
            return EXTREME
        elif filter == "area":
            write = lambda out: resize(x, size, "area", channels_last=False, out=out)  # noqa: E731
        else:
            write = partial(by_tables(_PICK if picks else _BLEND, 2, old, found).run, x, None)
        last = (filter, len(size)) != ("area", 3) and _prefers_channels_last(input)
        result = torch.empty(
            (*input.shape[:2], *size),
            dtype=input.dtype,
            device="cpu",
            memory_format=_LAYOUTS[input.dim()] if last else torch.contiguous_format,
        )
        write(as_result(result))
    return result


def _nearest(
    filter: str, input: Tensor, size: Sequence[int], length: int, count: int, scale: float,
    fused: bool,
) -> Table:  # fmt: skip
    """PyTorch has a second kernel, for pixels of many channels and for small images."""
    by_pixels = len(size) > 1 and (
        (input.shape[1] > 3 and input.is_contiguous(memory_format=_LAYOUTS[input.dim()]))
        or (len(size) == 2 and sum(size) <= 128)
    )
    rule = "edge" if filter == "nearest" else "centre" if by_pixels else "position"
    scale = 0.5 if by_pixels and rule == "edge" and count == 2 * length else scale
    single = by_pixels or input.dtype is not torch.float64
    return tables.nearest(length, count, scale, rule, single, fused)


def _in_integers(passes: list[tuple[int, ByteWeights]], x: Array, out: Array) -> None:
    """PyTorch resizes the columns first, and rounds to bytes in between."""
    (axis, last), *others = passes
    if not others:
        return last.run(x, out, axis)
    shape = (*x.shape[1:3], out.shape[3])
    together = max(_BYTES_AT_ONCE // prod(shape), 1)
    for start in range(0, len(x), together):
        some = slice(start, start + together)
        between = np.empty_like(out[some], shape=(len(out[some]), *shape))
        others[0][1].run(x[some], between, 3)
        last.run(between, out[some], axis)


def _probe(operator: Operator, dtype: torch.dtype) -> bool | None:
    """Whether PyTorch fuses the arithmetic of its positions, or None if neither way matches."""
    dims, picks = operator.dims, operator.filter.startswith("nearest")
    # Both kernels of nearest, on each side of their thresholds, with sizes that have ties.
    calls: list[tuple[Any, ...]] = []
    for channels, old, new, factor in _PROBED:
        x = noise(torch.float64, 1, *(3, 5, old)[-dims:], channels).movedim(-1, 1)
        x = (x * 127 + 128 if dtype is torch.uint8 else x).to(dtype)
        settings: list[Any] = [*[None] * (dims - 1), factor] if operator.filter != "area" else []
        if not picks and settings:
            settings.insert(0, channels == 2 and operator.filter != "LANCZOS")
        calls.append((x, (4, 7, new)[-dims:], *settings))
    theirs = [getattr(torch.ops.aten, operator.name)(*call) for call in calls]
    error = (
        0 if picks or dtype is torch.uint8 else np.clip(32 * torch.finfo(dtype).eps, 1e-12, 0.06)
    )
    for fused in True, False:
        ours = [_resized(operator, fused, *call) for call in calls]
        if all(
            a.stride() == b.stride() and (a.double() - b.double()).abs().max() <= error
            for a, b in zip(ours, theirs, strict=True)
        ):
            return fused
    return None


# Channels, which are last in memory; the last axis's old and new length; and its factor.
_PROBED = [
    (1, 60, 121, None), (1, 59, 120, 2.05), (1, 30, 60, 2.03), (1, 61, 122, 2.01),
    (3, 166, 498, None), (3, 70, 140, 2.01), (4, 70, 140, 2.01), (4, 244, 206, None),
    (2, 301, 177, None), (1, 244, 206, None), (1, 52, 121, None), (1, 2, 141, None),
]  # fmt: skip
_OPERATORS = [
    *[Operator(f"upsample_nearest{n}d", n, "nearest") for n in (1, 2, 3)],
    *[Operator(f"_upsample_nearest_exact{n}d", n, "nearest-exact") for n in (1, 2, 3)],
    *[Operator(f"_adaptive_avg_pool{n}d", n, "area") for n in (2, 3)],
    Operator("upsample_linear1d", 1, "linear"),
    Operator("upsample_bilinear2d", 2, "linear"),
    Operator("upsample_trilinear3d", 3, "linear"),
    Operator("upsample_bicubic2d", 2, "cubic"),
    *[Operator(f"_upsample_{w.lower()}2d_aa", 2, w) for w in ("BILINEAR", "BICUBIC", "LANCZOS")],
]
HANDLERS = {o.name: partial(_handler, o) for o in _OPERATORS if hasattr(torch.ops.aten, o.name)}
