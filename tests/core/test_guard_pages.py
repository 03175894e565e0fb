"""No kernel touches a byte before or after its arrays: here that would end the process.

These calls aim at the loads that come nearest to an end. ops/test_properties.py has random ones.
"""

import itertools

import numpy as np
import pytest

from tests.cases import covering, seeded
from tests.ops.calls import BLENDS, EDGES, PERIODIC_EDGES, PICKS, GridSample, Warp
from tests.routes import forcing
from tests.support import FLOATS, HUGE, NON_FINITE, REALS, guarded, pick, sprinkle

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_sampler = pytest.mark.parametrize(("k", "mode"), [*itertools.product([2, 3], BLENDS + PICKS)])


@covering(
    at_end=[False, True],
    dtype=FLOATS[:3],
    size=[(2, 2), (1, 3), (3, 1), (2, 2, 2), (1, 2, 2), (3, 4, 5)],
)
def test_three_channels_are_loaded_as_four(at_end, dtype, size):
    call = GridSample((1, 3, *size), (1,) * (len(size) - 1) + (200,), dtype)
    x = guarded(call["x"], at_end, [0, *range(2, len(size) + 2), 1])
    for view in x, x[:, :, ::-1], x[..., ::-1]:
        call.replace(x=view).check(call.run(x=view))


def warp_between_guards(call, order, flipped=False):
    """Return the results with every array at the start of its pages, and then at their end."""
    results = []
    for at_end in False, True:
        call = call.map(lambda a, at_end=at_end: guarded(a, at_end, range(a.ndim)))
        x = guarded(call["x"][..., ::-1] if flipped else call["x"], at_end, order)
        x = x[..., ::-1] if flipped else x
        out = guarded(np.zeros_like(results[0] if results else call.run(x=x)), at_end, order)
        results.append(call.run(x=x, out=out))
    return results


def orders_of(k):
    """Planar, interleaved and Fortran, for one channel axis."""
    return [[*range(k + 1)], [*range(1, k + 1), 0], [*range(k, -1, -1)]]


def verify_on_short_axes(rng, k, mode, edge, dtype, channels):
    shape = (channels, *rng.choice([1, 2, 3, 1, 2, 3, 4, 5], k))
    source = pick(rng, Warp.SOURCES)
    call = Warp(shape, (2, 3, 11)[-k:], source, dtype, mode, padding_mode=edge, fill=1)
    wild = NON_FINITE if edge in PERIODIC_EDGES or source == "both" else NON_FINITE + HUGE
    call = call.map(lambda field: sprinkle(rng, field, wild), ["displacement", "coordinates"])
    call.check(*warp_between_guards(call, pick(rng, orders_of(k)), rng.random() < 0.3))


@seeded(2)
@covering(every_sampler, edge=EDGES, channels=[1, 2, 3, 4, 5, 16, 17])
def test_warp_on_short_axes(k, mode, edge, channels, rng):
    dtype = pick(rng, REALS if mode in ("label", "vote") else [*REALS, np.complex64])
    verify_on_short_axes(rng, k, mode, edge, dtype, channels)


@seeded(3)
@covering(dtype=REALS, channels=[1, 2, 3, 4, 5, 16, 17])
def test_each_load_of_a_linear_warp(dtype, channels, rng):
    """It has the most: for each rank, type and count of channels."""
    for k in 2, 3:
        verify_on_short_axes(rng, k, "bilinear", pick(rng, EDGES), dtype, channels)


@covering(every_sampler, edge=EDGES, length=[1, 2, 3, 6])
def test_warp_at_positions_too_wild_to_predict(k, mode, edge, length):
    """Wherever they land, they find 7."""
    rng, size = np.random.default_rng([k, length, EDGES.index(edge)]), (2, 3, 19)[-k:]
    wild = [*NON_FINITE, *HUGE, 1e308, 2.0**20, -(2.0**24), 2.0**52, 1e-320]
    for dtype in np.uint8, np.float32:
        call = Warp((3, *[length] * k), size, "coordinates", dtype, mode, padding_mode=edge, fill=7)
        call = call.replace(x=np.full_like(call["x"], 7))
        matrix = sprinkle(rng, np.eye(k + 1), wild, 0.2)[: k + rng.integers(2)]
        for variant in (
            call.replace(coordinates=sprinkle(rng, call["coordinates"], wild, 0.5)),
            call.replace(coordinates=None, matrix=matrix, output_shape=size),
        ):
            for result in warp_between_guards(variant, orders_of(k)[rng.integers(3)]):
                np.testing.assert_allclose(result, 7, atol=call.error() or 0)


@covering(mode=["bilinear", "nearest", "bicubic", "vote"], dtype=["u1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("size", [(21, 67), (5, 6, 35)], ids=str)
def test_warp_inside_the_first_and_last_pixels(mode, dtype, size):
    """Tiles that meet no edge skip the boundary mode, yet come as near to both ends as any can."""
    k, margin = len(size), 1.25 if mode == "bicubic" else 0.25
    for channels, skew in itertools.product([1, 2, 3, 4], [0, 2**-12]):
        matrix = np.column_stack([np.eye(k) + skew * np.eye(k)[::-1], [margin] * k])
        call = Warp((channels, *np.add(size, int(2 * margin) + 1)), size, "matrix", dtype, mode)
        call = call.replace(matrix=matrix)
        with forcing("sampler"):
            planar, interleaved = (warp_between_guards(call, order) for order in orders_of(k)[:2])
        call.check(*planar, *interleaved)
