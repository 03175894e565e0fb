import gc
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cann_ops.tensor import DataType, Format, Tensor
from tests.support import (
    BFLOAT16,
    NUMBERS,
    WRITABLE_LAYOUTS,
    assert_nothing_written_around,
    assert_same_bits,
    random,
)

layouts = pytest.mark.parametrize("layout", WRITABLE_LAYOUTS.values(), ids=WRITABLE_LAYOUTS)


def counting(*shape, format=Format.ND):
    return Tensor.from_numpy(np.arange(np.prod(shape), dtype=np.int32).reshape(shape), format)


@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(-6, 6)), max_size=3),
    st.integers(-2, 26),
)
def test_a_view_is_accepted_exactly_if_it_stays_in_its_buffer(axes, offset):
    shape, strides = [size for size, _ in axes], [stride for _, stride in axes]
    places = [offset + int(np.dot(index, strides)) for index in np.ndindex(*shape)]

    def make():
        # Large enough for any dense shape, so that only the storage of 24 can refuse the view.
        buffer = np.arange(100, dtype=np.int16)
        return Tensor(buffer, shape, np.int16, strides=strides, offset=offset, storage_shape=[4, 6])

    if all(0 <= place < 24 for place in places):
        assert make().numpy().ravel().tolist() == places
    else:
        with pytest.raises(ValueError, match="must stay inside its 24 elements"):
            make()


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        ({"view_shape": (5,)}, ValueError, "buffer must have 20 bytes"),
        ({"storage_shape": (5,)}, ValueError, "buffer must have 20 bytes"),
        ({"view_shape": (2**62, 4)}, ValueError, "buffer must have"),
        ({"view_shape": (-1,)}, ValueError, "view_shape"),
        ({"view_shape": (2.0,)}, TypeError, "view_shape"),
        ({"view_shape": range(10**12)}, ValueError, "view_shape"),
        ({"strides": (1, 1)}, ValueError, "strides"),
        ({"strides": (2**62,)}, ValueError, "must stay inside"),
        ({"offset": 1}, ValueError, "must stay inside"),
        ({"offset": 2**64}, ValueError, "must stay inside"),
        ({"format": 99}, ValueError, "Format"),
        ({"buffer": [1, 2, 3, 4]}, TypeError, "buffer"),
        ({"buffer": np.zeros(8)[::2]}, ValueError, "C-contiguous"),
        ({"buffer": np.zeros(4, object)}, TypeError, "Python objects"),
        ({"buffer": memoryview(np.zeros(4, object))}, TypeError, "Python objects"),
    ],
)
def test_bad_arguments(arguments, error, message):
    with pytest.raises(error, match=message):
        Tensor(**{"buffer": bytes(16), "view_shape": (4,), "dtype": DataType.FLOAT} | arguments)


def test_the_buffer_is_borrowed_and_kept_alive():
    buffer = bytearray(8)
    tensor = Tensor(buffer, (2,), DataType.UINT8, strides=(-3,), offset=7)
    tensor.numpy()[...] = [1, 2]
    assert list(buffer) == [0, 0, 0, 0, 2, 0, 0, 1]
    with pytest.raises(BufferError):
        buffer.clear()
    del buffer
    gc.collect()
    assert tensor.numpy().tolist() == [1, 2]


def test_from_numpy_describes_the_memory_that_it_spans():
    memory = np.arange(24, dtype=np.float32)
    tensor = Tensor.from_numpy(memory.reshape(4, 6)[::-1, ::5], Format.NC)
    assert (tensor.strides, tensor.offset, tensor.storage_shape) == ((-6, 5), 18, (24,))
    assert (tensor.view_format, tensor.storage_format, tensor.c0) == (Format.NC, Format.NC, None)


def test_from_numpy_refuses_what_strides_in_elements_cannot_say():
    with pytest.raises(ValueError, match="whole 4-byte elements"):
        Tensor.from_numpy(np.zeros(3, "u1,f4")["f1"])


def test_changing_an_array_object_does_not_reach_the_tensor():
    array = np.zeros(8, np.uint8)
    tensor = Tensor.from_numpy(array)
    array.resize(2, 4)
    tensor.numpy().resize(4, 2)
    assert tensor.numpy().shape == (8,)


