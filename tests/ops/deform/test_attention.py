"""Multi-scale deformable attention and its gradients."""

import itertools
import tracemalloc

import numpy as np
import pytest

from cann_ops import deform_attention
from cann_ops.tensor import Tensor
from tests.cases import covering, seeded
from tests.ops.calls import Attention, AttentionBackward, arrays_of
from tests.support import (
    CHANNEL_COUNTS,
    FLOATS,
    HUGE,
    LAYOUTS,
    NON_FINITE,
    assert_same_bits,
    sprinkle,
)

FIELDS = "value", "locations", "weights"
DOUBLES = [np.float64] * 3

each_level = pytest.mark.usefixtures("level")
both_directions = pytest.mark.parametrize("make", [Attention, AttentionBackward])
floats = pytest.mark.parametrize("dtype", FLOATS, ids=str)
# With many queries for its pixels, value is repacked.
few_and_many = pytest.mark.parametrize("queries", [3, 41])


def assert_all_same_bits(actual, expected):
    for one, other in zip(arrays_of(actual), arrays_of(expected), strict=True):
        assert_same_bits(one, other)


def test_the_reference_gradients_match_finite_differences(rng):
    shape = dict(queries=2, batch=1, channels=2, points=[2, 1], dtypes=DOUBLES)
    # Off the pixels' centres, where the slope jumps.
    forward, backward = (
        make(**shape).map(lambda array: array + 1e-3, ["locations"])
        for make in (Attention, AttentionBackward)
    )

    def loss(name, step):
        return (forward.define(**{name: forward[name] + step}) * backward["grad_output"]).sum()

    for name, gradient in backward.define()._asdict().items():
        step = 1e-6 * rng.normal(size=gradient.shape)
        assert (loss(name, step) - loss(name, -step)) / 2 == pytest.approx((gradient * step).sum())


@pytest.mark.kernels
@each_level
@floats
def test_ones_at_the_far_corner_give_a_quarter(dtype):
    value, locations = np.ones((1, 20, 2, 3), dtype), np.ones((1, 1, 2, 2, 2, 2), dtype)
    result = deform_attention(value, [(4, 4), (2, 2)], locations, np.full((1, 1, 2, 2, 2), 0.25))
    assert result.tolist() == [[[0.25] * 6]]


def test_a_location_is_x_then_y_and_a_shape_h_then_w():
    value = np.arange(7.0).reshape(1, 7, 1, 1)
    locations = np.reshape([[0.5, 0.5], [2.5 / 3, 0.25]], (1, 1, 1, 2, 1, 2))
    weights = np.reshape([5, 1], (1, 1, 1, 2, 1))
    assert deform_attention(value, [(1, 1), (2, 3)], locations, weights) == pytest.approx(3)


@pytest.mark.kernels
@each_level
@covering(floats, few_and_many, channels=[*CHANNEL_COUNTS, 24, 31, 32, 48, 63, 64, 112])
def test_any_number_of_channels(dtype, queries, channels):
    for make in Attention, AttentionBackward:
        make(batch=1, queries=queries, channels=channels, dtypes=[dtype] * 3).verify()


@pytest.mark.kernels
@each_level
@covering(
    dtype=FLOATS[2:],
    shape=[
        # A tile holds 192 points, and 8 KiB of rows.
        *(dict(queries=queries, points=6) for queries in (15, 16, 17, 33)),
        *(dict(queries=queries, points=[0, 1]) for queries in (127, 128, 129, 193)),
        *(dict(queries=3, points=[count - 90, 90]) for count in (96, 97, 191, 192, 193, 400)),
        *(dict(queries=3, channels=channels) for channels in (1024, 1025, 2049)),
        dict(sizes=[(1, 1)]),
        dict(sizes=[(1, 9), (9, 1)] * 10),
        dict(sizes=[(0, 3), (2, 2), (4, 0)]),
        dict(heads=19),
        dict(heads=1),
    ],
)
def test_sizes_around_each_limit(shape, dtype):
    for make in Attention, AttentionBackward:
        make(**shape, dtypes=[dtype] * 3).verify()


