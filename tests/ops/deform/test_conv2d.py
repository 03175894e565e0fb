"""Deformable convolution: the function, the layer and the gradients."""

import itertools

import numpy as np
import pytest

import cann_ops
from tests import reference
from tests.cases import covering
from tests.ops.calls import Deform, DeformBackward, DeformLayer
from tests.support import (
    CHANNEL_COUNTS,
    FLOATS,
    HUGE,
    INTEGERS,
    NON_FINITE,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_nothing_written_around,
    assert_same_bits,
    overlapping,
    poisoned,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

both_directions = pytest.mark.parametrize("make", [Deform, DeformBackward])
every_entry = pytest.mark.parametrize("make", [Deform, DeformLayer, DeformBackward])
every_float = pytest.mark.parametrize("dtype", FLOATS, ids=str)
both_precisions = pytest.mark.parametrize("dtype", FLOATS[2:], ids=str)


@covering(every_entry, every_float, absent=[(), ("bias",), ("mask",), ("bias", "mask")])
def test_every_type_with_and_without_mask_and_bias(make, dtype, absent):
    make((2, 9, 6, 7), 5, dtype=dtype, padding=1).replace(**dict.fromkeys(absent)).verify()


@covering(both_directions, both_precisions)
def test_input_channel_counts(make, dtype):
    # With nine taps, 32 and 33 channels lie on either side of one reduction block of 288.
    for channels in [*CHANNEL_COUNTS, 31, 32]:
        make((1, channels, 4, 5), 3, dtype=dtype, padding=1).verify()
    for channels in (287, 288, 289, 577):
        make((1, channels, 3, 3), 3, (1, 2), dtype).verify()


@covering(both_directions, both_precisions, outputs=[*CHANNEL_COUNTS, 31, 32, 257])
def test_output_channel_counts(make, dtype, outputs):
    make((1, 3, 4, 5), outputs, dtype=dtype, padding=1).verify()


@covering(
    both_directions,
    both_precisions,
    pixels=[1, 2, 5, 6, 7, 8, 9, 11, 12, 13, 16, 17, 95, 96, 97, 193, 257, 576, 577],
)
def test_pixel_counts(make, dtype, pixels, threads):
    threads(3)
    make((2, 4, 2, pixels), 17, (2, 1), dtype).verify()


@both_directions
def test_images_of_1_to_4_pixels_a_side(make):
    for size, channels in itertools.product(itertools.product([1, 2, 3, 4], repeat=2), [1, 8]):
        make((2, channels, *size), 2, padding=1).verify()


# The layer runs the function's kernel, so one type is enough to check its packing.
@covering(
    pytest.mark.parametrize(
        ("make", "dtype"),
        [*itertools.product([Deform, DeformBackward], FLOATS), (DeformLayer, np.float32)],
    ),
    pytest.mark.parametrize(
        ("channels", "outputs", "groups", "offset_groups"),
        [
            (1, 1, 1, 1),
            (5, 5, 5, 1),
            (33, 33, 33, 3),
            (16, 32, 16, 16),
            (12, 6, 2, 3),
            (12, 6, 3, 2),
            (60, 68, 4, 6),
            (32, 7, 1, 4),
            (7, 20, 1, 7),
            (32, 2, 2, 1),
        ],
    ),
)
def test_groups(make, dtype, channels, outputs, groups, offset_groups):
    make((2, channels, 5, 6), outputs, (2, 3), dtype, groups, offset_groups, padding=1).verify()


@covering(
    every_entry,
    pytest.mark.parametrize(
        ("kernel", "geometry"),
        [
            ((1, 1), {}),
            ((5, 1), {"padding": (2, 0)}),
            ((1, 5), {"padding": (0, 2)}),
            ((3, 2), {"stride": (1, 3), "padding": (4, 1), "dilation": (3, 2)}),
            ((3, 3), {"stride": 20}),
            ((8, 8), {}),
            ((5, 13), {"padding": (0, 1)}),
            ((17, 17), {"padding": 4}),
        ],
    ),
)
def test_uneven_geometry_and_large_kernels(make, kernel, geometry):
    make((2, 6, 11, 13), 4, kernel, offset_groups=2, **geometry).verify()


@both_directions
def test_an_image_of_many_tiles(make, threads):
    threads(3)
    call = make((1, 10, 37, 41), 18, padding=1)
    call.verify()
    call.replace(offset=call["offset"] * 15).verify()


@covering(every_entry, argument=["offset", "weight", "bias", "mask"])
def test_mixed_float_types(make, argument):
    for dtype, other in itertools.permutations(FLOATS, 2):
        call = make((1, 4, 4, 5), 3, dtype=dtype, padding=1)
        call.replace(**{argument: call[argument].astype(np.float64).astype(other)}).verify()


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_integer_offsets_weights_and_masks(dtype):
    call = Deform((1, 4, 4, 5), 3, padding=1)
    call.map(lambda a: np.abs(a).astype(dtype), ["offset", "weight", "bias", "mask"]).verify()


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_float64_offsets_are_not_narrowed_to_the_type_of_x(dtype):
    call = Deform((1, 4, 4, 5), 3, dtype=dtype, padding=1)
    call.replace(offset=np.random.default_rng(0).normal(size=call["offset"].shape)).verify()


@covering(both_directions, every_float, channels=[1, 9])
def test_non_finite_and_huge_offsets_sample_zero(make, dtype, channels):
    call = make((2, channels, 5, 6), 3, dtype=dtype, padding=1)
    rng = np.random.default_rng(0)
    call.replace(offset=sprinkle(rng, call["offset"], NON_FINITE + HUGE, 0.3)).verify()


@covering(
    both_directions,
    every_float,
    pytest.mark.parametrize(("channels", "groups"), [(1, 1), (9, 9), (18, 2)]),
)
def test_only_in_bounds_corners_spread_nan(make, dtype, channels, groups):
    call = make((2, channels, 6, 7), groups, (1, 2), dtype, groups, padding=1)
    rng = np.random.default_rng(0)
    x = sprinkle(rng, call["x"], NON_FINITE, 0.05 / channels)
    x[0, 0, 0, 0] = x[-1, -1, -1, -1] = np.nan
    call.replace(x=x).verify()


def one_tap(positions):
    """Return arguments that sample the column (10, 20, 30) at the given rows."""
    x = np.tile(np.float32([10, 20, 30]).reshape(1, 1, 3, 1), (len(positions), 1, 1, 1))
    offset = np.zeros((len(positions), 2, 1, 1), np.float32)
    offset[:, 0, 0, 0] = positions
    return {"x": x, "offset": offset, "weight": np.ones((1, 1, 1, 1)), "stride": 3}


def test_samples_at_the_edge_blend_with_zeros():
    result = cann_ops.deform_conv2d(**one_tap([-1, -0.75, 2.5, 3]))
    assert result.ravel().tolist() == [0, 2.5, 15, 0]


def test_the_offset_gradient_at_whole_pixels_is_the_right_hand_one():
    arguments = one_tap([-2, -1, 0, 2, 3])
    gradients = cann_ops.deform_conv2d_backward(np.ones((5, 1, 1, 1), np.float32), **arguments)
    assert gradients.offset[:, 0].ravel().tolist() == [0, 10, 10, -30, 0]


@both_directions
@pytest.mark.parametrize("value", [0, -3, 100])
def test_a_mask_is_used_as_given(make, value):
    call = make((1, 4, 5, 6), 3, padding=1)
    call.replace(mask=sprinkle(np.random.default_rng(0), call["mask"], [value], 0.5)).verify()


@pytest.mark.parametrize("groups", [1, 2, 12])
def test_only_the_gradients_asked_for(groups):
    call = DeformBackward((2, 12, 5, 6), 12, groups=groups, offset_groups=3, padding=1)
    exact, error = call.define(), call.error()
    for count in range(len(exact)):
        for wrt in itertools.combinations(exact._fields, count):
            for name, gradient in call.run(wrt=wrt)._asdict().items():
                if name in wrt:
                    assert_close(gradient, getattr(exact, name), error[name])
                else:
                    assert gradient is None
    assert call.run(bias=None, mask=None, wrt=["bias", "mask"]) == (None,) * 5


def expected_columns(call):
    kernel = call["weight"].shape[2:]
    exact = reference.deform_columns(call["x"], call["offset"], kernel, 1, 1, 1, call["mask"])
    eps, x, _, mask = call.sizes()
    return exact, 8 * eps * x * mask


@covering(
    every_float,
    pytest.mark.parametrize(
        ("channels", "groups", "offset_groups"), [(3, 1, 1), (12, 2, 3), (9, 9, 1), (70, 1, 2)]
    ),
)
def test_columns_out(dtype, channels, groups, offset_groups, threads):
    threads(3)
    call = Deform((2, channels, 9, 11), 18, (3, 2), dtype, groups, offset_groups, padding=1)
    exact, error = expected_columns(call)
    for variant, layout in [
        *((call, layout) for layout in WRITABLE_LAYOUTS),
        (call.channels_last(), "dense"),
    ]:
        columns = WRITABLE_LAYOUTS[layout](poisoned(exact.shape, dtype))
        assert_same_bits(variant.run(columns_out=columns), variant.run())
        assert_close(columns, exact, error)
        assert_nothing_written_around(columns)


@pytest.mark.parametrize("argument", ["x", "offset", "weight", "bias", "mask"])
def test_columns_out_may_overlap_an_input(argument):
    call = Deform((2, 4, 11, 12), 3, padding=1)
    exact, error = expected_columns(call)
    shared, columns = overlapping(call[argument], exact.shape, np.float32)
    call.check(call.run(**{argument: shared}, columns_out=columns))
    assert_close(columns, exact, error)


def test_a_layer_keeps_its_own_weights_and_serves_any_input():
    first = Deform((1, 4, 5, 6), 6, dtype=np.float16, groups=2, padding=1)
    weight, bias = first["weight"].astype(np.float32), first["bias"].astype(np.float32)
    layer = cann_ops.DeformConv2d(weight, bias, padding=1)
    weight[...] = bias[...] = np.nan
    for dtype, shape, groups, offset_groups in [
        (np.float32, (1, 4, 5, 6), 2, 1),
        (np.float64, (3, 4, 9, 2), 2, 4),
        (np.float16, (1, 6, 4, 4), 3, 2),
        (np.float32, (2, 2, 5, 6), 1, 1),
    ]:
        call = Deform(shape, 6, (3, 3), dtype, groups, offset_groups, padding=1)
        call = call.replace(weight=first["weight"], bias=first["bias"])
        call.check(layer(call["x"], call["offset"], call["mask"]))


@pytest.mark.parametrize("channels", [1, 8, 40])
@pytest.mark.parametrize("offset", [(9, 0), (0, 9), (np.nan, 0), (0, -np.inf)])
def test_an_out_of_bounds_sample_is_0_whatever_its_mask(channels, offset):
    x, weight = np.full((1, channels, 2, 2), np.nan, np.float32), np.ones((1, channels, 1, 1))
    offsets = np.broadcast_to(np.reshape(offset, (1, 2, 1, 1)), (1, 2, 2, 2))
    mask = np.reshape([np.nan, np.inf, -np.inf, 1], (1, 1, 2, 2))
    assert not cann_ops.deform_conv2d(x, offsets, weight, mask=mask).any()