def test_exchange_makes_no_copy():
    array = np.arange(12.0).reshape(3, 4).T[::2]
    tensor = Tensor.from_dlpack(array)
    for shared in (tensor.numpy(), np.asarray(tensor), np.from_dlpack(tensor)):
        assert_array_equal(shared, array)
        assert np.shares_memory(shared, array)
    assert not np.shares_memory(np.array(tensor), array)
    assert np.asarray(tensor, np.int8).dtype == np.int8


@layouts
@pytest.mark.parametrize("dtype", NUMBERS, ids=str)
def test_contiguous_transpose_and_copy_from(layout, dtype):
    values = random(np.random.default_rng(0), (3, 9, 5), dtype)
    tensor = Tensor.from_numpy(layout(values), Format.NCL)

    dense = tensor.contiguous()
    assert (dense.strides, dense.storage_shape) == ((45, 5, 1), (3, 9, 5))
    assert dense.view_format == Format.NCL
    assert_same_bits(dense.numpy(), values)
    assert np.shares_memory(dense, tensor) == tensor.numpy().flags.c_contiguous

    transposed = tensor.transpose((2, 0, -2))
    assert (transposed.strides, transposed.view_format) == ((27, 9, 1), Format.ND)
    assert_same_bits(transposed.numpy(), values.transpose(2, 0, 1))

    target = layout(np.zeros_like(values))
    Tensor.from_numpy(target, Format.NCL).copy_from(tensor)
    assert_same_bits(target, values)
    assert_nothing_written_around(target)


def test_a_contiguous_alias_has_its_view_as_storage():
    tensor = Tensor(np.arange(10), (2, 1, 2), np.int64, strides=(2, 7, 1), offset=3).contiguous()
    assert (tensor.storage_shape, tensor.offset) == ((2, 1, 2), 0)
    assert tensor.numpy().ravel().tolist() == [3, 4, 5, 6]


def test_views_share_memory_and_follow_the_rules_for_labels():
    tensor = counting(1, 6, 1, 2, format=Format.NCHW)
    for view, shape, label in [
        (tensor.reshape((3, -1)), (3, 4), Format.ND),
        (tensor.reshape((2, 3, 2, 1)), (2, 3, 2, 1), Format.NCHW),
        (tensor.squeeze([]), (6, 2), Format.NCHW),
        (tensor.squeeze([1, -2, 2]), (1, 6, 2), Format.NCHW),
        (tensor.unsqueeze([-1, 1]), (1, 1, 6, 1, 2, 1), Format.NCHW),
        (tensor.reformat(Format.NHWC), (1, 6, 1, 2), Format.NHWC),
    ]:
        assert (view.view_shape, view.view_format, view.storage_format) == (shape, label, label)
        assert view.numpy().ravel().tolist() == list(range(12))
        assert np.shares_memory(view, tensor)
    assert tensor.view_format == Format.NCHW