@pytest.mark.kernels
@each_level
@covering(both_directions, value=FLOATS, locations=FLOATS, weights=FLOATS)
def test_mixed_float_types(make, value, locations, weights):
    make(channels=19, dtypes=[value, locations, weights]).verify()


@pytest.mark.kernels
@each_level
def test_float64_locations_keep_their_precision_beside_float32_data():
    width = 2**16
    value = (np.arange(width, dtype=np.float32) % 2).reshape(1, width, 1, 1)
    location = np.reshape([(60000.5 + 1e-3) / width, 0.5], (1, 1, 1, 1, 1, 2))
    result = deform_attention(value, [(1, width)], location, np.ones((1, 1, 1, 1, 1), np.float32))
    assert result == pytest.approx(1e-3, rel=1e-6)


@pytest.mark.kernels
@each_level
def test_more_pixels_than_float32_can_count():
    value = np.zeros((1, 2**24 + 4, 1, 1), np.float16)
    value[0, -3:, 0, 0] = 1, 2, 3
    locations = np.float32([[9, 9], [0.5, 0.5]]).reshape(1, 1, 1, 2, 1, 2)
    weights = np.ones((1, 1, 1, 2, 1), np.float32)
    assert deform_attention(value, [(1, 2**24 + 1), (1, 3)], locations, weights) == 2


@pytest.mark.kernels
@each_level
@covering(both_directions, floats, few_and_many)
def test_non_finite_and_huge_locations_give_0_with_gradients_of_0(make, dtype, queries):
    call = make(queries=queries, channels=17, dtypes=[dtype] * 3)
    locations = np.full_like(call["locations"], 0.5)
    for extreme in *NON_FINITE, *HUGE:
        with np.errstate(over="ignore"):
            locations[:, ::2, ..., 0] = locations[:, 1::2, ..., 1] = extreme
        for array in arrays_of(call.run(locations=locations)):
            assert not array.astype(np.float64).any()


@pytest.mark.kernels
@each_level
@both_directions
@few_and_many
def test_a_nan_reaches_only_what_it_is_summed_into(make, queries, rng):
    call = make(queries=queries)
    for name in call.arrays:
        call.map(lambda array: sprinkle(rng, array, [np.nan], 0.02), [name]).verify()


@both_directions
def test_shapes_and_counts_as_any_array(make):
    call = make(points=[2, 3])
    sizes, points = np.array(call["spatial_shapes"], np.uint16), np.array(call["points"])
    for arrange in *LAYOUTS.values(), Tensor.from_numpy:
        assert_all_same_bits(call.run(spatial_shapes=arrange(sizes), points=points), call.run())


@both_directions
def test_locations_and_weights_as_lists_of_integers(make):
    call = make(dtypes=DOUBLES).map(lambda array: array.astype(int).astype(float), FIELDS[1:])
    integers = call.map(lambda array: array.astype(int).tolist(), FIELDS[1:])
    assert_all_same_bits(integers.run(), call.run())


def test_equal_counts_are_the_plain_form():
    call = Attention()
    joined = call.map(lambda a: a.reshape(*a.shape[:3], 6, *a.shape[5:]), FIELDS[1:])
    assert_same_bits(joined.run(points=(3, 3)), call.run())


def test_wrt_chooses_the_gradients():
    call = AttentionBackward()
    every = call.run()
    for count in range(3):
        for names in itertools.combinations(FIELDS, count):
            for name, gradient in call.run(wrt=names)._asdict().items():
                if name in names:
                    assert_same_bits(gradient, getattr(every, name))
                else:
                    assert gradient is None


