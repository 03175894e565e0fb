"""No kernel touches a byte before or after its arrays: here that would end the process."""

import ctypes
import itertools
import mmap

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops.calls import BLENDS, EDGES, PERIODIC_EDGES, PICKS, GridSample, Warp
from tests.ops.test_properties import FUNCTIONS, with_wild_values
from tests.support import FLOATS, HUGE, NON_FINITE, REALS, sprinkle

pytestmark = pytest.mark.usefixtures("level")

libc = ctypes.CDLL(None)


def guarded(array, at_end, order):
    """Return a dense copy, with axes in this order, that ends or begins at an unreadable page."""
    page = mmap.PAGESIZE
    room = -(-array.nbytes // page) * page
    memory = np.frombuffer(mmap.mmap(-1, room + 2 * page), np.uint8)
    for start in 0, page + room:
        address = ctypes.c_void_p(memory.ctypes.data + start)
        assert libc.mprotect(address, ctypes.c_size_t(page), 0) == 0
    start = page + (room - array.nbytes) * at_end
    shape = [array.shape[axis] for axis in order]
    copy = np.ndarray(shape, array.dtype, memory, start).transpose(np.argsort(order))
    copy[...] = array
    return copy


@pytest.mark.parametrize("function", FUNCTIONS)
@pytest.mark.parametrize("at_end", [False, True])
@given(data=st.data())
def test_arrays_beside_a_guard_page(function, at_end, as_if_large, data):
    def guard(array):
        axes = list(range(array.ndim))
        orders = [axes, axes, axes[::-1], sorted(axes, key=lambda axis: axis == 1)]
        return guarded(array, at_end, data.draw(st.sampled_from(orders)))

    as_if_large(data.draw(st.booleans()))
    call = with_wild_values(data.draw, data.draw(FUNCTIONS[function]))
    result = call.map(guard).run()
    if not isinstance(result, tuple):
        result = call.map(guard).run(out=guard(np.zeros_like(result)))
    call.check(result)


@pytest.mark.parametrize("at_end", [False, True])
@pytest.mark.parametrize("dtype", FLOATS[:3], ids=str)
@pytest.mark.parametrize("size", [(2, 2), (1, 3), (3, 1), (2, 2, 2), (1, 2, 2), (3, 4, 5)])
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


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("mode", BLENDS + PICKS)
@pytest.mark.parametrize("edge", EDGES)
def test_warp_on_short_axes(k, mode, edge):
    rng = np.random.default_rng([k, (BLENDS + PICKS).index(mode), EDGES.index(edge)])
    types = REALS if mode in ("label", "vote") else [*REALS, np.dtype(np.complex64)]
    for dtype, channels in zip(types, rng.permutation([1, 2, 3, 4, 5, 16, 17] * 2), strict=False):
        shape = (channels, *rng.choice([1, 2, 3, 1, 2, 3, 4, 5], k))
        source = rng.choice(Warp.SOURCES)
        call = Warp(shape, (2, 3, 11)[-k:], source, dtype, mode, padding_mode=edge, fill=1)
        wild = NON_FINITE if edge in PERIODIC_EDGES or source == "both" else NON_FINITE + HUGE
        call = call.map(
            lambda a, wild=wild: sprinkle(rng, a, wild), ["displacement", "coordinates"]
        )
        call.check(*warp_between_guards(call, orders_of(k)[rng.integers(3)], rng.random() < 0.3))


@pytest.mark.parametrize("k", [2, 3])
@pytest.mark.parametrize("mode", BLENDS + PICKS)
@pytest.mark.parametrize("edge", EDGES)
def test_warp_at_positions_too_wild_to_predict(k, mode, edge):
    """Wherever they land, they find 7."""
    rng, size = np.random.default_rng(k), (2, 3, 19)[-k:]
    wild = [*NON_FINITE, *HUGE, 1e308, 2.0**20, -(2.0**24), 2.0**52, 1e-320]
    for length, dtype in itertools.product([1, 2, 3, 6], [np.uint8, np.float32]):
        call = Warp((3, *[length] * k), size, "coordinates", dtype, mode, padding_mode=edge, fill=7)
        call = call.replace(x=np.full_like(call["x"], 7))
        matrix = sprinkle(rng, np.eye(k + 1), wild, 0.2)[: k + rng.integers(2)]
        for variant in (
            call.replace(coordinates=sprinkle(rng, call["coordinates"], wild, 0.5)),
            call.replace(coordinates=None, matrix=matrix, output_shape=size),
        ):
            for result in warp_between_guards(variant, orders_of(k)[rng.integers(3)]):
                np.testing.assert_allclose(result, 7, atol=call.error() or 0)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic", "vote"])
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2", "f4", "f8"])
@pytest.mark.parametrize("size", [(21, 67), (5, 6, 35)], ids=str)
def test_warp_inside_the_first_and_last_pixels(mode, dtype, size):
    """Tiles that meet no edge skip the edge rule, yet come as near to both ends as any can."""
    k, margin = len(size), 1.25 if mode == "bicubic" else 0.25
    for channels, skew in itertools.product([1, 2, 3, 4], [0, 2**-12]):
        matrix = np.column_stack([np.eye(k) + skew * np.eye(k)[::-1], [margin] * k])
        call = Warp((channels, *np.add(size, int(2 * margin) + 1)), size, "matrix", dtype, mode)
        call = call.replace(matrix=matrix)
        for order in orders_of(k)[:2]:
            call.check(*warp_between_guards(call, order))
