"""pack against numpy.concatenate and numpy.stack."""

import itertools
import pickle
import sys

import numpy as np
import pytest

import cann_ops
from cann_ops._core import kernels
from tests.cases import covering
from tests.ops.calls import Pack
from tests.ops.ways import verify_in_every_way
from tests.routes import calls_of
from tests.support import (
    BFLOAT16,
    NUMBERS,
    ONE_OF_EACH_SIZE,
    assert_nothing_written_around,
    assert_same_bits,
    place,
    poisoned,
)

every_size = pytest.mark.parametrize("dtype", ONE_OF_EACH_SIZE, ids=str)


def verify_in_place(call, streams=False):
    """Narrow rows move with stores wider than a row, so watch the memory round the result too."""
    expected = call.define()
    out = place(poisoned(expected.shape, expected.dtype))
    with calls_of(kernels.pack, "pack") as calls:
        assert_same_bits(call.run(out=out), expected)
    assert [bypasses_the_cache for *_, bypasses_the_cache, _ in calls] == [streams]
    assert_nothing_written_around(out)


@pytest.mark.kernels
@covering(every_size, count=[1, 3])
def test_rows_of_1_to_70_elements(dtype, count, level, threads):
    threads(count)
    for width in range(1, 71):
        for widths in [(width, width), (width, 1), (2, width, 3)]:
            verify_in_place(Pack([(67, each) for each in widths], dtype, axis=1))


@pytest.mark.kernels
@every_size
def test_interleaving(dtype, level, threads):
    threads(2)
    for count, rows in itertools.product([1, 2, 3, 4, 5, 8, 9], [1, 7, 8, 9, 31, 32, 33, 5001]):
        verify_in_place(Pack([(rows,)] * count, dtype, axis=-1, new_axis=True))
        verify_in_place(Pack([(rows, count), (rows, 1)], dtype, axis=-1))


@pytest.mark.kernels
@covering(every_size, large=[False, True], count=[5, 15, 16, 17, 63, 64, 65, 130])
def test_many_narrow_arrays(dtype, large, count, level, threads, as_if_large):
    threads(3)
    as_if_large(large)
    for rows, width in itertools.product([3, 16, 65, 257, 1025], [1, 2]):
        verify_in_place(Pack([(rows, width)] * count, dtype, axis=1), streams=large)


@pytest.mark.kernels
@every_size
def test_a_result_that_bypasses_the_cache(dtype, level, threads, as_if_large):
    threads(3)
    as_if_large(True)
    for rows, widths in [(9001, (1, 1)), (9001, (3, 1)), (301, (33, 70)), (3, (9001, 5, 70_001))]:
        verify_in_place(Pack([(rows, width) for width in widths], dtype, axis=1), streams=True)


@pytest.mark.kernels
@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("count", [1, 3])
def test_thousands_of_arrays(axis, count, level, threads):
    threads(count)
    sizes = np.random.default_rng(0).integers(0, 5, 3000).tolist()
    verify_in_place(Pack([(size, 3) if axis == 0 else (3, size) for size in sizes], axis=axis))
    verify_in_place(Pack([(2, 3)] * 3000, axis=axis, new_axis=True))


@pytest.mark.kernels
@pytest.mark.parametrize("shapes", [[(1, 300_001), (1, 7)], [(3, 70_001), (3, 1), (3, 40_000)]])
def test_long_rows_split_between_threads(shapes, level, threads):
    threads(7)
    verify_in_place(Pack(shapes, axis=1))


@pytest.mark.kernels
@pytest.mark.parametrize("axis", range(-4, 4))
def test_every_axis(axis):
    shapes = np.tile([2, 3, 4, 5], (4, 1))
    shapes[:, axis] = [2, 0, 1, 7]
    Pack(shapes.tolist(), axis=axis).verify()
    Pack([(2, 3, 4)] * 3, axis=axis, new_axis=True).verify()


@pytest.mark.kernels
def test_edge_shapes():
    Pack([(0, 3), (0, 2)], axis=1).verify()
    Pack([(2, 0), (2, 0)], axis=1).verify()
    Pack([(1, 2) * 6] * 2, axis=7).verify()
    assert_same_bits(cann_ops.pack([1.0, 2.0], new_axis=True), np.array([1.0, 2.0]))


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [*NUMBERS, np.longdouble, np.clongdouble], ids=str)
def test_every_number_type(dtype):
    call = Pack([(5, 3), (5, 2)], dtype, axis=1)
    np.testing.assert_array_equal(call.run(), call.define(), strict=True)


def test_mixed_types_promote_as_in_numpy():
    types = [dtype for dtype in NUMBERS if dtype != BFLOAT16]
    for pair in [*itertools.product(types, repeat=2), (BFLOAT16, np.float32), ("i1", "u1", "f2")]:
        arrays = [np.arange(6).reshape(2, 3).astype(dtype) for dtype in pair]
        assert_same_bits(cann_ops.pack(arrays, 1), np.concatenate(arrays, 1))


@pytest.mark.kernels
@covering(dtype=[dtype for dtype in NUMBERS if dtype != BFLOAT16], other="?Bifd")
def test_a_small_input_of_another_type_in_any_layout(dtype, other, level, rng):
    call = Pack([(3, 2, 5), (3, 4, 5), (3, 1, 5)], dtype, axis=1)
    verify_in_every_way(rng, call.replace(array1=(rng.random((3, 4, 5)) * 3).astype(other)))


def python_calls(function, *arguments):
    events = []
    sys.setprofile(lambda frame, event, argument: events.append(event))
    try:
        function(*arguments)
    finally:
        sys.setprofile(None)
    return len(events)


@pytest.mark.parametrize("types", [["f4"], [">f4"], [BFLOAT16], ["f4", "f8", "i2"], ["l", "q"]])
def test_unpickled_arrays_are_not_looked_over_in_python(types):
    """Each has a type object of its own."""
    arrays = [np.full((2, 3), i).astype(types[i % len(types)]) for i in range(2000)]
    arrays = [pickle.loads(pickle.dumps(array)) for array in arrays]
    np.testing.assert_array_equal(cann_ops.pack(arrays), np.concatenate(arrays), strict=True)
    assert python_calls(cann_ops.pack, arrays) < 200


@pytest.mark.kernels
def test_byte_orders_are_not_taken_for_one_type():
    arrays = [np.arange(3, dtype=code) for code in ("<i4", ">i4", "<i4")]
    assert_same_bits(cann_ops.pack(arrays), np.tile(np.arange(3, dtype="i4"), 3))


@pytest.mark.kernels
def test_the_arrays_may_be_any_sequence():
    x = np.arange(24).reshape(2, 3, 4)
    assert_same_bits(cann_ops.pack(tuple(x)), np.concatenate(x))
    assert_same_bits(cann_ops.pack(x, 1), np.concatenate(x, 1))


@pytest.mark.kernels
def test_swapping_the_halves_of_out():
    x = np.arange(4000).reshape(100, 40)
    expected = np.roll(x, 15, axis=1)
    assert_same_bits(cann_ops.pack([x[:, -15:], x[:, :-15]], 1, out=x), expected)


@pytest.mark.kernels
def test_a_lone_bool_is_converted():
    result = cann_ops.pack([np.array(True), np.array(2, "f4")], new_axis=True)
    assert (result.dtype, result.tolist()) == (np.float32, [1, 2])
