"""resize's vote by area."""

import math
from collections.abc import Mapping

import numpy as np

from .._core import Array, kernels, threads_for
from .._core.layouts import Extent, Scaling
from . import _separable
from ._extents import memory_order, merged
from ._memory import deliver, native, stand_in

_MOST_UNITS = 1 << 60  # along an axis, which the kernel counts in 64 bits


def check_lengths(old: int, new: int) -> None:
    if math.lcm(old, new) > _MOST_UNITS:
        raise ValueError(f"an axis is too long for a vote by area from {old} pixels to {new}")


def vote(x: Array, out: Array, scalings: Mapping[int, Scaling], abstainer: int | None) -> None:
    """The scalings are those of the axes that change, without their extents."""
    x = native(x)
    winners = stand_in(out, x) if out.dtype == x.dtype else np.empty_like(out, x.dtype)
    order = memory_order(x.shape, x.strides)
    extents = {a: Extent(out.shape[a], x.strides[a], winners.strides[a]) for a in order}
    # Of the other axes, the fastest go with them, so that the kernel has long rows.
    others = [a for a in order if a not in scalings]
    inner = sorted([*scalings, *others[::-1][: 3 - len(scalings)]], key=order.index)
    if len(inner) > 1 and out.shape[inner[-1]] <= 4 and inner[-1] not in scalings:
        inner.insert(0, inner.pop())
    axes = [scalings.get(a, Scaling())._replace(extent=extents[a]) for a in inner]
    kernels.majority.vote(
        x,
        winners,
        tuple(merged(extents[a] for a in others if a not in inner)),
        (*[Scaling()] * (3 - len(axes)), *axes),
        abstainer,
        threads_for(max(x.size, out.size)),
    )
    if winners.dtype == out.dtype:
        deliver(out, winners)
    else:
        _separable.run(winners, [None] * out.ndim, None, out)
