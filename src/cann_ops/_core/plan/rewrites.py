"""Unusual input, rewritten as calls that the kernels can take. Each takes the function to call."""

import math
from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..arrays import copy_into
from ..contracts import Array

Run = Callable[[Array, Array | None, Array], None]  # takes x, the fill and out

BOTH_SIGNS_HOLD = 2**63 - 1
_PIECE = 1024  # elements in each piece of a line that is too long for the prefilter
_PIECES_AT_ONCE = 256


def parts_of(array: Array) -> Array:
    """View complex numbers as a last axis of their two parts."""
    return array[..., None].view(array.real.dtype)


def by_parts(run: Run, x: Array, fill: Array | None, out: Array) -> None:
    """The real and imaginary parts are two channels."""
    run(parts_of(x), None if fill is None else np.stack([fill.real, fill.imag], -1), parts_of(out))


def by_kind_of_fill(run: Run, x: Array, fill: Array, out: Array, finite: Array) -> None:
    """Run a cubic twice, since channels with a non-finite fill need another boundary mode.

    `finite` marks the channels with a finite fill, and broadcasts to out.
    """
    others, is_finite = np.empty_like(out), np.isfinite(fill)
    run(x, np.where(is_finite, fill.dtype.type(np.nan), fill), others)
    run(x, np.where(is_finite, fill, fill.dtype.type(0)), out)
    np.copyto(out, others, where=~finite)


def across_signs(run: Run, x: Array, fill: Array | None, out: Array) -> None:
    """Pick from int64 into uint64, or the reverse, as raw bits. float64 would round them."""
    bits = out.view(x.dtype)
    run(x, None if fill is None else fill.astype(x.dtype), bits)
    bits.clip(0, BOTH_SIGNS_HOLD, bits)


def filter_long_lines(
    prefilter: Callable[[Array, Array], int],
    array: Array,
    axis: int,
    fill: Array | None,
    before: Array,
    after: Array,
) -> int:
    """Prefilter a very long axis in place, as many short lines that overlap.

    `before` and `after` index the elements just outside each end. The length denotes the fill.
    """
    fill = np.broadcast_to(0.0 if fill is None else fill, array.shape)
    lines, fill = np.moveaxis(array, axis, -1), np.moveaxis(fill, axis, -1)[..., :1]
    return _filter_in_pieces(prefilter, lines, fill, np.r_[before, after])


def _filter_in_pieces(
    prefilter: Callable[[Array, Array], int], array: Array, fill: Array, outside: Array
) -> int:
    *others, length = array.shape
    lines, reach, seen = math.prod(others), len(outside) // 2, 0
    if lines > _PIECES_AT_ONCE:
        slowest = max(range(len(others)), key=lambda a: abs(array.strides[a]) * (others[a] > 1))
        for half in zip(*[np.array_split(a, 2, slowest) for a in (array, fill)], strict=True):
            seen |= _filter_in_pieces(prefilter, half[0], half[1], outside)
        return seen
    margins = np.where(outside < length, array[..., outside % length], fill.astype(array.dtype))
    span = _PIECE * min(_PIECES_AT_ONCE // lines, -(-length // _PIECE))
    samples = np.zeros_like(array, shape=(*others, span + 2 * reach))
    windows = sliding_window_view(samples, _PIECE + 2 * reach, -1)[..., ::_PIECE, :]
    filtered, finite = np.empty_like(windows), np.ones(others, bool)
    samples[..., span : span + reach] = margins[..., :reach]
    for start in range(0, length, span):
        # The samples before this span are overwritten, so take them from the previous copy.
        samples[..., :reach] = samples[..., span : span + reach]
        ahead = array[..., start : start + span + reach]
        copy_into(samples[..., reach : reach + ahead.shape[-1]], ahead)
        beyond = samples[..., reach + ahead.shape[-1] :][..., :reach]
        beyond[...] = margins[..., reach : reach + beyond.shape[-1]]
        seen |= prefilter(windows, filtered)
        finite &= np.isfinite(filtered[..., 0]).all(axis=-1)
        target = array[..., start : start + span]
        copy_into(target, filtered[..., reach:-reach].reshape(*others, span)[..., : length - start])
    array[~finite] = np.nan
    return seen
