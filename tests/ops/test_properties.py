"""Each public function against its reference, on random shapes, types, layouts and values."""

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.ops import calls
from tests.support import (
    BFLOAT16,
    FLOATS,
    HUGE,
    NON_FINITE,
    NUMBERS,
    PADDINGS,
    REALS,
    SAMPLERS,
    assert_nothing_written_around,
    overlapping,
    place,
    poisoned,
    sprinkle,
)

pytestmark = pytest.mark.usefixtures("level")

COORDINATES = ["grid", "offset", "displacement", "coordinates"]

floats = st.sampled_from(FLOATS)
batches = st.sampled_from([1, 2, 3, 0])
channel_counts = st.integers(1, 4) | st.integers(5, 20)


def shapes(rank):
    """Only the last axis gets long enough for several vectors."""
    return st.tuples(*[st.integers(1, 6)] * (rank - 1), st.integers(1, 6) | st.integers(7, 40))


def pairs(low, high):
    return st.tuples(st.integers(low, high), st.integers(low, high))


def window(draw):
    """Return an image size, a kernel that fits into it, and the other geometry."""
    kernel = draw(pairs(1, 4))
    geometry = {"stride": pairs(1, 5), "padding": pairs(0, 4), "dilation": pairs(1, 3)}
    geometry = draw(st.fixed_dictionaries(geometry))
    extent = np.multiply(geometry["dilation"], np.subtract(kernel, 1)) + 1
    smallest = np.maximum(extent - np.multiply(2, geometry["padding"]), 1)
    return (smallest + draw(shapes(2)) - 1).tolist(), kernel, geometry


@st.composite
def window_calls(draw, make, types):
    size, kernel, geometry = window(draw)
    batch = draw(st.just(()) | st.tuples(batches))
    return make((*batch, draw(channel_counts), *size), kernel, draw(types), **geometry)


@st.composite
def sample_calls(draw, make):
    k, mode = draw(st.sampled_from(SAMPLERS))
    return make(
        (draw(batches), draw(channel_counts), *draw(shapes(k))),
        draw(shapes(k)),
        draw(floats),
        mode=mode,
        reach=draw(st.sampled_from([1, 1.5, 6])),
        padding_mode=draw(st.sampled_from(PADDINGS)),
        align_corners=draw(st.booleans()),
    )


@st.composite
def deform_calls(draw, make):
    size, kernel, geometry = window(draw)
    groups, offset_groups = draw(pairs(1, 3))
    channels = int(np.lcm(groups, offset_groups)) * draw(st.integers(1, 6))
    shape, outputs = (draw(batches), channels, *size), groups * draw(channel_counts)
    call = make(shape, outputs, kernel, draw(floats), groups, offset_groups, **geometry)
    return call.replace(**dict.fromkeys(draw(st.sets(st.sampled_from(["bias", "mask"])))))


@st.composite
def pack_calls(draw):
    shape = draw(st.lists(st.integers(0, 9), min_size=1, max_size=4))
    axis, new_axis = draw(st.integers(-len(shape), len(shape) - 1)), draw(st.booleans())
    sizes = draw(st.lists(st.integers(0, 20), min_size=1, max_size=6))
    every_shape = np.tile(shape, (len(sizes), 1))
    if not new_axis:
        every_shape[:, axis] = sizes
    dtype = draw(st.sampled_from(NUMBERS))
    call = calls.Pack(every_shape.tolist(), dtype, axis=axis, new_axis=new_axis)
    if dtype != BFLOAT16 and draw(st.booleans()):
        return call.replace(array0=np.ones(every_shape[0], draw(st.sampled_from("?Bifd"))))
    return call


