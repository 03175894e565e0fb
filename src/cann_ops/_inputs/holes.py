"""Missing values, handled by extra passes before and after an ordinary warp or resize.

A hole is a masked pixel, a NaN under `skipna`, or a value that a spline's prefilter would spread.

- Positive weights use normalised convolution: blend the data with 0 for each hole, blend the
  holes to find the weight that is lost, and divide by the weight that remains.
- Cubic weights can cancel, so the holes are inpainted instead. Those within RIM pixels of a valid
  one take a mean of their neighbours. Deeper ones take each result's own linear mean. A flat
  image thus stays flat at any depth, and no result depends on a distant pixel.
"""

from typing import Any, NamedTuple

import numpy as np

from .._core import FLOAT32, FLOAT64, Array, DType, kernels, threads_for
from .._core.arrays import computed_type, copy_into, is_below, is_float, native, overlap, write_back
from .._core.plan import Method, Resampler, UnfitForPrefilter, by_lines
from .._core.plan.planner import convert
from .masked import Masked, MaskNeeded, Missing, Pixels, blank_of, data_of

RIM = 2
# A result is masked if it has lost more than half its weight, with a margin for rounding.
_MAX_LOST = {FLOAT32: 0.5 + 2e-6, FLOAT64: 0.5 + 1e-9}
# Between these magnitudes a float32 prefilter neither overflows nor loses bits to subnormals.
_SMALLEST_SINGLE, _LARGEST_SINGLE = 2.0**-80, 2.0**100
_LARGEST_DOUBLE, _HEADROOM = 2.0**1000, 2.0**24


class Sums(NamedTuple):
    """Weighted sums for each result. They are additive over parts of the input. None means 0."""

    values: Array  # by positive weights, with 0 for each hole
    lost: Array | None = None  # the holes' share of those weights
    cubic: Array | None = None  # by a cubic's weights, with the rims of the holes inpainted
    deep: Array | None = None  # the cubic weights of the pixels that were too deep to inpaint


def _inexact(real: DType, like: DType) -> DType:
    return np.promote_types(real, np.complex64) if like.kind == "c" else real


def _replace(
    values: Array,
    weights: Array | None,
    out: Array,
    mask: Array | None,
    blank: Any = 0,
    skipna: bool = False,
    divides: bool = False,
) -> None:
    """Call kernels.holes.replace on arrays of any layout. Complex values ignore `skipna`."""
    if values.dtype.kind == "c":
        _replace(values.real, weights, out.real, None, blank.real, False, divides)
        _replace(values.imag, weights, out.imag, mask, blank.imag, False, divides)
        return
    order = np.argsort([-abs(stride) for stride in values.strides], stable=True)
    sources = [a if a is None else a.transpose(order).ravel() for a in (values, weights)]
    views = [a if a is None else a.transpose(order) for a in (out, mask)]
    dense = [a if a is None or a.flags.c_contiguous else np.empty(a.shape, a.dtype) for a in views]
    flat = [a if a is None else a.reshape(-1) for a in dense]
    options = float(blank), _MAX_LOST[computed_type(values.dtype)], skipna, divides
    kernels.holes.replace(*sources, *flat, *options, threads_for(values.size / 2))  # type: ignore[arg-type, call-arg]
    for view, array in zip(views, dense, strict=True):
        if view is not None and array is not None:
            write_back(view, array)


def _holes_of(x: Pixels, skipna: bool) -> Array:
    holes = x.mask if isinstance(x, Masked) else np.broadcast_to(False, x.shape)
    return holes | np.isnan(data_of(x)) if skipna else holes


def _cleared(x: Pixels, skipna: bool) -> tuple[Array, Array]:
    """Return a copy with 0 in each hole, and the mask of the holes."""
    data, mask = native(data_of(x)), x.mask if isinstance(x, Masked) else None
    cleared = np.empty_like(data)
    if data.dtype.kind == "c":
        mask, skipna = _holes_of(x, skipna), False
    holes = np.empty_like(data, bool) if skipna or mask is None else mask
    _replace(data, mask, cleared, None if holes is mask else holes, skipna=skipna)
    return cleared, holes


def _fill_rims(op: Resampler, x: Array, holes: Array) -> Array:
    """Inpaint zeroed holes from their finite neighbours, RIM pixels deep. Return the holes left."""
    # At whole pixels, this has the weights (1, 4, 1) / 6 along each axis.
    boundary = "wrap" if op.method.boundary == "wrap" else "zeros"
    smooth = Method("spline3", boundary, prefilters=False)
    blur = by_lines(smooth, [(1, 0, 0) if a in op.axes else None for a in range(x.ndim)])
    finite = np.isfinite(x)
    known, others = finite & ~holes, None if finite.all() else x[~finite]
    if others is not None:
        x[~finite] = 0
    totals, weights = np.empty_like(x), np.empty_like(x, computed_type(x.dtype))
    for _ in range(RIM):
        if not holes.any():
            break
        blur.run(x, None, totals)
        blur.run(known, None, weights)
        reached = holes & (weights > 0)
        np.divide(totals, weights, out=x, where=reached)
        holes, known = holes ^ reached, known | reached
    if others is not None:
        x[~finite] = others
    return holes