@seeded(30)
def test_the_gradients_of_value_and_weights_are_adjoints(rng):
    sizes = rng.integers(1, 8, (rng.integers(1, 6), 2)).tolist()
    most = dict(batch=3, queries=40, heads=4, channels=40)
    shape = {name: int(rng.integers(1, count + 1)) for name, count in most.items()}
    shape |= dict(sizes=sizes, points=rng.integers(0, 7, len(sizes)).tolist(), dtypes=DOUBLES)
    call = AttentionBackward(**shape)
    total, gradients = (Attention(**shape).run() * call["grad_output"]).sum(), call.run()
    assert (gradients.value * call["value"]).sum() == pytest.approx(total, abs=1e-10)
    assert (gradients.weights * call["weights"]).sum() == pytest.approx(total, abs=1e-10)


@both_directions
def test_no_samples_are_held_in_memory(make):
    call = make([(16, 16)], queries=512, heads=4, channels=32, points=8)
    tracemalloc.start()
    kept = call.run()
    results, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    del kept
    assert peak - results < 1.1 * call["value"].nbytes


@pytest.mark.parametrize(
    ("change", "error", "message"),
    [
        (dict(spatial_shapes=[(5, 6), (3, 3)]), ValueError, "add up to value's 36 pixels, got 39"),
        (dict(spatial_shapes=[(5, 6), (1, 1)]), ValueError, "add up"),
        (dict(spatial_shapes=[(-5, -6), (3, 2)]), ValueError, "negative"),
        (dict(spatial_shapes=[(7, 6), (3, -2)]), ValueError, "negative"),
        (dict(spatial_shapes=[(2**32, 2**32), (6, 6)]), ValueError, "add up"),
        (dict(spatial_shapes=[(6, 6)]), ValueError, "locations must have shape"),
        (dict(spatial_shapes=[30, 6]), ValueError, r"spatial_shapes must have shape \(L, 2\)"),
        (dict(spatial_shapes=[(5.0, 6), (3, 2)]), TypeError, "spatial_shapes must hold integers"),
        (dict(spatial_shapes=None), TypeError, "spatial_shapes"),
        (dict(value=np.ones((2, 36, 16))), ValueError, "value must have shape"),
        (dict(value=np.ones((2, 36, 2, 8), int)), TypeError, "value must be float16"),
        (dict(value=np.ones((1, 36, 2, 8))), ValueError, "locations must have shape"),
        (dict(value=np.ones((2, 36, 4, 4))), ValueError, "locations must have shape"),
        (dict(locations=np.ones((2, 7, 2, 2, 3, 3))), ValueError, "locations must have shape"),
        (dict(locations=np.ones((2, 7, 2, 6, 2))), ValueError, "or else points"),
        (dict(locations=np.ones((2, 7, 2, 2, 3, 2), complex)), TypeError, "locations must hold"),
        (dict(weights=np.ones((2, 7, 2, 2, 1))), ValueError, "weights must have shape"),
        (dict(points=[3, 3]), ValueError, "when points is given"),
        (dict(points=[6]), ValueError, "each of 2 levels"),
        (dict(points=[7, -1]), ValueError, "at least 0"),
        (dict(points=3), TypeError, "points must be a sequence"),
        (dict(points=[3.0, 3]), TypeError, "points"),
        (dict(points=[3, 2], locations=np.ones((2, 7, 2, 6, 2))), ValueError, r"points \(3, 2\)"),
    ],
)
def test_a_bad_argument_is_refused_before_anything_is_written(change, error, message):
    out = np.zeros((2, 7, 16), np.float32)
    with pytest.raises(error, match=message):
        Attention().run(**change, out=out)
    assert not out.any()
    with pytest.raises(error, match=message):
        AttentionBackward().run(**change)


def test_the_heads_of_out_must_be_joined():
    with pytest.raises(ValueError, match=r"out must have shape \(2, 7, 16\)"):
        Attention().run(out=np.empty((2, 7, 2, 8), np.float32))
