"""Resampling at positions in pixels: the way from checked arguments to the fastest kernel."""

import numpy as np

from .._core import Array, copy_into
from .._inputs import sampling
from .._inputs.arguments import DType
from .._inputs.fills import holds
from . import _aligned, _sampler, _shortcuts
from ._memory import deliver, native, readable, stand_in
from ._methods import FLOAT64, prefiltered, tails_of
from ._methods import Method as Method
from ._methods import computed_in as computed_in
from ._methods import planes as planes
from ._repacking import MANY_CHANNELS

# Up to this size, an index plus a displacement is good to 1e-4 pixel in float32.
_FLOAT32_SUMS = 2048
_BOTH_SIGNS_HOLD = 2**63 - 1


def resample(
    x: Array,
    out: Array,
    dims: int,
    method: Method,
    matrices: Array | None = None,
    field: Array | None = None,
    displaces: bool = False,
    fill: Array | None = None,
) -> None:
    """Fill out, [*channels, *points], from x, [*channels, *spatial] with two or three spatial axes.

    Both are real or both complex, of any strides; out is native, and may overlap the others.
    The field is [dims, *points]: coordinates, unless it displaces. The matrices are dense float64
    [n, dims, dims + 1], with another row for a divisor; n is 1, or the first channel axis's length.
    The fill broadcasts over the channels. Unless it is blended, out's type must hold it.
    """
    if not out.size:
        return
    leading, method = x.ndim - dims, method.with_fill(fill)
    if fill is not None and fill.ndim and method.is_cubic and method.edge == "zeros":
        finite = np.isfinite(fill)
        if not finite.all():  # The two kinds of channel have different edge rules.
            others, place = np.empty_like(out), (dims, method, matrices, field, displaces)
            resample(x, others, *place, np.where(finite, fill.dtype.type(np.nan), fill))
            resample(x, out, *place, np.where(finite, fill, fill.dtype.type(0)))
            np.copyto(out, others, where=~finite[..., *[None] * (out.ndim - leading)])
            return
    many_axes = out.ndim - leading > 3
    written = target = stand_in(out, x, field, usable=not many_axes or out.flags.c_contiguous)
    x = native(x)
    if field is not None:
        field = readable(field)
        if many_axes:
            field, target = field.reshape(dims, -1), target.reshape(*x.shape[:leading], -1)
    if x.dtype.kind == "c":
        x, target = planes(x, leading), planes(target, leading)
        fill = None if fill is None else np.stack([fill.real, fill.imag], -1)
    changes_sign = _picks_across_signs(x.dtype, target.dtype, method, fill)
    if changes_sign:
        target, fill = target.view(x.dtype), None if fill is None else fill.astype(x.dtype)
    is_plain = field is None and not method.as_scipy  # The shortcuts round positions their own way.
    if is_plain and matrices is not None and matrices.shape[:2] == (1, dims):
        _resample_affine(x, target, method, matrices, fill)
    else:
        _resample_anywhere(x, target, dims, method, matrices, field, displaces, fill)
    if changes_sign:
        target.clip(0, _BOTH_SIGNS_HOLD, target)
    deliver(out, written)


def _picks_across_signs(given: DType, wanted: DType, method: Method, fill: Array | None) -> bool:
    """Whether int64 is picked into uint64 or the reverse, which float64 would round."""
    return (
        given.itemsize == wanted.itemsize == 8
        and given.kind + wanted.kind in ("iu", "ui")
        and method.picks
        and (fill is None or all(0 <= value <= _BOTH_SIGNS_HOLD for value in fill.flat))
    )


def _resample_affine(
    x: Array, out: Array, method: Method, matrices: Array, fill: Array | None
) -> None:
    """Take whatever shortcut one matrix allows."""
    dims = matrices.shape[1]
    rows, points = matrices[0].tolist(), out.shape[-dims:]
    if method.filter == "nearest" and method.edge == "zeros":
        rows = [_shortcuts.on_nearest_pixels(row) for row in rows]
    whole = [_shortcuts.whole_row(row, points) if method.interpolates else None for row in rows]
    if all(whole):
        # Copying gives the same result, and keeps every bit.
        if _shortcuts.copy_aligned(x, out, whole, method.edge, fill):  # type: ignore[arg-type]
            return
        method = Method("nearest", "hard" if method.edge == "interior" else method.edge)
        matrices = np.array([whole], np.float64)
        rows = matrices[0].tolist()
        if fill is not None and not all(holds(out.dtype, value) for value in fill.flat):
            fill = _shortcuts.rounded(fill, out.dtype)
    if _aligned.resample_by_axes(x, out, rows, method, fill):
        return
    if (
        dims == 3
        and any(whole)
        and not all(whole)
        and (flat := _shortcuts.without_still_axis(x, out, rows, whole))
    ):
        _resample_affine(*flat[:2], method, flat[2], None if fill is None else fill[..., None])
        return
    _resample_anywhere(x, out, dims, method, matrices, None, False, fill)