def test_a_call_that_changes_nothing_returns_the_tensor():
    tensor = counting(2, 3)
    assert tensor.reshape((2, -1)) is tensor
    assert tensor.unsqueeze([]) is tensor
    assert tensor.cast(np.int32) is tensor
    assert tensor.to_format(Format.ND) is tensor


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: counting(2, 3).reshape((4, -1)), "cannot reshape"),
        (lambda: counting(2, 3).reshape((-2, 3)), "sizes of 1 or more"),
        (lambda: counting(0, 3).reshape((3, 0)), "sizes of 1 or more"),
        (lambda: Tensor.from_numpy(np.zeros((2, 3)).T).reshape((6,)), "contiguous"),
        (lambda: counting(2, 3).squeeze([2]), "dims must be from -2 to 1"),
        (lambda: counting(2, 3).unsqueeze([3]), "dims must be from -3 to 2"),
        (lambda: counting(2, 3).unsqueeze([0, -4]), "once"),
        (lambda: counting(2, 3).transpose([0, 0]), "once"),
        (lambda: counting(*[1] * 9).transpose(range(9)), "at most 8"),
        (lambda: counting(2, 3).reformat(Format.NCHW), "needs 4 axes"),
        (lambda: counting(2, 3).copy_from(counting(1, 3)), "source must have shape"),
        (lambda: counting(2, 3).copy_from(counting(2, 3, format=Format.NC)), "layout"),
        (lambda: Tensor(bytes(8), (2,), np.int32).copy_from(counting(2)), "read-only"),
    ],
)
def test_methods_refuse(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@given(st.lists(st.tuples(st.integers(1, 4), st.integers(-6, 6)), min_size=1, max_size=3))
def test_copy_from_refuses_exactly_the_views_that_overlap_themselves(axes):
    shape, strides = zip(*axes, strict=True)
    target = Tensor(np.zeros(120, np.int32), shape, np.int32, strides=strides, offset=60)
    places = [np.dot(index, strides) for index in np.ndindex(*shape)]
    if len(set(places)) == len(places):
        assert_array_equal(target.copy_from(counting(*shape)), counting(*shape))
    else:
        with pytest.raises(ValueError, match="must not overlap itself"):
            target.copy_from(counting(*shape))


def test_copy_from_does_not_cast():
    with pytest.raises(TypeError, match="source must have type FLOAT, got INT32"):
        Tensor.full((2,), 0, DataType.FLOAT).copy_from(counting(2))


def test_copy_from_takes_one_element_of_any_shape_and_its_own_memory():
    assert counting(1, 1).copy_from(Tensor.full((), 7, np.int32)).numpy().tolist() == [[7]]
    square = counting(3, 3)
    square.copy_from(Tensor.from_numpy(square.numpy().T))
    assert_array_equal(square, counting(3, 3).numpy().T)


@pytest.mark.parametrize("shape", [(), (0, 3), (2, 3)])
def test_full(shape):
    assert_same_bits(Tensor.full(shape, 1.5, DataType.BF16).numpy(), np.full(shape, 1.5, BFLOAT16))


def test_repr_shows_both_shapes_of_a_blocked_tensor():
    assert repr(counting(1, 3, 2, 2, format=Format.NCHW).to_format(Format.NC1HWC0)) == (
        "Tensor(view_shape=(1, 3, 2, 2), dtype=INT32, format=NCHW, storage_format=NC1HWC0, "
        "storage_shape=(1, 1, 2, 2, 8))"
    )


@pytest.mark.parametrize("protocol", range(pickle.HIGHEST_PROTOCOL + 1))
@pytest.mark.parametrize(
    "make",
    [
        lambda: Tensor.from_numpy(counting(4, 6).numpy()[::-2, 1:], Format.NC),
        lambda: Tensor(bytes(range(8)), (4,), DataType.BF16),
        lambda: Tensor.full((), 3, DataType.COMPLEX64),
        lambda: counting(0, 2),
        lambda: counting(1, 2, 2, 5, format=Format.NHWC).to_format(Format.NC1HWC0, 4),
        lambda: counting(2, 2, 5, 3, format=Format.HWCN).to_format(Format.FRACTAL_Z),
        lambda: counting(1, 2, 2, 2, 4, format=Format.NC1HWC0),
    ],
)
def test_pickle(make, protocol):
    tensor = make()
    copy = pickle.loads(pickle.dumps(tensor, protocol))
    assert repr(copy) == repr(tensor.contiguous())
    assert_same_bits(copy.numpy(), tensor.numpy())
    assert copy.numpy().flags.writeable


# Never edit this: it stands for the files that users have saved.
VERSION_1 = (
    b"\x80\x03ccann_ops.tensor\n_restore\n(K\x01C\x04\x07\x08\x09\x00"
    b"(K\x01K\x01K\x01K\x03t(K\x01K\x02K\x01K\x01K\x02tK\x02K\x01K\x03tR."
)


def test_a_pickle_of_version_1_opens():
    tensor = pickle.loads(VERSION_1)
    assert (tensor.dtype, tensor.storage_format, tensor.c0) == (DataType.INT8, Format.NC1HWC0, 2)
    assert (tensor.view_format, tensor.groups) == (Format.NHWC, 1)
    assert tensor.to_format(Format.NHWC).numpy().tolist() == [[[[7, 8, 9]]]]


def test_a_pickle_names_nothing_that_may_move():
    restore, state = pickle.loads(VERSION_1).__reduce__()
    assert (restore.__module__, restore.__name__) == ("cann_ops.tensor", "_restore")
    assert state == (1, b"\x07\x08\x09\x00", (1, 1, 1, 3), (1, 2, 1, 1, 2), 2, 1, 3)
    assert {type(field) for field in state} == {int, bytes, tuple}


def test_a_pickle_from_the_future_says_so():
    with pytest.raises(ValueError, match="version 9"):
        pickle.loads(VERSION_1.replace(b"(K\x01C", b"(K\x09C"))
