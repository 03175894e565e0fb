"""The strided copy, against NumPy's."""

import itertools
import sys

import numpy as np
import pytest

import cann_ops
from cann_ops._core import copy_into, is_below
from tests.cases import covering, seeded
from tests.support import (
    BFLOAT16,
    assert_nothing_written_around,
    assert_same_bits,
    in_any_layout,
    pick,
    place,
    poisoned,
    random,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

WORDS = ["u1", "u2", "u4", "u8", "c16"]


def check(source, target):
    copy_into(target, source)
    assert_same_bits(target.copy(), source.astype(target.dtype, order="C"))
    assert_nothing_written_around(target)


@covering(
    dtype=["f2", BFLOAT16, "f4", "f8", "i2", "i4", "i8", "u8"],
    shape=[(1,), (37,), (4096,), (3, 70, 41), (2, 90_000)],
)
def test_a_scan_sees_each_element_and_nothing_else(dtype, shape, threads):
    threads(3)
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    wild = [100] + [-100] * (dtype.kind != "u") + [np.nan, -np.inf] * (dtype.kind not in "iu")
    for steps in 1, -1, 2:
        order = rng.permutation(len(shape)).tolist()
        x = place(np.full(shape, 99, dtype), order, steps, shift=steps == -1)
        assert is_below(x, 100) and is_below(np.broadcast_to(x, (5, *shape)), 100)
        for at in 0, rng.integers(x.size), x.size - 1:
            for x.flat[at] in wild:
                assert not is_below(x, 100)
            x.flat[at] = 99


@covering(dtype=WORDS, short=[2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 31, 32, 33, 65])
def test_transposes_both_ways(dtype, short):
    for shape in (short, 1031), (1031, short):
        source = random(np.random.default_rng(short), shape, np.dtype(dtype))
        check(place(source, order=(1, 0)), place(poisoned(shape, dtype)))


@covering(dtype=WORDS, step=[2, 3, 4, 5, -1])
def test_every_nth_element(dtype, step):
    for length in 31, 32, 33, 34, 65:
        source = random(np.random.default_rng(length), (70, length), np.dtype(dtype))
        check(place(source, steps=(2, step)), place(poisoned(source.shape, dtype)))


@pytest.mark.parametrize("dtype", ["i2", "f2", "u4", "f4", "f8", "c8"])
@pytest.mark.parametrize("shape", [(1025,), (70, 257), (3, 41, 130)])
def test_swapping_bytes(dtype, shape, threads):
    threads(3)
    native = random(np.random.default_rng(0), shape, np.dtype(dtype))
    swapped = native.astype(native.dtype.newbyteorder())
    for source in swapped, np.asfortranarray(swapped), swapped[::-1]:
        check(source, place(poisoned(shape, dtype)))


@seeded(100)
def test_any_two_layouts(rng):
    shape = rng.integers(1, 19, pick(rng, [2, 3, 4]))
    floats = [np.dtype(np.float16), BFLOAT16, np.dtype(np.float32)]
    pairs = [*itertools.product(floats, floats), *[(np.dtype(w), np.dtype(w)) for w in WORDS]]
    from_type, to_type = pick(rng, pairs)
    source = random(rng, shape, from_type)
    check(in_any_layout(rng, source), in_any_layout(rng, poisoned(shape, to_type)))


@pytest.mark.parametrize("narrow", [np.dtype(np.float16), BFLOAT16])
@np.errstate(over="ignore", invalid="ignore")
def test_every_half_and_every_tie_between_two_converts_as_in_numpy(narrow):
    halves = np.arange(2**16, dtype=np.uint16).view(narrow)
    wide = np.empty(halves.shape, np.float32)
    copy_into(wide, halves)
    np.testing.assert_array_equal(wide, halves.astype(np.float32))

    ties = wide[:-1] / 2 + wide[1:] / 2
    beside = [np.nextafter(ties, np.float32(to)) for to in (-np.inf, np.inf)]
    values = np.concatenate([wide, ties, *beside, np.float32([65519.99, 65520, 3.4e38])])
    rounded = np.empty(values.shape, narrow)
    copy_into(rounded, values)
    np.testing.assert_array_equal(
        rounded.astype(np.float32), values.astype(narrow).astype(np.float32)
    )


def test_a_source_that_overlaps_is_read_first():
    square = np.arange(100 * 100.0).reshape(100, 100)
    expected = square.T.copy()
    copy_into(square, square.T)
    np.testing.assert_array_equal(square, expected)


@pytest.mark.parametrize("size", [3, 3000])
def test_rounding_to_half_is_silent_at_every_size(size):
    rounded = np.empty(size, np.float16)
    with np.errstate(all="raise"):
        copy_into(rounded, np.full(size, 1e9, np.float32))
    assert np.isposinf(rounded).all()


@pytest.mark.parametrize(("narrow", "spacing"), [(np.float16, 2.0**-10), (BFLOAT16, 2.0**-7)])
def test_a_float64_gradient_is_rounded_to_half_once(narrow, spacing):
    # Both slopes would become ties in float32, which would then round to the wrong, even side.
    slopes = 1 + spacing * np.array([0.5, 1.5]) + [2.0**-40, -(2.0**-40)]
    x = np.stack([np.zeros(2), 2 * slopes], axis=-1).reshape(2, 1, 1, 2)
    gradient = cann_ops.grid_sample_backward(
        np.ones((2, 1, 1, 1)), x, np.zeros((2, 1, 1, 2), narrow), align_corners=True
    ).grid
    assert gradient[:, 0, 0, 0].astype(float).tolist() == [1 + spacing] * 2


def test_elements_that_hold_references_are_not_copied_as_bytes():
    token, objects = object(), np.empty(1000, object)
    source = np.full(1000, token, object)
    before = sys.getrefcount(token)
    copy_into(objects, source)
    assert sys.getrefcount(token) == before + 1000
    words = np.array([str(i) * 30 for i in range(1000)], "T")
    assert cann_ops.ndimage.zoom(words, 1).tolist() == words.tolist()