def _prefiltered(
    x: Array, dims: int, method: Method, dtype: DType, fill: Array | None
) -> tuple[Array, tuple[Array, ...]]:
    """A spline's coefficients, and their tails for each axis."""
    strides = [abs(stride) for stride, length in zip(x.strides, x.shape, strict=True) if length > 1]
    pixel = min(strides[-sum(length > 1 for length in x.shape[-dims:]) :], default=0)
    # A few channels are sampled faster as planes.
    dense = min(strides, default=0) < pixel < MANY_CHANNELS * x.itemsize
    fill = None if fill is None else fill.reshape(fill.shape + (1,) * dims)
    tails = [tails_of(method, length, dtype) for length in x.shape[-dims:]]
    coefficients = prefiltered(x, range(-dims, 0), method, dtype, fill, dense)
    return coefficients, tuple(each for each in tails if each is not None)


def _needs_doubles(
    x: Array, dims: int, method: Method, matrices: Array | None, field: Array | None, adds: bool
) -> bool:
    """Rounding a position, or folding it from afar, would show any bit lost in float32."""
    longest = max(x.shape[-dims:])
    return (
        field is None
        or matrices is not None
        or method.filter != "linear"
        or method.ties is not None
        or method.edge not in ("zeros", "border")
        or sampling.needs_doubles(field.dtype, longest)
        or (adds and max(longest, *field.shape) > _FLOAT32_SUMS)
    )


def _resample_anywhere(
    x: Array,
    out: Array,
    dims: int,
    method: Method,
    matrices: Array | None,
    field: Array | None,
    displaces: bool,
    fill: Array | None,
) -> None:
    picks = method.picks
    if picks:
        widens = not _can_pick(x, out, method, fill)
    else:
        widens = method.as_scipy or out.dtype == FLOAT64
    real = FLOAT64 if widens else computed_in(x.dtype)
    tails: tuple[Array, ...] = ()
    if method.is_spline and method.prefilters:
        x, tails = _prefiltered(x, dims, method, real, fill)
    elif widens and method.ties:  # The fill of a vote has the input's type.
        given, x = x, np.empty_like(x, real)
        copy_into(x, given)
    if fill is not None:
        as_is = method.ties is not None or (picks and x.dtype == out.dtype)
        fill = fill.astype(x.dtype if as_is else real, copy=False)

    is_wide = method.filter not in ("nearest", "linear")
    if is_wide and x.strides[-dims] == x.itemsize != x.strides[-1]:
        # Wide filters load several taps of the last axis at once, so that should be consecutive.
        x = x.swapaxes(-dims, -1)
        if field is not None and not displaces:
            field = field[::-1]
        elif field is not None and matrices is None:
            field, out = field[::-1].swapaxes(1, -1), out.swapaxes(-dims, -1)
        elif matrices is not None:
            rows = [*range(dims)][::-1]
            matrices = matrices.take(rows + [dims] * (matrices.shape[1] - dims), 1)
        tails = tails[::-1]
    doubles = _needs_doubles(x, dims, method, matrices, field, displaces)
    rules = method.rules(doubles, real == FLOAT64, tails)
    _sampler.sample(x, out, dims, rules, matrices, field, displaces, fill)


def _can_pick(x: Array, out: Array, method: Method, fill: Array | None) -> bool:
    """Whether the fill survives the types that it passes through, when the result has another."""
    if fill is None or x.dtype == out.dtype:
        return True
    between = x.dtype if method.ties else computed_in(x.dtype)
    with np.errstate(all="ignore"):
        passed = fill.astype(between).astype(np.float64)
    return np.array_equal(passed, fill.astype(np.float64), equal_nan=True)
