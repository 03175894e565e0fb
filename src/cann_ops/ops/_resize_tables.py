"""What each mode of resize reads along one axis, from `old` pixels to `new`."""

import math
from collections.abc import Callable, Sequence
from functools import cache, lru_cache

import numpy as np

from .._core import Array
from .._core.contracts import Table
from .._core.layouts import MOST_TAPS
from ._methods import Method
from ._tables import MOST_ENTRIES, AnyTable, LongTable, table_of, taps_at, taps_of


def _divided(start: int, stop: int, step: int, offset: int, divisor: int) -> tuple[Array, Array]:
    """divmod(offset + step * i, divisor) for each i, though the products may not fit in 64 bits."""
    (whole, rest), steps = divmod(offset + step * start, divisor), np.arange(stop - start)
    carried, rests = np.divmod(rest + step % divisor * steps, divisor)
    return whole + step // divisor * steps + carried, rests


def position_terms(old: int, new: int, align_corners: bool) -> tuple[int, int, int]:
    """Result i lies at (offset + step * i) / divisor. Gives the step, offset and divisor."""
    if align_corners:
        return (2 * old - 2, 0, 2 * new - 2) if new > 1 else (0, 0, 2)
    return 2 * old, old - new, 2 * new


def _sampled(
    old: int, new: int, filter: str, edge: str, align_corners: bool, single: bool
) -> AnyTable:
    step, offset, divisor = position_terms(old, new, align_corners)

    def piece(start: int, stop: int) -> Table:
        if filter == "nearest":
            index = _divided(start, stop, step, offset + divisor // 2, divisor)[0][:, None]
            return Table(index, np.ones(index.shape), np.zeros(len(index)))
        whole, rests = _divided(start, stop, step, offset, divisor)
        table = taps_at(whole + rests / divisor, old, Method(filter, edge), quantum=single)
        return _normalised(table, single) if filter == "keys" else table

    return table_of(new, taps_of(filter), piece)


def _normalised(table: Table, single: bool) -> Table:
    """Weights on a grid on which they add up to exactly 1, so that a mask of ones stays ones."""
    sums, rounder = table.weights.cumsum(axis=1), 1.5 * (1 << 29 if single else 2)
    weights = np.diff(sums / sums[:, -1:] + rounder - rounder, axis=1, prepend=0)
    weights[weights == 0] = -0.0
    return table._replace(weights=weights)


# For the results from a start to a stop, the first pixel of each and the one after its last.
Spans = Callable[[int, int], tuple[Array, Array]]
# For a column of results and a row of pixels for each, weights in any unit.
Weigh = Callable[[Array, Array], Array]


def _flat(results: Array, pixels: Array) -> Array:
    return np.ones(pixels.shape)


def _parts(taps: int, spans: Spans, weigh: Weigh) -> tuple[int, int, Callable[..., Table]]:
    """Cut each window into parts that the kernel can sum. Gives their count, taps and tables."""
    parts = -(-taps // MOST_TAPS)
    size = -(-taps // parts)

    def piece(start: int, stop: int) -> Table:
        results, part = np.divmod(np.arange(start, stop)[:, None], parts)
        low = start // parts
        first, end = (each[results - low] for each in spans(low, (stop - 1) // parts + 1))
        pixels = first + part * size + np.arange(size)
        weights = np.where(pixels < end, weigh(results, pixels), 0)
        weights[weights == 0] = -0.0
        return Table(np.minimum(pixels, end - 1), weights, np.zeros(stop - start))

    return parts, size, piece


def _averaged(
    new: int, taps: int, spans: Spans, weigh: Weigh, single: bool
) -> tuple[AnyTable, ...]:
    """Weighted means. A long window takes several tables: for its parts, then for their sums."""
    parts, size, unscaled = _parts(taps, spans, weigh)

    @cache
    def totals() -> Array:
        found, step = np.zeros(new), MOST_ENTRIES // size
        for start in range(0, new * parts, step):
            stop = min(start + step, new * parts)
            sums = unscaled(start, stop).weights.sum(axis=1)
            np.add.at(found, np.arange(start, stop) // parts, sums)
        return found

    def piece(start: int, stop: int) -> Table:
        table = unscaled(start, stop)
        if parts == 1:
            return _normalised(table, single)
        # The plain mean of a result's parts is then its weighted mean.
        table.weights[...] *= parts / totals()[np.arange(start, stop)[:, None] // parts]
        return table

    def spans_of_parts(start: int, stop: int) -> tuple[Array, Array]:
        first = np.arange(start, stop) * parts
        return first, first + parts

    rest = _averaged(new, parts, spans_of_parts, _flat, single) if parts > 1 else ()
    return table_of(new * parts, size, piece), *rest


def _area(old: int, new: int, single: bool, weigh: Weigh = _flat) -> tuple[AnyTable, ...]:
    """The mean of every pixel that a result touches, as in adaptive average pooling."""

    def spans(start: int, stop: int) -> tuple[Array, Array]:
        edges, rests = _divided(start, stop + 1, old, 0, new)
        return edges[:-1], edges[1:] + (rests[1:] > 0)

    # A window starts at most 1 - gcd / new into its first pixel.
    taps = -(-(old + new - math.gcd(old, new)) // new)
    return _averaged(new, taps, spans, weigh, single)


def _by_overlap(old: int, new: int, single: bool) -> tuple[AnyTable, ...]:
    """The mean weighted by overlap. In whole units, a pixel is `new` long and a result `old`."""

    def weigh(results: Array, pixels: Array) -> Array:
        low = int(results[0, 0])
        edges, rests = _divided(low, int(results[-1, 0]) + 2, old, 0, new)
        start, stop = (
            (edges[at] - pixels).clip(-1, 1) * new + rests[at]
            for at in (results - low, results - low + 1)
        )
        overlaps: Array = stop.clip(0, new) - start.clip(0, new)
        return overlaps / new

    return _area(old, new, single, weigh)


def _antialiased(
    old: int, new: int, filter: str, align_corners: bool, single: bool
) -> tuple[AnyTable, ...]:
    """The filter is stretched by the factor of shrinking, and cut off at the edges."""
    # As in PyTorch, align_corners changes this scale and nothing else.
    step, _, divisor = position_terms(old, new, align_corners)
    stretched = max(step, divisor)
    reach = stretched * taps_of(filter) // 2  # like the step, in units of 1 / divisor

    def spans(start: int, stop: int) -> tuple[Array, Array]:
        centre = (step + divisor) // 2
        first = _divided(start, stop, step, centre - reach, divisor)[0]
        end = _divided(start, stop, step, centre + reach - 1, divisor)[0]
        return np.maximum(first, 0), np.minimum(end, old)

    def weigh(results: Array, pixels: Array) -> Array:
        d = np.abs((pixels + 0.5) * divisor - (results + 0.5) * step) / stretched
        if filter == "linear":
            return 1 - d
        # Keys' cubic with a = -0.5, which PyTorch takes from Pillow when it antialiases.
        return np.where(d < 1, (1.5 * d - 2.5) * d * d + 1, -0.5 * (d - 1) * (d - 2) ** 2)

    return _averaged(new, min(-(-2 * reach // divisor), old), spans, weigh, single)


@lru_cache(maxsize=32)
def tables(
    old: int, new: int, filter: str, edge: str, align_corners: bool, antialias: bool, single: bool
) -> tuple[AnyTable, ...]:
    """To be applied in turn. `single` says that the sums will be in float32."""
    if filter == "area":
        return _by_overlap(old, new, single) if antialias else _area(old, new, single)
    if antialias:
        return _antialiased(old, new, filter, align_corners, single)
    return (_sampled(old, new, filter, edge, align_corners, single),)


def for_part(
    whole: Sequence[AnyTable], results: Sequence[int], counted: Sequence[int], origin: int
) -> list[Table]:
    """Of tables that are applied in turn, what leads from a span of pixels to a span of results.

    Other pixels are dropped, and the input that they will be applied to starts at `origin`.
    """
    chain: list[Table] = []
    start, stop = results
    for number, table in reversed(list(enumerate(whole))):
        if isinstance(table, LongTable):
            rows = table.piece(start, stop)
        else:
            rows = Table(*[column[start:stop] for column in table])
        start, stop = (int(rows.index.min()), int(rows.index.max()) + 1) if number else counted
        index = rows.index.clip(start, stop - 1)
        weights = np.where(index == rows.index, rows.weights, -0.0)
        chain.insert(0, Table(index - (start if number else origin), weights, rows.missing))
    return chain
