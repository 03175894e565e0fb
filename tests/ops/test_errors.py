"""Bad input gets an error that names the argument, before anything is written."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import as_strided

import cann_ops
from cann_ops import Format, Tensor
from tests import reference
from tests.ops.calls import Col2im, Deform, Im2col, one_of_each
from tests.support import LAYOUTS, POISON, assert_same_bits, poisoned

CALLS = one_of_each()
SAMPLE = [name for name in CALLS if name.startswith("sample")]
DEFORM = [name for name in CALLS if name.startswith("deform")]
WARP = ["warp2d", "warp3d"]
RESIZE = ["resize2d", "resize3d"]
WINDOWS = ["im2col", "col2im"]
BACKWARD = [name for name in CALLS if "backward" in name]
FORWARD = [name for name in CALLS if name not in BACKWARD]


def as_type(dtype):
    return lambda array: array.astype(dtype)


def without_last(axis):
    return lambda array: np.delete(array, -1, axis)


def emptied(axis):
    return lambda array: array.take([], axis)


def labelled(label):
    return lambda array: Tensor.from_numpy(array, label)


def first(array):
    return array[0]


def unsqueezed(array):
    return array[None]


# On Windows and Apple's CPUs longdouble is float64, and is served.
WIDE = ["g", "G"] if np.longdouble().itemsize > 8 else []
# The calls, the argument, the error, and bad values or functions that spoil the good one.
MISTAKES = [
    (WINDOWS, "kernel_size", ValueError, [0, -1, (3, 0), (1, 2, 3), ()]),
    (WINDOWS, "kernel_size", TypeError, [2.0, "3", None, (3, 2.5)]),
    (WINDOWS + DEFORM, "stride", ValueError, [0, (1, -1), (1, 1, 1)]),
    (WINDOWS + DEFORM, "padding", ValueError, [-1, (0, -1), (1, 1, 2, 2)]),
    (WINDOWS + DEFORM, "dilation", ValueError, [0, (-1, 1)]),
    (WINDOWS + DEFORM, "stride", TypeError, [1.5, None]),
    (WINDOWS + DEFORM, "padding", TypeError, ["same", np.ones(2)]),
    (["im2col"], "x", ValueError, [unsqueezed, np.ones((4, 4)), emptied(2), emptied(3)]),
    (["im2col"], "x", ValueError, [labelled(Format.NHWC)]),
    (["im2col", *SAMPLE, *DEFORM, *WARP, *RESIZE], "x", TypeError, [as_type(object), as_type(str)]),
    (["col2im"], "columns", ValueError, [unsqueezed, without_last(1), without_last(2)]),
    (["col2im"], "columns", TypeError, [as_type(np.int32), as_type(np.complex64)]),
    (["col2im"], "output_size", ValueError, [0, (19, -21), (1, 19, 21)]),
    (["col2im"], "output_size", TypeError, [(19.0, 21.0)]),
    (SAMPLE + DEFORM, "x", TypeError, [as_type(np.int32), as_type(bool), *map(as_type, WIDE[:1])]),
    (SAMPLE + DEFORM, "x", TypeError, [as_type(np.complex64)]),
    (WARP, "x", TypeError, [*map(as_type, WIDE), as_type("m8[s]")]),
    (SAMPLE + DEFORM + WARP, "x", ValueError, [emptied(-1), emptied(-2), np.ones(5), 1.0]),
    (SAMPLE, "grid", ValueError, [first, without_last(0), without_last(-1)]),
    (SAMPLE, "grid", TypeError, [as_type(np.complex64), as_type(object)]),
    (SAMPLE + WARP, "mode", ValueError, ["cubic", "", "BILINEAR"]),
    (["sample3d", "sample3d-backward"], "mode", ValueError, ["bicubic"]),
    (SAMPLE, "mode", ValueError, ["label", "vote", "spline", "linear"]),
    (SAMPLE, "padding_mode", ValueError, ["mirror", "wrap", "hard", "extent"]),
    (WARP, "padding_mode", ValueError, ["grid-wrap", "extent-mirror", "loop"]),
    (WARP, "mode", TypeError, [3, None]),
    (WARP, "dtype", TypeError, ["text", "U3", "O", "M8[s]", *WIDE[:1], "c8", 1.5]),
    (SAMPLE + WARP, "padding_mode", ValueError, ["reflect", "constant"]),
    (BACKWARD, "grad_output", ValueError, [first, without_last(1), without_last(-1)]),
    (BACKWARD, "grad_output", TypeError, [as_type(np.complex64)]),
    (BACKWARD, "wrt", ValueError, [["input"], ["x", "grad_output"]]),
    (DEFORM, "offset", ValueError, [first, emptied(1), *map(without_last, range(4))]),
    (DEFORM, "mask", ValueError, [first, *map(without_last, range(4))]),
    (DEFORM, "weight", ValueError, [first, without_last(0), emptied(1), emptied(2)]),
    (DEFORM, "weight", ValueError, [np.ones((10, 4, 3, 2))]),
    (DEFORM, "bias", ValueError, [unsqueezed, without_last(0), 1.0]),
    (DEFORM, "offset", ValueError, [np.ones((2, 4 * 12, 10, 13))]),
    *((DEFORM, name, TypeError, [as_type(complex)]) for name in ("offset", "weight", "bias")),
    (DEFORM, "mask", TypeError, [as_type(object)]),
    (["warp3d"], "matrix", ValueError, [first, np.eye(3), np.eye(2, 3), np.eye(5)]),
    (["warp3d"], "matrix", ValueError, [np.ones((2, 3, 3)), np.ones((2, 3, 3, 4))]),
    (["warp3d"], "matrix", TypeError, [as_type(complex)]),
    (["warp3d"], "displacement", ValueError, [first, without_last(0)]),
    (["warp3d"], "displacement", TypeError, [as_type(complex)]),
    (["warp3d"], "coordinates", ValueError, [np.zeros((3, 6, 7, 9))]),
    (["warp2d"], "coordinates", ValueError, [None, without_last(0), np.zeros((4, 5)), 1.0]),
    (["warp2d"], "coordinates", TypeError, [as_type(complex)]),
    (["warp2d"], "matrix", ValueError, [np.eye(2, 3)]),
    (["warp2d"], "displacement", ValueError, [np.zeros((2, 19, 21))]),
    (WARP, "output_shape", ValueError, [(6, 7), (6, 7, 8), (6, 7, -9)]),
    (["warp3d"], "output_shape", TypeError, [(6.5, 7, 9)]),
    (WARP, "fill", ValueError, [1e39, [0, 1, 1e39], [1, 2], [], np.ones((1, 2, 3))]),
    (WARP, "fill", (TypeError, ValueError), [[[1, 2, 3], [1, 2]]]),
    (WARP, "fill", TypeError, ["0", None, 1j, [0, 1, "2"], [0, None, 2], np.ones(3, complex)]),
    (["pack"], "axis", ValueError, [3, -4, 2**63]),
    (["pack"], "axis", TypeError, [1.0, "1"]),
    (["pack"], "array1", ValueError, [first, without_last(0), without_last(2)]),
    (["pack"], "array1", TypeError, [as_type(object), as_type(str), as_type("m8[s]")]),
]


def assert_refused(call, error, match, like=None):
    """`like` is a correct call, from which `out` takes its shape."""
    good = (like or call).run()
    outputs = {} if isinstance(good, tuple) else {"out": poisoned(good.shape, good.dtype)}
    with pytest.raises(error, match=match):
        call.run(**outputs)
    assert all((out.view(np.uint8) == POISON).all() for out in outputs.values())


@pytest.mark.parametrize(
    ("name", "argument", "error", "value"),
    [
        pytest.param(name, argument, error, value, id=f"{name}-{argument}-{row}.{column}")
        for row, (names, argument, error, values) in enumerate(MISTAKES)
        for column, value in enumerate(values)
        for name in names
    ],
)
def test_a_bad_argument(name, argument, error, value):
    good = CALLS[name]
    bad = good.replace(**{argument: value(good[argument]) if callable(value) else value})
    assert_refused(bad, error, rf"\b{argument.replace('array1', 'arrays')}\b", like=good)


@pytest.mark.parametrize("name", FORWARD)
@pytest.mark.parametrize(
    ("spoil", "error"),
    [
        (without_last(-1), ValueError),
        (unsqueezed, ValueError),
        (np.ravel, ValueError),
        (LAYOUTS["read-only"], ValueError),
        (lambda out: as_strided(out, strides=(0, *out.strides[1:])), ValueError),
        (lambda out: as_strided(out, strides=[out.itemsize] * out.ndim), ValueError),
        (as_type(np.float64), TypeError),
        (as_type(np.int32), TypeError),
        (np.ndarray.tolist, TypeError),
    ],
)
def test_a_bad_out(name, spoil, error):
    out = spoil(np.full_like(CALLS[name].run(), 7))
    with pytest.raises(error, match=r"\bout\b"):
        CALLS[name].run(out=out)
    assert (np.asarray(out) == 7).all()


def test_columns_in_the_other_byte_order_are_served():
    both = [np.zeros((2, 130, 6, 6), f"{order}f4") for order in "<>"]
    for columns in both:
        CALLS["deform"].run(columns_out=columns)
    assert both[0].any() and np.array_equal(*both)


@pytest.mark.parametrize(
    ("spoil", "error"),
    [(without_last(1), ValueError), (LAYOUTS["read-only"], ValueError), (as_type(int), TypeError)],
)
def test_a_bad_columns_out(spoil, error):
    columns = spoil(np.zeros((2, 130, 6, 6), np.float32))
    call = CALLS["deform"]
    assert_refused(call.replace(columns_out=columns), error, "columns_out", like=call)
    assert not columns.any()


def test_a_bad_out_leaves_columns_out_untouched():
    columns = np.zeros((2, 130, 6, 6), np.float32)
    with pytest.raises(ValueError, match=r"\bout\b"):
        CALLS["deform"].run(out=np.zeros(3, np.float32), columns_out=columns)
    assert not columns.any()


@pytest.mark.parametrize("argument", ["offset", "mask"])
def test_a_field_of_the_input_size_names_the_expected_shape(argument):
    call = Deform((1, 2, 20, 20), 2, stride=2, padding=1)
    channels = call[argument].shape[1]
    with pytest.raises(ValueError, match=rf"\(1, {channels}, 10, 10\).*\(1, {channels}, 20, 20\)"):
        call.run(**{argument: np.zeros((1, channels, 20, 20))})


@pytest.mark.parametrize("name", ["sample2d", "sample2d-backward", "deform", "warp2d", "resize2d"])
def test_a_format_must_not_contradict_the_call(name):
    call = CALLS[name]
    planar = Tensor.from_numpy(call["x"], Format.NCHW)
    for changes in (
        {"x": planar, "channels_last": True},
        {"x": Tensor.from_numpy(call["x"], Format.NHWC), "channels_last": False},
        {"x": planar.to_format(Format.NC1HWC0)},
    ):
        assert_refused(call.replace(**changes), ValueError, "format", like=call)


@pytest.mark.parametrize("name", ["im2col", "pack"])
def test_blocked_tensors_are_not_moved_as_if_they_were_plain(name):
    blocked = Tensor.from_numpy(CALLS["im2col"]["x"], Format.NCHW).to_format(Format.NC1HWC0)
    with pytest.raises(ValueError, match="format"):
        cann_ops.pack([blocked]) if name == "pack" else cann_ops.im2col(blocked, 1)


def test_a_window_larger_than_the_padded_image():
    # Division that truncates would find one window here: (2 - 3) / 2 + 1.
    x, offset, weight = np.ones((1, 1, 2, 2)), np.zeros((1, 18, 1, 1)), np.ones((1, 1, 3, 3))
    for function, arguments in [
        (cann_ops.im2col, (x, 3)),
        (cann_ops.col2im, (np.ones((1, 9, 1)), 2, 3)),
        (cann_ops.deform_conv2d, (x, offset, weight)),
        (cann_ops.deform_conv2d_backward, (np.ones((1, 1, 1, 1)), x, offset, weight)),
    ]:
        with pytest.raises(ValueError, match=r"kernel|window"):
            function(*arguments, stride=2)


@pytest.mark.parametrize("size", [2**31, 2**32 + 1, 2**62, 2**63 - 1, 2**63, 2**64 + 1])
@pytest.mark.parametrize(
    "call",
    [Im2col((1, 2, 3, 3), 1), Col2im((1, 2, 3, 3), 1), Deform((1, 2, 3, 3), 2, (1, 1))],
    ids=lambda call: call.name,
)
def test_huge_geometry_is_refused_or_right(call, size):
    for impossible in ["padding", *call.arguments.keys() & {"kernel_size"}]:
        with pytest.raises(ValueError):
            call.run(**{impossible: size})

    # Each of these means the same as the small geometry beside it.
    one_window = call.map(lambda a: a[..., :1, :1], ["offset", "mask"])
    for variant, huge, small in [
        (call, {"dilation": size}, {}),
        (one_window.map(lambda a: a[..., :1], ["columns"]), {"stride": size}, {"stride": 3}),
        (call, {"stride": size, "padding": size}, {"stride": 9, "padding": 9}),
    ]:
        try:
            result = variant.run(**huge)
        except ValueError:
            continue
        variant.replace(**small).check(result)


def test_a_huge_output_shape_is_refused():
    with pytest.raises(ValueError):
        cann_ops.warp(np.ones((2, 2)), matrix=np.eye(2, 3), output_shape=(2**32, 2**32))


def test_pack_needs_arrays_that_fit_together():
    with pytest.raises(ValueError, match="arrays"):
        cann_ops.pack([])
    with pytest.raises(ValueError, match=r"arrays|axis"):
        cann_ops.pack([1.0, 2.0])
    with pytest.raises(ValueError, match="arrays"):
        cann_ops.pack([np.ones(2), np.ones(3)], new_axis=True)
    with pytest.raises(ValueError, match="axis"):
        cann_ops.pack([np.ones(2), np.ones(2)], 2, new_axis=True)


@pytest.mark.parametrize(
    ("dtype", "fill"),
    [
        (np.uint8, -1),
        (np.uint8, 256),
        (np.int16, 0.5),
        (np.int32, np.nan),
        (np.int64, np.inf),
        (np.int64, 2**63),
        (np.int64, 2.0**63),
        (np.uint64, 2**64),
        (bool, 2),
        (np.float16, 1e5),
        (np.float64, 10**400),
    ],
    ids=lambda value: str(value)[:24],
)
def test_a_fill_that_the_type_cannot_hold(dtype, fill):
    with pytest.raises(ValueError, match="fill"):
        cann_ops.warp(np.ones((2, 2), dtype), matrix=np.eye(2, 3), fill=fill)


def test_a_fill_must_fit_the_results_type_rather_than_the_inputs():
    good = CALLS["warp2d"].replace(dtype=np.uint8)
    for fill in np.nan, -1, [0, 0.5, 1]:
        assert_refused(good.replace(fill=fill), ValueError, "fill.*uint8", like=good)


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_stack_needs_a_matrix_for_each_item(count):
    good = CALLS["warp3d"]
    bad = good.replace(matrix=np.ones((count, 3, 4)))
    assert_refused(bad, ValueError, f"matrices.*got {count} for 2", like=good)
    with pytest.raises(ValueError, match="matrices"):
        bad.run(x=good["x"][0, 0])


def test_what_complex_numbers_cannot_do():
    good = CALLS["warp2d"].map(as_type(np.complex64), ["x"])
    for mode in "label", "vote":
        assert_refused(good.replace(mode=mode), TypeError, rf"\bx\b.*{mode}", like=good)
    assert_refused(good.replace(dtype=np.float32), TypeError, "dtype.*complex", like=good)
    assert_refused(good.replace(fill=1e39j), ValueError, "fill", like=good)


def test_out_must_have_the_type_asked_for():
    good = CALLS["warp2d"]
    assert_refused(good.replace(dtype=np.float64), TypeError, r"\bout\b", like=good)


def test_a_3x3_matrix_needs_something_to_show_that_it_is_planar():
    x = np.arange(60, dtype=np.uint8).reshape(3, 4, 5)
    matrix = np.array([[1, 0, 1], [0, 1, 0], [0, 0, 1]])
    with pytest.raises(ValueError, match=r"matrix.*\(2, 3\).*\(3, 4\)"):
        cann_ops.warp(x, matrix=matrix)
    expected = reference.warp(x, matrix=matrix[:2])
    assert_same_bits(cann_ops.warp(x[0], matrix=matrix), expected[0])
    assert_same_bits(cann_ops.warp(x, matrix=matrix, output_shape=(4, 5)), expected)
    assert_same_bits(cann_ops.warp(x, matrix=matrix, displacement=np.zeros((2, 4, 5))), expected)
    image = cann_ops.warp(x.transpose(1, 2, 0), matrix=matrix, channels_last=True)
    assert_same_bits(image, expected.transpose(1, 2, 0))
