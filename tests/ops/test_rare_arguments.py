"""Types, formats and empty sizes that few callers pass."""

import numpy as np
import pytest

import cann_ops
from cann_ops import Format, Tensor
from tests.ops.calls import Deform, GridSampleBackward, Pack, Warp, one_of_each
from tests.support import assert_same_bits

CALLS = one_of_each()


@pytest.mark.parametrize(
    ("name", "argument"), [("sample2d", "grid"), ("warp2d", "coordinates"), ("deform", "offset")]
)
def test_long_double_coordinates(name, argument):
    call = CALLS[name]
    call.check(call.run(**{argument: call[argument].astype(np.longdouble)}))


@pytest.mark.skipif(np.longdouble().itemsize > 8, reason="longdouble is wider than float64")
def test_a_long_double_that_is_only_a_double():
    for call in one_of_each(np.float64).values():
        if "x" in call.arrays and call["x"].dtype == np.float64:
            call.check(call.run(x=call["x"].astype(np.longdouble)))
    x = np.arange(12).reshape(3, 4) * (1 + 2j)
    assert_same_bits(cann_ops.resize(x.astype(np.clongdouble), (5, 6)), cann_ops.resize(x, (5, 6)))


@pytest.mark.parametrize("convert", [np.uint64, np.array])
def test_a_fill_from_numpy_stays_exact(convert):
    call = Warp((5, 6), (9, 11), "displacement", np.uint64, "nearest", fill=2**64 - 3)
    call.check(call.run(fill=convert(call["fill"])))


@pytest.mark.parametrize("convert", [int, np.uint8, np.bool_])
@pytest.mark.parametrize("value", [False, True])
def test_a_flag_may_be_0_or_1(convert, value):
    call = CALLS["sample2d"].replace(align_corners=value)
    call.check(call.run(align_corners=convert(value)))


def test_one_gradient_of_no_points():
    result = GridSampleBackward((2, 3, 5, 6), (0, 3)).run(wrt=["x"])
    assert_same_bits(result.x, np.zeros((2, 3, 5, 6), np.float32))
    assert result.grid is None


def test_packed_tensors_must_agree_on_a_format():
    call = Pack([(2, 3, 4, 5)] * 3)

    def join(*labels):
        return cann_ops.pack(map(Tensor.from_numpy, call.arrays.values(), labels))

    call.check(join(Format.NHWC, Format.ND, Format.NHWC).numpy())
    with pytest.raises(ValueError, match=r"arrays\[2\].*NHWC"):
        join(Format.NHWC, Format.ND, Format.NCHW)


def test_pack_needs_a_sequence():
    with pytest.raises(TypeError, match="sequence"):
        cann_ops.pack(3)


class Unreadable:
    def __array__(self, dtype=None, copy=None):
        raise RuntimeError("on another device")


@pytest.mark.parametrize(
    ("name", "argument", "value", "error"),
    [
        ("sample2d", "grid", None, TypeError),
        ("sample2d", "grid", [[1], [1, 2]], ValueError),
        ("sample2d", "grid", Unreadable(), TypeError),
        ("sample2d", "align_corners", 2, TypeError),
        ("sample2d", "mode", 0, TypeError),
        ("sample2d-backward", "wrt", 1, TypeError),
        ("warp3d", "displacement", np.zeros((3, 4, 5)), ValueError),
    ],
)
def test_an_argument_of_the_wrong_kind_is_named(name, argument, value, error):
    with pytest.raises(error, match=f"^{argument} must"):
        CALLS[name].run(**{argument: value})


@pytest.mark.parametrize(
    ("argument", "value", "error"),
    [
        ("matrix", np.eye(2), ValueError),
        ("output_shape", 4, TypeError),
        ("output_shape", (4, 4, 4), ValueError),
        ("output_shape", (4, -1), ValueError),
    ],
)
def test_a_matrix_and_an_output_shape_that_do_not_fit(argument, value, error):
    with pytest.raises(error, match=f"^{argument} must"):
        Warp((5, 6), (4, 4), "matrix").run(**{argument: value})


def test_columns_out_needs_outputs_and_memory_of_its_own():
    call, columns = Deform((1, 2, 3, 3), 2, (1, 1)), np.empty((1, 9, 1, 2), np.float32)
    with pytest.raises(ValueError, match="columns_out needs"):
        call.run(weight=call["weight"][:0], bias=None, columns_out=columns)
    with pytest.raises(ValueError, match="columns_out must not overlap"):
        call.run(out=columns.reshape(1, 2, 3, 3), columns_out=columns)
