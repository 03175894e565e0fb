"""Each public function against its reference, on random shapes, types, layouts and values.

Each call also runs beside guard pages, where touching a byte outside an array ends the process.
"""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.ops import calls
from tests.ops.resample.resizing import OPTIONS
from tests.ops.ways import verify_in_every_way
from tests.support import (
    BFLOAT16,
    FLOATS,
    HUGE,
    NON_FINITE,
    NUMBERS,
    PADDINGS,
    REALS,
    SAMPLERS,
    pick,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

COORDINATES = ["grid", "offset", "displacement", "coordinates", "locations"]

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


@st.composite
def resize_calls(draw):
    lengths = st.sampled_from([1, 2, 3, 4, 5, 7, 8, 15, 16, 17, 33, 35])
    old = draw(st.lists(lengths, min_size=1, max_size=3).filter(lambda s: np.prod(s) < 2000))
    new = [draw(lengths) for _ in old]
    channels = draw(st.sampled_from([(), (1,), (9,), (1, 3), (2, 4), (2, 5), (1, 17), (2, 1, 3)]))
    dtype, options = draw(st.sampled_from(NUMBERS)), draw(st.sampled_from(OPTIONS))
    return calls.Resize((*channels, *old), new, dtype, **options)


@st.composite
def attention_calls(draw, make):
    sizes = draw(st.lists(pairs(1, 7), min_size=1, max_size=5))
    counts = st.lists(st.integers(0, 6), min_size=len(sizes), max_size=len(sizes))
    return make(
        sizes,
        batch=draw(st.integers(1, 3)),
        queries=draw(st.integers(1, 40)),
        heads=draw(st.integers(1, 4)),
        channels=draw(st.integers(1, 40)),
        points=draw(st.integers(1, 5) | counts),
        dtypes=draw(st.tuples(floats, floats, floats)),
    )


def with_wild_values(rng, call):
    """Give the coordinates another type and wild values, and the data a scale, NaN and infinity."""
    shares = [0, 0.02, 0.3]
    # Where a huge position reflects to is lost in its rounding, as is what remains of a position
    # when a matrix cancels two huge displacements.
    reflects = call.arguments.get("padding_mode") in calls.PERIODIC_EDGES
    cancels = {"matrix", "displacement"} <= call.arguments.keys()
    wild = NON_FINITE if reflects or cancels else NON_FINITE + HUGE
    call = call.map(
        lambda a: sprinkle(rng, a.astype(pick(rng, FLOATS)), wild, pick(rng, shares)), COORDINATES
    )

    data = call[call.first]
    if data.dtype not in FLOATS:
        return call
    if data.dtype != np.float16 and not call.name.endswith("backward"):
        data = data * data.dtype.type(pick(rng, [1, 1e30]))
    # NaN has no place in the order of labels.
    mode = call.arguments.get("mode")
    specials = NON_FINITE[1:] if mode in ("label", "vote") else NON_FINITE
    # How far NaN spreads through a prefilter depends on the path. A resize's reference is a dense
    # product, which spreads it everywhere.
    if mode == "spline" or call.name == "resize":
        return call.replace(x=data)
    return call.replace(**{call.first: sprinkle(rng, data, specials, pick(rng, shares))})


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
    "resize": resize_calls(),
    "deform_attention": attention_calls(calls.Attention),
    "deform_attention_backward": attention_calls(calls.AttentionBackward),
}


@pytest.mark.parametrize("function", FUNCTIONS)
@given(seed=st.integers(0, 2**16), data=st.data())
def test_any_call_matches_the_reference(function, threads, as_if_large, seed, data):
    rng = np.random.default_rng(seed)
    threads(pick(rng, [1, 2, 3]))
    as_if_large(rng.random() < 0.5)
    verify_in_every_way(rng, with_wild_values(rng, data.draw(FUNCTIONS[function])))


def test_every_function_is_drawn():
    assert {call.name for call in calls.one_of_each().values()} <= set(FUNCTIONS)
