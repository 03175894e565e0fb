"""The checks of deformable attention, and the sizes that follow from them."""

import math
from collections.abc import Sequence
from functools import lru_cache
from itertools import accumulate
from typing import Any, NamedTuple, TypeAlias

from ..._core import Array, DType, Shape, needs_doubles
from ..._core.contracts import FeatureLevel
from ..._inputs import arguments as args
from ..._inputs.arguments import Input
from .._memory import scratch_bytes

# From this many sampling points a pixel, it pays to make each head's pixels contiguous. In the
# caller's layout their stride is usually a power of two, which causes cache set conflicts.
_REPACK_FROM = 4
_MAX_PIXELS = 2**48  # The kernel computes a pixel's index in a double.

Sizes: TypeAlias = tuple[Shape, ...]  # each level's (h, w)


class Plan(NamedTuple):
    """The levels' sizes are not part of it, since aclnn's phase 1 may not read tensor data."""

    shape: Shape
    dtype: DType
    value_shape: Shape
    levels: int
    points: Shape  # of one query and head: (L, P), or (K,) with `counts`
    counts: Shape | None
    double_positions: bool
    repacks: bool
    nanoseconds: float

    @property
    def workspace(self) -> int:
        return scratch_bytes(self.value_shape, self.dtype) if self.repacks else 0

    @property
    def is_empty(self) -> bool:
        """Whether nothing is sampled, so that any result or gradient is 0."""
        return 0 in self.value_shape or 0 in self.shape or 0 in self.points


@lru_cache(maxsize=256)
def plan(
    value_shape: Shape,
    value_dtype: DType,
    levels: int,
    locations_shape: Shape,
    locations_dtype: DType,
    weights_shape: Shape,
    counts: Shape | None,
) -> Plan:
    dtype = args.float_type("value", value_dtype)
    if len(value_shape) != 4 or value_shape[1] > _MAX_PIXELS:
        raise ValueError(
            f"value must have shape (B, S, heads, D), with S at most 2**48, got {value_shape}"
        )
    batch, pixels, heads, channels = value_shape
    points: Shape
    if counts is None:
        if len(locations_shape) != 6:
            raise ValueError(
                "locations must have shape (B, Q, heads, L, P, 2), or else points must give a "
                f"count for each level, got {locations_shape}"
            )
        points, reason = (levels, locations_shape[4]), f" for this value and {levels} levels"
    else:
        if len(counts) != levels or min(counts, default=0) < 0:
            raise ValueError(
                f"points must have a count of at least 0 for each of {levels} levels, got {counts}"
            )
        if len(locations_shape) != 5:
            raise ValueError(
                "locations must have shape (B, Q, heads, sum(points), 2) when points is given, "
                f"got {locations_shape}"
            )
        points, reason = (sum(counts),), f" for this value and points {counts}"
    queries = locations_shape[1]
    args.check_shape("locations", locations_shape, (batch, queries, heads, *points, 2), reason)
    args.check_shape("weights", weights_shape, locations_shape[:-1], " for these locations")
    shape = batch, queries, heads * channels
    args.check_size(shape, dtype)
    return Plan(
        shape=shape,
        dtype=dtype,
        value_shape=value_shape,
        levels=levels,
        points=points,
        counts=counts,
        double_positions=needs_doubles(locations_dtype, pixels),
        repacks=queries * math.prod(points) >= _REPACK_FROM * pixels,
        nanoseconds=math.prod(weights_shape) * (3 + channels / 6),
    )


@lru_cache(maxsize=256)
def levels_of(plan: Plan, sizes: Sizes, starts: Shape | None = None) -> tuple[FeatureLevel, ...]:
    """Check that the levels lie within value. Without `starts`, they must exactly fill it."""
    pixels = plan.value_shape[1]
    if any(height < 0 or width < 0 for height, width in sizes):
        raise ValueError(f"spatial_shapes must hold no negative size, got {sizes}")
    if starts is None:
        bounds = tuple(accumulate((height * width for height, width in sizes), initial=0))
        starts, total = bounds[:-1], bounds[-1]
        if total != pixels:
            raise ValueError(
                f"spatial_shapes must add up to value's {pixels} pixels, got {total} in {sizes}"
            )
    counts = plan.points[1:] * plan.levels if plan.counts is None else plan.counts
    levels = []
    for (height, width), start, count in zip(sizes, starts, counts, strict=True):
        if not 0 <= start <= pixels - height * width:
            raise ValueError(
                f"each level must lie within value's {pixels} pixels, got one of "
                f"{height}x{width} that starts at {start}"
            )
        levels.append(FeatureLevel(height, width, start, count))
    return tuple(levels)


def read_spatial_shapes(spatial_shapes: Input) -> Sizes:
    array = args.as_array("spatial_shapes", spatial_shapes)
    if array.size and array.dtype.kind not in "iu":
        raise TypeError(f"spatial_shapes must hold integers, got {array.dtype}")
    if array.shape[1:] != (2,) and array.shape != (0,):
        raise ValueError(
            f"spatial_shapes must have shape (L, 2), an (h, w) for each level, got {array.shape}"
        )
    return tuple(map(tuple, array.tolist()))


def read_counts(points: Any) -> Shape | None:
    if points is None:
        return None
    if not isinstance(points, Sequence) and not getattr(points, "ndim", 0):
        raise TypeError(f"points must be a sequence with a count for each level, got {points!r}")
    return tuple(args.integer("points", count) for count in points)


def plan_call(
    value: Array, spatial_shapes: Input, locations: Array, weights: Array, points: Any
) -> tuple[Plan, tuple[FeatureLevel, ...]]:
    sizes = read_spatial_shapes(spatial_shapes)
    planned = plan(
        value.shape,
        value.dtype,
        len(sizes),
        locations.shape,
        locations.dtype,
        weights.shape,
        read_counts(points),
    )
    return planned, levels_of(planned, sizes)
