import itertools
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cann_ops import deform_attention, deform_attention_backward
from cann_ops.tensor import Tensor
from tests import reference
from tests.core.test_guard_pages import guarded
from tests.ops.deform.attention_calls import FIELDS, Attention, attention_calls
from tests.support import (
    CHANNEL_COUNTS,
    FLOATS,
    HUGE,
    LAYOUTS,
    NON_FINITE,
    WRITABLE_LAYOUTS,
    assert_nothing_written_around,
    assert_same_bits,
    overlapping,
    poisoned,
    sprinkle,
)

each_level = pytest.mark.usefixtures("level")
floats = pytest.mark.parametrize("dtype", FLOATS, ids=str)
# With many queries for its pixels, value is repacked.
few_and_many = pytest.mark.parametrize("queries", [3, 41])


def assert_all_same_bits(actual, expected):
    for one, other in zip(actual, expected, strict=True):
        assert_same_bits(one, other)


def test_the_reference_gradients_match_finite_differences():
    call = Attention(queries=2, batch=1, channels=2, points=[2, 1], dtypes=[float] * 3)
    call.locations += 1e-3  # off the pixels' centres, where the slope jumps
    exact = reference.deform_attention_backward(call.grad_output, *call.arguments, call.points)

    def loss(name, step):
        arrays = {field: getattr(call, field) for field in FIELDS}
        arrays[name] = arrays[name] + step
        result = reference.deform_attention(spatial_shapes=call.sizes, points=call.points, **arrays)
        return (result * call.grad_output).sum()

    for name, gradient in zip(FIELDS, exact, strict=True):
        step = 1e-6 * call.rng.normal(size=gradient.shape)
        assert (loss(name, step) - loss(name, -step)) / 2 == pytest.approx((gradient * step).sum())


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


@each_level
@few_and_many
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_any_number_of_channels(dtype, queries):
    for channels in *CHANNEL_COUNTS, 24, 31, 32, 48, 63, 64, 112:
        Attention(batch=1, queries=queries, channels=channels, dtypes=[dtype] * 3).check()


@each_level
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "shape",
    [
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
    ids=str,
)
def test_sizes_around_each_limit(shape, dtype):
    Attention(**shape, dtypes=[dtype] * 3).check()


@each_level
def test_every_mixture_of_floats():
    for dtypes in itertools.product(FLOATS, repeat=3):
        _, *gradients = Attention(channels=19, dtypes=dtypes).check()
        assert tuple(gradient.dtype for gradient in gradients) == dtypes


@each_level
def test_float64_locations_keep_their_precision_beside_float32_data():
    width = 2**16
    value = (np.arange(width, dtype=np.float32) % 2).reshape(1, width, 1, 1)
    location = np.reshape([(60000.5 + 1e-3) / width, 0.5], (1, 1, 1, 1, 1, 2))
    result = deform_attention(value, [(1, width)], location, np.ones((1, 1, 1, 1, 1), np.float32))
    assert result == pytest.approx(1e-3, rel=1e-6)


@each_level
def test_more_pixels_than_float32_can_count():
    value = np.zeros((1, 2**24 + 4, 1, 1), np.float16)
    value[0, -3:, 0, 0] = 1, 2, 3
    locations = np.float32([[9, 9], [0.5, 0.5]]).reshape(1, 1, 1, 2, 1, 2)
    weights = np.ones((1, 1, 1, 2, 1), np.float32)
    assert deform_attention(value, [(1, 2**24 + 1), (1, 3)], locations, weights) == 2


@each_level
@floats
@few_and_many
def test_non_finite_and_huge_locations_give_0_with_gradients_of_0(dtype, queries):
    call = Attention(queries=queries, channels=17, dtypes=[dtype] * 3)
    for extreme in *NON_FINITE, *HUGE:
        with np.errstate(over="ignore"):
            call.locations[...] = 0.5
            call.locations[:, ::2, ..., 0] = call.locations[:, 1::2, ..., 1] = extreme
        for array in call.forward(), *call.backward():
            assert not array.astype(np.float64).any()


@each_level
@pytest.mark.parametrize("name", [*FIELDS, "grad_output"])
@few_and_many
def test_a_nan_reaches_only_what_it_is_summed_into(name, queries):
    call = Attention(queries=queries)
    call.map(lambda array: sprinkle(call.rng, array, [np.nan], 0.02), [name]).check()


@each_level
@few_and_many
@pytest.mark.parametrize("layout", LAYOUTS)
def test_any_layout_gives_the_same_bits(layout, queries):
    call = Attention(queries=queries, channels=18)
    expected = call.forward(), *call.backward()
    call.map(LAYOUTS[layout])
    call.sizes = LAYOUTS[layout](np.array(call.sizes, np.uint16))
    assert_all_same_bits((call.forward(), *call.backward()), expected)


@few_and_many
@pytest.mark.parametrize("name", [*FIELDS, "grad_output"])
def test_broadcast_arguments(name, queries):
    for axis in range(getattr(Attention(), name).ndim):
        Attention(queries=queries).map(
            lambda array, axis=axis: np.broadcast_to(array.take([0], axis), array.shape), [name]
        ).check()