@st.composite
def warp_calls(draw):
    k = draw(st.integers(2, 3))
    channels = draw(st.sampled_from([(), (3,), (1, 2), (2, 9), (1, 4), (2, 1, 2)]))
    return calls.Warp(
        (*channels, *draw(shapes(k))),
        draw(shapes(k)),
        draw(st.sampled_from(calls.Warp.SOURCES)),
        draw(st.sampled_from(REALS)),
        draw(st.sampled_from(calls.BLENDS + calls.PICKS)),
        padding_mode=draw(st.sampled_from(calls.EDGES)),
        fill=draw(st.integers(0, 1)),
    )


def with_wild_values(draw, call):
    """Give the coordinates another type and wild values, and the data a scale, NaN and infinity."""
    rng = np.random.default_rng(draw(st.integers(0, 2**16)))
    shares = st.sampled_from([0, 0.02, 0.3])
    # Where a huge position reflects to is lost in its rounding, as is what remains of a position
    # when a matrix cancels two huge displacements.
    reflects = call.arguments.get("padding_mode") in calls.PERIODIC_EDGES
    cancels = {"matrix", "displacement"} <= call.arguments.keys()
    wild = NON_FINITE if reflects or cancels else NON_FINITE + HUGE
    call = call.map(
        lambda a: sprinkle(rng, a.astype(draw(floats)), wild, draw(shares)), COORDINATES
    )

    data = call[call.first]
    if data.dtype not in FLOATS:
        return call
    if data.dtype != np.float16 and not call.name.endswith("backward"):
        data = data * data.dtype.type(draw(st.sampled_from([1, 1e30])))
    # NaN has no place in the order of labels.
    mode = call.arguments.get("mode")
    specials = NON_FINITE[1:] if mode in ("label", "vote") else NON_FINITE
    if mode == "spline":
        return call.replace(x=data)  # How far NaN spreads through a prefilter depends on the path.
    return call.replace(**{call.first: sprinkle(rng, data, specials, draw(shares))})


def in_any_layout(draw, array, swapped=False):
    if draw(st.booleans()):
        return place(array)
    order = draw(st.permutations(range(array.ndim)))
    steps = draw(st.tuples(*[st.sampled_from([1, 1, -1, 2, -2])] * array.ndim))
    return place(array, order, steps, draw(st.sampled_from([0, 0, 1, 8])), swapped)


def run_in_any_way(draw, call):
    """Return the result, from inputs in any layout and with any kind of `out`."""
    swaps = st.sampled_from([False, False, False, True])
    call = call.map(lambda array: in_any_layout(draw, array, draw(swaps)))
    result = call.run()
    target = draw(st.sampled_from([None, "out", *call.arrays]))
    if target is None or isinstance(result, tuple):
        return result
    if target == "out":
        out = in_any_layout(draw, poisoned(result.shape, result.dtype))
        result = call.run(out=out).copy()
        assert_nothing_written_around(out)
        return result
    shared, out = overlapping(call[target], result.shape, result.dtype, draw(st.integers(0, 9)))
    return call.run(**{target: shared}, out=out)


FUNCTIONS = {
    "im2col": window_calls(calls.Im2col, st.sampled_from(NUMBERS)),
    "col2im": window_calls(calls.Col2im, floats),
    "grid_sample": sample_calls(calls.GridSample),
    "grid_sample_backward": sample_calls(calls.GridSampleBackward),
    "deform_conv2d": deform_calls(calls.Deform),
    "DeformConv2d": deform_calls(calls.DeformLayer),
    "deform_conv2d_backward": deform_calls(calls.DeformBackward),
    "pack": pack_calls(),
    "warp": warp_calls(),
}


@pytest.mark.parametrize("function", FUNCTIONS)
@settings(suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow])
@given(data=st.data())
def test_any_call_matches_the_reference(function, threads, as_if_large, data):
    draw = data.draw
    threads(draw(st.integers(1, 3)))
    as_if_large(draw(st.booleans()))
    call = with_wild_values(draw, draw(FUNCTIONS[function]))
    if call.with_channels and draw(st.booleans()):
        call.check(call.channels_first(run_in_any_way(draw, call.channels_last())))
    else:
        call.check(run_in_any_way(draw, call))