def _largest_is_below(limit: float, x: Array, fill: Array | None = None) -> bool:
    """Whether all magnitudes in x and the fill are below the limit, ignoring a non-finite fill."""
    parts = (x.real, x.imag) if x.dtype.kind == "c" else (x,)
    fills = [] if fill is None else [complex(value) for value in fill.flat]
    outside = [abs(part) for value in fills for part in (value.real, value.imag)]
    return all(is_below(part, limit) for part in parts) and not any(
        limit <= size < np.inf for size in outside
    )


def _working_copy(x: Array, fill: Array | None, real: DType) -> Array:
    """Copy x in this precision, or in float64 if its values are too near the limits of float32."""
    copy = np.empty_like(x, _inexact(real, x.dtype))
    copy_into(copy, x)
    if real is FLOAT64 or (
        _largest_is_below(_LARGEST_SINGLE, copy, fill)
        and not _largest_is_below(_SMALLEST_SINGLE, copy)
    ):
        return copy
    return _working_copy(x, fill, FLOAT64)


def _blend(op: Resampler, method: Method, x: Array, fill: Array | None, like: Array) -> Array:
    """Resample into a new array shaped like `like`, in the precision that both it and x need."""
    result = np.empty_like(like, _inexact(computed_type(x.dtype, like.dtype), x.dtype))
    _apply(op, x, fill, result, method)
    return result


def _linear(method: Method) -> Method:
    """The method whose weights decide the mask."""
    if method.is_cubic:
        return Method("linear", "zeros" if method.boundary == "interior" else method.boundary)
    return method.replace(ties=None)


def _with_deep_holes(cubic: Array, deep: Array | None, mean: Array) -> Array:
    if deep is not None:
        np.add(cubic, deep * mean, out=cubic, where=deep != 0)
    return cubic


@np.errstate(all="ignore")
def nan_safe_spline(
    op: Resampler, method: Method, x: Array, fill: Array | None, out: Array
) -> None:
    """Spline interpolation of values that are not finite, or are near the limits of their type."""
    x = native(x)
    holes, real = ~np.isfinite(x), computed_type(x.dtype, out.dtype)
    method = method.with_fill(fill)
    safe = _working_copy(_cleared(Masked(x, holes, None), False)[0], fill, real)
    scale = 1.0
    if computed_type(safe.dtype) is FLOAT64 and not _largest_is_below(_LARGEST_DOUBLE, safe, fill):
        scale, safe, fill = _HEADROOM, safe / _HEADROOM, None if fill is None else fill / _HEADROOM
    left = _fill_rims(op, safe, holes)
    result = np.empty_like(out, safe.dtype)
    op.run(safe, fill, result, method)
    if left.any():
        deep = _blend(op, method, left, None, result)
        _with_deep_holes(result, deep, _blend(op, _linear(method), safe, fill, result))
    if scale != 1:
        result *= scale
    if holes.any():
        # Spread the non-finite values by Keys' cubic, which has the spline's taps and signs.
        non_finite = np.where(holes, x, 0).astype(_inexact(real, x.dtype), copy=False)
        spread = np.empty_like(out, non_finite.dtype)
        op.run(non_finite, None, spread, method.replace(filter="keys"))
        result += spread
    convert(result, out)


def _apply(
    op: Resampler, x: Array, fill: Array | None, out: Array, method: Method | None = None
) -> None:
    """Resample without holes. A prefilter detects unfit values before out is written."""
    try:
        op.run(x, fill, out, method)
        return
    except UnfitForPrefilter:
        pass
    nan_safe_spline(op, method or op.method, x, fill, out)


@np.errstate(all="ignore")
def weigh(op: Resampler, x: Pixels, fill: Array | None, missing: Missing, like: Array) -> Sums:
    """Compute the sums of a blend. `like` gives their shape, and may be reused as one of them."""
    cleared, holes = _cleared(x, missing.skipna)
    real, method = computed_type(x.dtype, like.dtype), op.method.with_fill(fill)
    linear, dtype = _linear(method), _inexact(real, x.dtype)
    reuses = like.dtype == dtype and not op.method.is_cubic and not overlap(like, holes)
    values = like if reuses else np.empty_like(like, dtype)
    op.run(cleared, fill, values, linear)
    filled = _working_copy(cleared, fill, real) if op.method.is_cubic else None
    del cleared  # The next array then reuses its pages, which are in the cache.
    lost = np.empty_like(like, real)
    op.run(holes, missing.outside, lost, linear)
    if filled is None:
        return Sums(values, lost)
    left, deep = _fill_rims(op, filled, holes), None
    if missing.outside is not None or left.any():
        deep = _blend(op, method, left, missing.outside, lost)
    return Sums(values, lost, _blend(op, method, filled, fill, values), deep)