def test_lists_tensors_and_integers():
    call = Attention(points=[2, 3], dtypes=[float] * 3)
    call.map(lambda array: array.astype(int).astype(float), ["locations", "weights"])
    expected = call.forward(), *call.backward()
    call.points = np.array(call.points)
    call.map(lambda array: array.astype(int).tolist(), ["locations", "weights"])
    assert_all_same_bits((call.forward(), *call.backward()), expected)
    call.map(lambda array: Tensor.from_numpy(np.array(array)), [*FIELDS, "grad_output", "sizes"])
    assert_all_same_bits([t.numpy() for t in (call.forward(), *call.backward())], expected)


def test_equal_counts_are_the_plain_form():
    call = Attention()
    expected = call.forward()
    call.points = 3, 3
    call.map(lambda a: a.reshape(*a.shape[:3], 6, *a.shape[5:]), ["locations", "weights"])
    assert_same_bits(call.forward(), expected)


@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
@floats
def test_out(layout, dtype):
    call = Attention(channels=5, dtypes=[dtype] * 3)
    expected = call.forward()
    out = WRITABLE_LAYOUTS[layout](poisoned(expected.shape, dtype))
    assert call.forward(out=out) is out
    assert_same_bits(out, expected)
    assert_nothing_written_around(out)


@pytest.mark.parametrize("name", FIELDS)
def test_out_may_overlap_an_input(name):
    call = Attention(queries=70, sizes=[(20, 20)])
    expected = call.forward()
    array, out = overlapping(getattr(call, name), expected.shape, expected.dtype, 3)
    assert_same_bits(call.map(lambda _: array, [name]).forward(out=out), expected)


def test_wrt_chooses_the_gradients():
    call = Attention()
    every = call.backward()
    for count in range(3):
        for names in itertools.combinations(FIELDS, count):
            for name, gradient in call.backward(wrt=names)._asdict().items():
                if name in names:
                    assert_same_bits(gradient, getattr(every, name))
                else:
                    assert gradient is None


@pytest.mark.parametrize(
    "empty",
    [
        *({name: 0} for name in ("batch", "queries", "heads", "channels", "points")),
        dict(points=[0, 0]),
        dict(sizes=[]),
        dict(sizes=[(0, 0)]),
    ],
    ids=str,
)
def test_nothing_to_sample_gives_zeros(empty):
    call = Attention(**empty)
    result = call.forward(out=poisoned(call.grad_output.shape, np.float32))
    likes = call.grad_output, call.value, call.locations, call.weights
    assert_all_same_bits((result, *call.backward()), map(np.zeros_like, likes))


@each_level
@pytest.mark.parametrize(
    "shape",
    [
        dict(batch=1, heads=1, channels=70, queries=300),
        dict(batch=3, heads=5, channels=32, queries=50, sizes=[(30, 30)]),
    ],
    ids=["one-head", "in-place"],
)
@pytest.mark.parametrize("dtype", FLOATS[1:], ids=str)
def test_the_same_bits_at_every_thread_count(shape, dtype, threads):
    call = Attention(**shape, dtypes=[dtype] * 3)
    call.locations = call.rng.random(call.locations.shape).astype(dtype)
    threads(1)
    expected = call.forward(), *call.backward()
    for count in 2, 3, 7:
        threads(count)
        assert_all_same_bits((call.forward(), *call.backward()), expected)


@each_level
@pytest.mark.parametrize("at_end", [False, True])
@given(call=attention_calls(), data=st.data())
def test_any_call_beside_guard_pages(at_end, threads, call, data):
    def guard(array):
        axes = list(range(array.ndim))
        order = data.draw(st.sampled_from([axes, axes, axes[::-1]]))
        return guarded(array, at_end, order) if array.size else array

    threads(data.draw(st.integers(1, 3)))
    call.map(lambda array: sprinkle(call.rng, array, NON_FINITE + HUGE), ["locations"]).map(guard)
    result, *_ = call.check()
    assert_same_bits(call.forward(out=guard(np.zeros_like(result))), result)


@given(call=attention_calls())
def test_the_gradients_of_value_and_weights_are_adjoints(call):
    call.map(lambda array: array.astype(np.float64))
    total, gradients = (call.forward() * call.grad_output).sum(), call.backward()
    assert (gradients.value * call.value).sum() == pytest.approx(total, abs=1e-10)
    assert (gradients.weights * call.weights).sum() == pytest.approx(total, abs=1e-10)


def test_no_samples_are_held_in_memory():
    call = Attention([(16, 16)], queries=512, heads=4, channels=32, points=8)
    for run in call.forward, call.backward:
        tracemalloc.start()
        kept = run()
        results, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        del kept
        assert peak - results < 1.1 * call.value.nbytes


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
    call = Attention()
    names = "value", "spatial_shapes", "locations", "weights"
    arguments = dict(zip(names, call.arguments, strict=True)) | change
    out = np.zeros_like(call.grad_output)
    with pytest.raises(error, match=message):
        deform_attention(**arguments, out=out)
    assert not out.any()
    with pytest.raises(error, match=message):
        deform_attention_backward(call.grad_output, **arguments)


def test_a_bad_out_grad_output_or_wrt():
    call = Attention()
    with pytest.raises(ValueError, match=r"out must have shape \(2, 7, 16\)"):
        call.forward(out=np.empty((2, 7, 2, 8), np.float32))
    with pytest.raises(ValueError, match="wrt must hold names"):
        call.backward(wrt=["x"])
    with pytest.raises(ValueError, match="grad_output must have shape"):
        call.map(lambda array: array[:1], ["grad_output"]).backward()
