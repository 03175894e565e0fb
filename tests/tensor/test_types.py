import itertools

import ml_dtypes
import numpy as np
import pytest

from cann_ops.tensor import DataType as T
from cann_ops.tensor import Tensor, combine_categories, promote_types
from cann_ops.tensor._cast import _CHUNK
from tests.support import BFLOAT16, FLOATS, INTEGERS, NUMBERS, assert_same_bits, run_python

FLOAT8 = [ml_dtypes.float8_e5m2, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e8m0fnu]
WIDE_UNSIGNED = [T.UINT16, T.UINT32, T.UINT64]


def member(dtype):
    return Tensor.from_numpy(np.zeros(1, dtype)).dtype


@pytest.mark.parametrize(
    "group",
    [
        ["?", "u1", "i1", "i2", "i4", "i8"],
        ["?", "u1", "i1", "f2", "f4", "f8", "c8", "c16"],
    ],
)
def test_promotion_agrees_with_numpy_where_no_float_has_to_widen(group):
    for a, b in itertools.product(group, repeat=2):
        assert promote_types(a, b) == member(np.promote_types(a, b))


@pytest.mark.parametrize("integer", [T.INT16, T.INT32, T.INT64])
@pytest.mark.parametrize("inexact", [T.FLOAT16, T.BF16, T.FLOAT, T.COMPLEX32, T.COMPLEX64])
def test_an_integer_never_widens_a_float(integer, inexact):
    assert promote_types(integer, inexact) == promote_types(inexact, integer) == inexact


@pytest.mark.parametrize(
    ("a", "b", "expected"),
    [
        (T.FLOAT16, T.BF16, T.FLOAT),
        (T.BF16, T.FLOAT, T.FLOAT),
        (T.FLOAT16, T.COMPLEX32, T.COMPLEX32),
        (T.BF16, T.COMPLEX32, T.COMPLEX64),
        (T.FLOAT, T.COMPLEX32, T.COMPLEX64),
        (T.DOUBLE, T.COMPLEX32, T.COMPLEX128),
        (T.FLOAT8_E5M2, T.FLOAT8_E5M2, T.FLOAT8_E5M2),
        (T.FLOAT8_E5M2, T.FLOAT, T.UNDEFINED),
    ],
)
def test_promotion_of_types_that_numpy_lacks(a, b, expected):
    assert promote_types(a, b) == promote_types(b, a) == expected


@pytest.mark.parametrize("unsigned", WIDE_UNSIGNED)
def test_wide_unsigned_types_promote_only_into_a_complex_on_their_right(unsigned):
    single = T.COMPLEX128 if unsigned == T.UINT64 else T.COMPLEX64
    defined = {unsigned: unsigned, T.COMPLEX64: single, T.COMPLEX128: T.COMPLEX128}
    for other in T:
        assert promote_types(unsigned, other) == defined.get(other, T.UNDEFINED)
        assert promote_types(other, unsigned) == (unsigned if other == unsigned else T.UNDEFINED)


@pytest.mark.parametrize(
    ("higher", "lower", "expected"),
    [
        (T.FLOAT16, T.DOUBLE, T.FLOAT16),
        (T.FLOAT, T.COMPLEX64, T.FLOAT),
        (T.HIFLOAT8, T.FLOAT, T.HIFLOAT8),
        (T.INT8, T.INT64, T.INT8),
        (T.INT32, T.BF16, T.BF16),
        (T.INT32, T.COMPLEX64, T.INT32),
        (T.COMPLEX64, T.DOUBLE, T.COMPLEX128),
        (T.BOOL, T.INT16, T.INT16),
        (T.UNDEFINED, T.INT16, T.INT16),
        (T.UNDEFINED, T.FLOAT, T.UNDEFINED),
    ],
)
def test_combine_categories(higher, lower, expected):
    assert combine_categories(higher, lower) is expected


@pytest.mark.parametrize("dtype", [None, "U3", object, ">f4", "datetime64[s]", 5, T.INT4])
def test_a_type_that_cannot_hold_data_is_refused(dtype):
    with pytest.raises((TypeError, ValueError), match=r"dtype|DataType"):
        Tensor.full((1,), 0, dtype)


@pytest.mark.parametrize("source", [*NUMBERS, *FLOAT8], ids=lambda dtype: np.dtype(dtype).name)
def test_every_cast_keeps_values_that_both_types_hold(source):
    values = [1, 1, 1, 1] if source == np.dtype(bool) else [1, 2, 4, 64]
    tensor = Tensor.from_numpy(np.array(values, np.float32).astype(source)[::-1])
    for target in [*NUMBERS, *FLOAT8]:
        expected = np.array(values[::-1], np.float32).astype(target)
        assert_same_bits(tensor.cast(target).numpy(), expected)


@pytest.mark.parametrize("source", FLOATS, ids=str)
@pytest.mark.parametrize("target", INTEGERS, ids=str)
def test_floats_truncate_and_saturate(source, target):
    edges = [2.0**bits * sign for bits in (7, 8, 15, 16, 31, 32, 63, 64) for sign in (1, -1)]
    with np.errstate(over="ignore"):
        values = np.array([0.9, -0.9, 2.5, -2.5, 127.5, np.inf, -np.inf, *edges]).astype(source)
    low, high = np.iinfo(target).min, np.iinfo(target).max
    expected = [int(min(max(float(value), low), high)) for value in values]
    tensor = Tensor.from_numpy(np.append(values, np.array(np.nan, source)))
    assert tensor.cast(target).numpy().tolist() == [*expected, 0]


@pytest.mark.parametrize("order", [(0, 1, 2), (2, 0, 1)], ids=["dense", "transposed"])
@pytest.mark.parametrize(
    ("source", "target"), [(T.FLOAT, T.INT8), (T.BF16, T.UINT16), (T.FLOAT8_E5M2, T.FLOAT16)]
)
def test_a_cast_in_chunks_equals_that_of_its_slices(source, target, order):
    values = np.random.default_rng(0).normal(0, 200, (47, 61, 53))
    values[::3, ::5] = np.nan
    array = Tensor.from_numpy(values).cast(source).numpy().transpose(order)
    assert array[0].size < _CHUNK < array.size / 2
    expected = np.stack([Tensor.from_numpy(part).cast(target).numpy() for part in array])
    assert_same_bits(Tensor.from_numpy(array).cast(target).numpy(), expected)


def test_floats_round_to_even():
    halfway = Tensor.from_numpy(np.array([257, 259, 2049, 2051], np.float32))
    assert halfway.cast(BFLOAT16).numpy()[:2].astype(int).tolist() == [256, 260]
    assert halfway.cast(T.FLOAT16).numpy()[2:].tolist() == [2048, 2052]


def test_integers_wrap_and_nan_is_true():
    assert Tensor.from_numpy([257, -129]).cast(T.INT8).numpy().tolist() == [1, 127]
    assert Tensor.from_numpy([np.nan, -0.0, 1j]).cast(T.BOOL).numpy().tolist() == [1, 0, 1]


def test_ml_dtypes_is_imported_only_when_needed():
    script = """
import sys
from cann_ops import acl
from cann_ops.tensor import DataType, Tensor
Tensor.full((2,), 1, DataType.FLOAT).cast(DataType.FLOAT16)
print("ml_dtypes" in sys.modules)
print(Tensor.full((2,), 1, DataType.BF16).numpy().dtype)
"""
    assert run_python("-c", script).split() == ["False", "bfloat16"]