def add(a: Sums, b: Sums) -> Sums:
    with np.errstate(all="ignore"):
        totals = [p if q is None else q if p is None else p + q for p, q in zip(a, b, strict=True)]
    return Sums._make(totals)


def blank_for(out: Pixels, skipna: bool) -> Array:
    """The value that a result holds where it is missing."""
    blank = blank_of(out.fill_value, out.dtype) if isinstance(out, Masked) else None
    if skipna and (is_float(out.dtype) or out.dtype.kind == "c"):
        blank = np.nan
    return np.array(blank or 0, out.dtype)


@np.errstate(all="ignore")
def finish(sums: Sums, out: Pixels, skipna: bool) -> None:
    values, blank = sums.values, blank_for(out, skipna)
    if sums.cubic is not None:
        if sums.deep is not None:
            _replace(values, sums.lost, values, None, divides=True)
        values = _with_deep_holes(sums.cubic, sums.deep, values)
    mask = out.mask if isinstance(out, Masked) else None
    _replace(values, sums.lost, data_of(out), mask, blank, divides=sums.cubic is None)


def _spare_label(labels: Array, fill: Array | None) -> int:
    """The bits of a label that neither array contains. Their type must have at least four bytes."""
    used = [array.view(f"u{array.itemsize}") for array in (labels, fill) if array is not None]
    spare = (1 << 8 * labels.itemsize - 1) - 1
    while any((bits == spare).any() for bits in used):
        spare -= 1
    return spare


def _vote(
    op: Resampler, x: Array, holes: Array, fill: Array | None, outside: Array | None, out: Array
) -> None:
    """Vote with the holes relabelled to a label that is ignored."""
    fits = x.itemsize >= 4 and (fill is None or np.can_cast(fill.dtype, x.dtype))
    labels = np.empty_like(x, native(x[:0]).dtype if fits else computed_type(x.dtype, out.dtype))
    copy_into(labels, x)
    fill = None if fill is None else fill.astype(labels.dtype)
    spare, bits = _spare_label(labels, fill), f"u{labels.itemsize}"
    np.copyto(labels.view(bits), spare, where=holes)
    if fill is not None and outside is not None:
        np.copyto(fill.view(bits), spare, where=outside)
    winners = np.empty_like(out, labels.dtype)
    op.run(labels, fill, winners, op.method.replace(ignore_label=spare))
    convert(winners, out)


def _pick(op: Resampler, x: Pixels, fill: Array | None, missing: Missing, out: Pixels) -> None:
    """Resample in a mode whose results are the input's own values: nearest, or a vote."""
    data, holes = data_of(out), _holes_of(x, missing.skipna)
    if op.method.ties:
        lost = np.empty_like(data, computed_type(x.dtype, out.dtype))
        op.run(holes, missing.outside, lost, _linear(op.method))
        mask = lost > _MAX_LOST[computed_type(lost.dtype)]
        _vote(op, data_of(x), holes, fill, missing.outside, data)
    else:
        mask = np.empty_like(data, bool)
        op.run(holes, missing.outside, mask)
        op.run(data_of(x), fill, data)
    np.copyto(data, blank_for(out, missing.skipna), where=mask)
    if isinstance(out, Masked):
        out.mask[...] = mask


def check_mask(x: Pixels, out: Pixels) -> None:
    if isinstance(x, Masked) and not isinstance(out, Masked):
        raise MaskNeeded(x.fill_value)


def _has_holes(x: Pixels, skipna: bool) -> bool:
    data = data_of(x)
    if isinstance(x, Masked) and x.mask.any():
        return True
    return skipna and data.dtype.kind not in "biu" and not _largest_is_below(np.inf, native(data))


def run(op: Resampler, x: Pixels, fill: Array | None, missing: Missing, out: Pixels) -> None:
    """Resample into out. Raises MaskNeeded, before any write, if out needs a mask and has none."""
    check_mask(x, out)
    missing.check_mask(out)
    if not out.size:
        return
    if missing.outside is None and not _has_holes(x, missing.skipna):
        _apply(op, data_of(x), fill, data_of(out))
        if isinstance(out, Masked):
            out.mask[...] = False
    elif op.method.picks:
        _pick(op, x, fill, missing, out)
    else:
        finish(weigh(op, x, fill, missing, data_of(out)), out, missing.skipna)
