"""im2col and col2im."""

import numpy as np
import pytest

import cann_ops
from cann_ops._core import kernels
from tests import reference
from tests.cases import covering
from tests.ops.calls import Col2im, Im2col
from tests.routes import calls_of
from tests.support import (
    FLOATS,
    NON_FINITE,
    NUMBERS,
    ONE_OF_EACH_SIZE,
    assert_nothing_written_around,
    assert_same_bits,
    place,
    poisoned,
    sprinkle,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_kernel = pytest.mark.parametrize(
    ("make", "dtype"),
    [(Im2col, dtype) for dtype in ONE_OF_EACH_SIZE] + [(Col2im, dtype) for dtype in FLOATS],
    ids=lambda value: value.name,
)


@covering(every_kernel, stride=[1, 2, 3, 4, 5])
def test_rows_round_the_vector_widths(make, dtype, stride):
    for windows in [1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130]:
        for padding in (0, 1):
            width = (windows - 1) * stride + 3 - 2 * padding
            make((1, 2, 4, width), 3, dtype, stride=stride, padding=padding).verify()


@covering(every_kernel, size=[2, 3, 4, 7, 8, 14, 16, 32])
def test_patches(make, dtype, size):
    for across, spare in [(1, 0), (3, 1), (8, 0), (14, 0), (17, 1)]:
        make((2, 2, 2 * size, across * size + spare), size, dtype, stride=size).verify()


@covering(every_kernel, size=[(1, 1), (1, 4), (4, 1), (2, 2), (3, 4), (7, 7), (8, 8), (14, 14)])
def test_tiny_planes(make, dtype, size, threads):
    threads(3)
    for kernel, stride in [(1, 1), (3, 1), (3, 2), (5, 1)]:
        make((2, 17, *size), kernel, dtype, stride=stride, padding=kernel // 2).verify()


@covering(
    every_kernel,
    pytest.mark.parametrize(
        ("kernel", "geometry"),
        [
            ((5, 1), {"padding": (2, 0)}),
            ((1, 5), {"padding": (0, 2)}),
            ((2, 3), {"stride": (3, 1), "padding": (1, 4), "dilation": (4, 2)}),
            ((3, 3), {"padding": 2, "dilation": 2}),
            ((2, 2), {"padding": 25}),
            ((2, 2), {"padding": 20, "dilation": 30, "stride": 3}),
            ((1, 1), {"stride": 30}),
            ((11, 19), {}),
            ((13, 21), {"padding": 1}),
        ],
    ),
)
def test_uneven_geometry(make, dtype, kernel, geometry):
    make((2, 3, 11, 19), kernel, dtype, **geometry).verify()


@covering(
    pytest.mark.parametrize(
        ("shape", "kernel", "geometry"),
        [
            ((2, 70, 7, 7), 3, {"padding": 1}),  # channels
            ((3, 2, 1, 1), 1, {}),  # less than a line
            ((2, 2, 224, 224), 16, {"stride": 16}),  # rows of patches
            ((1, 2, 100, 96), 8, {"stride": 8, "padding": (9, 0)}),  # padded patches
            ((1, 2, 31, 33), 3, {"padding": 2}),  # rows of taps
            ((2, 2, 56, 56), 3, {"padding": 1}),  # taps
            ((1, 2, 64, 64), 2, {"padding": 1, "dilation": 2}),  # exactly a piece
            ((1, 1, 401, 391), 3, {"padding": 3, "stride": (2, 3)}),  # rows
            ((1, 1, 2, 40_001), 2, {"padding": 1}),  # parts of a row
        ],
    ),
    dtype=ONE_OF_EACH_SIZE,
)
def test_a_result_that_bypasses_the_cache(shape, kernel, geometry, dtype, threads, as_if_large):
    as_if_large(True)
    call = Im2col(shape, kernel, dtype, **geometry)
    expected = call.define()
    for count, misalignment in (1, 0), (3, 1), (2, 40):
        threads(count)
        out = place(poisoned(expected.shape, dtype), shift=misalignment)
        with calls_of(kernels.im2col, "unfold") as calls:
            assert_same_bits(call.run(out=out), expected)
        assert [streams for *_, streams, _ in calls] == [True]
        assert_nothing_written_around(out)


@pytest.mark.parametrize("make", [Im2col, Col2im])
def test_a_large_image_without_a_batch_axis(make):
    make((2, 150, 301), 3, padding=1).verify()


@pytest.mark.parametrize("dtype", [*NUMBERS, np.longdouble, np.clongdouble], ids=str)
def test_im2col_moves_every_number_type(dtype):
    call = Im2col((2, 3, 5, 6), 3, dtype, padding=1)
    np.testing.assert_array_equal(call.run(), call.define(), strict=True)


def test_im2col_keeps_every_nan_and_signed_zero():
    x = np.arange(2**16, dtype=np.uint16).view(np.float16).reshape(1, 256, 256)
    assert_same_bits(cann_ops.im2col(x, 2, padding=1), reference.im2col(x, 2, padding=1))


@pytest.mark.parametrize("dtype", FLOATS, ids=str)
@pytest.mark.parametrize("stride", [1, 2, 3])
def test_col2im_drops_what_falls_on_the_padding(dtype, stride):
    call = Col2im((2, 3, 9, 21), 3, dtype, stride=stride, padding=2)
    rng = np.random.default_rng(0)
    call.map(lambda columns: sprinkle(rng, columns, NON_FINITE)).verify()
