"""The helpers, used as CANN's batch normalisation uses them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from cann_ops import tensor_util as util
from cann_ops.tensor import DataType, Format, Tensor
from tests.support import place

EPS = 1e-5


def kernel(x, weight, bias):
    """Stand in for the NPU's kernel, which knows three layouts and wants float32 parameters."""
    channel_axes = {Format.NCHW: (1,), Format.NCDHW: (1,), Format.NDC1HWC0: (2, 5)}
    assert x.storage_format == weight.storage_format == bias.storage_format
    assert weight.dtype == bias.dtype == DataType.FLOAT
    values = x.numpy().astype(np.float32)
    reduced = tuple(set(range(values.ndim)) - set(channel_axes[x.storage_format]))
    mean = values.mean(reduced, keepdims=True)
    invstd = 1 / np.sqrt(values.var(reduced, keepdims=True) + np.float32(EPS))
    y = ((values - mean) * invstd * weight.numpy() + bias.numpy()).astype(x.numpy().dtype)
    return [
        Tensor(
            np.ascontiguousarray(array),
            like.view_shape,
            array.dtype,
            format=like.storage_format,
            storage_shape=like.storage_shape,
        )
        for array, like in [(y, x), (mean, weight), (invstd, weight)]
    ]


def batch_norm(x, weight, bias, out, saved_mean, saved_invstd, route):
    if 0 in x.view_shape:
        util.process_empty_tensor_with_value(saved_mean, 0)
        util.process_empty_tensor_with_value(saved_invstd, np.nan)
        return
    weight = weight or util.fill_scalar(x.view_shape[1], 1)
    bias = bias or util.fill_scalar(x.view_shape[1], 0)
    enter, leave = {
        "padded": (util.resize_from_nd, util.resize_to_nd),
        "slices": (util.resize_from_5d, util.resize_to_5d),
        "native": (lambda x: x.contiguous(), lambda y, x: y),
        "blocked": (
            lambda x: x.to_format(Format.NDC1HWC0, 16),
            lambda y, x: y.to_format(Format.NCDHW),
        ),
    }[route]
    native = route != "blocked"
    inner = enter(x)
    y, mean, invstd = kernel(
        inner, util.resize_from_1d(weight, inner, native), util.resize_from_1d(bias, inner, native)
    )
    out.copy_from(leave(y, x))
    util.resize_to_1d(mean, saved_mean, native)
    util.resize_to_1d(invstd, saved_invstd, native)


def strided(values, dtype, format=Format.ND):
    return Tensor.from_numpy(place(np.asarray(values, dtype), steps=2), format)


@pytest.mark.parametrize(("dtype", "tolerance"), [(np.float32, 1e-5), (np.float16, 2e-3)])
@pytest.mark.parametrize("affine", [True, False])
@pytest.mark.parametrize(
    ("shape", "format", "route"),
    [
        ((9, 5), Format.ND, "padded"),
        ((3, 5, 4), Format.NCL, "padded"),
        ((2, 5, 3, 4), Format.NCHW, "padded"),
        ((2, 19, 3, 4, 5), Format.NCDHW, "slices"),
        ((2, 19, 3, 4, 5), Format.NCDHW, "native"),
        ((2, 19, 3, 4, 5), Format.NCDHW, "blocked"),
    ],
)
def test_batch_norm(shape, format, route, affine, dtype, tolerance):
    rng = np.random.default_rng(0)
    channels = shape[1]
    x = strided(rng.normal(1, 2, shape), dtype, format)
    weight, bias = (strided(rng.normal(size=channels), dtype) if affine else None for _ in "wb")
    out = strided(np.zeros(shape), dtype, format)
    mean, invstd = (strided(np.zeros(channels), dtype) for _ in "mi")

    batch_norm(x, weight, bias, out, mean, invstd, route)

    values = np.moveaxis(x.numpy().astype(np.float64), 1, -1)
    rows = values.reshape(-1, channels)
    expected = (values - rows.mean(0)) / np.sqrt(rows.var(0) + EPS)
    if affine:
        expected = expected * weight.numpy() + bias.numpy()
    assert_allclose(out.numpy(), np.moveaxis(expected, -1, 1), tolerance, tolerance)
    assert_allclose(mean.numpy(), rows.mean(0), tolerance, tolerance)
    assert_allclose(invstd.numpy(), (rows.var(0) + EPS) ** -0.5, tolerance)


def test_batch_norm_of_an_empty_input():
    x = Tensor.full((0, 3, 4), 0, DataType.FLOAT16)
    mean, invstd = (strided([7, 7, 7], np.float16) for _ in "mi")
    batch_norm(x, None, None, x, mean, invstd, "padded")
    assert_array_equal(mean, [0, 0, 0])
    assert_array_equal(invstd, [np.nan] * 3)


def test_slices_are_ordered_by_batch_then_depth():
    values = np.arange(2 * 3 * 4 * 5 * 6).reshape(2, 3, 4, 5, 6)
    slices = util.resize_from_5d(Tensor.from_numpy(values)).numpy()
    assert_array_equal(slices, [values[n, :, d] for n in range(2) for d in range(4)])


def test_a_float32_parameter_is_aliased():
    weight = util.fill_scalar(3, 1)
    assert np.shares_memory(util.resize_from_1d(weight, weight, False), weight)


def test_fill_vector_and_get_all_dims():
    filled = util.fill_vector((2, 1, 3), Tensor.full((1, 1, 1), 0, DataType.INT16), 4.9)
    assert (filled.dtype, util.get_all_dims(filled)) == (DataType.INT16, (0, 1, 2))
    assert_array_equal(filled, np.full((2, 1, 3), 4))


def test_only_axes_of_size_one_can_be_dropped():
    assert util.resize_from_nd(Tensor.full((2, 3, 4, 5, 1), 0, "f4")).view_shape == (2, 3, 4, 5)
    with pytest.raises(ValueError, match="cannot reshape"):
        util.resize_from_nd(Tensor.full((2, 3, 4, 5, 2), 0, "f4"))
    with pytest.raises(ValueError, match=r"\[N, C, D, H, W\]"):
        util.resize_from_5d(Tensor.full((2, 3, 4, 5), 0, "f4"))
