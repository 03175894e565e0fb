"""Arguments that are not plain arrays: masked ones, DLPack producers, and other classes."""

import re
import warnings
from pathlib import Path

import dask.array as da
import ml_dtypes
import nibabel
import numpy as np
import pandas
import PIL.Image
import pytest
import scipy.sparse
import tifffile

import cann_ops
from cann_ops import DataType, Tensor, acl, tensor_util
from tests.cases import covering
from tests.ops import calls
from tests.support import assert_same_bits, run_python

CALLS = calls.one_of_each()
each_argument = pytest.mark.parametrize(
    ("name", "argument"), [(name, array) for name in CALLS for array in CALLS[name].arrays]
)


def spelled(argument):
    """A pattern for the start of a message about one of a call's arrays."""
    return "^" + re.escape(re.sub(r"array(\d)", r"arrays[\1]", argument))


def assert_same_results(actual, expected):
    if not isinstance(expected, tuple):
        actual, expected = [actual], [expected]
    for one, other in zip(actual, expected, strict=True):
        assert type(one) is np.ndarray
        assert_same_bits(one, other)


def masked(array):
    return np.ma.array(array, mask=np.arange(array.size).reshape(array.shape) == 1)


@each_argument
def test_masked_elements_are_refused(name, argument):
    call = CALLS[name].map(masked, [argument])
    if isinstance(call, calls.Resampling) and argument == "x":
        assert np.ma.isMaskedArray(call.run())
        return
    with pytest.raises(ValueError, match=rf"{spelled(argument)} has masked.*\.filled\(\)"):
        call.run()


class Variable:
    """Gives a masked array when read, as a variable of a netCDF file does."""

    def __array__(self, dtype=None, copy=None):
        return masked(np.ones(2))


@pytest.mark.parametrize(
    ("argument", "use"),
    [
        ("out", lambda m: cann_ops.pack([np.ones(2)], out=m)),
        ("x[0][1]", lambda m: cann_ops.im2col([([1, 2], m)], 1)),
        ("arrays[0]", lambda m: cann_ops.pack([Variable()])),
        ("array", lambda m: Tensor.from_numpy(m)),
        ("buffer", lambda m: Tensor(m, (2,), DataType.DOUBLE)),
        ("value", lambda m: Tensor.full((2,), m[1], DataType.DOUBLE)),
        ("source", lambda m: Tensor.from_dlpack(m)),
        ("arrays[0]", lambda m: cann_ops.pack([da.from_array(m)])),
        ("fill", lambda m: cann_ops.warp(np.ones((2, 5, 5)), matrix=np.eye(2, 3), fill=m)),
    ],
)
def test_other_ways_in_for_a_mask(argument, use):
    with pytest.raises(ValueError, match=f"^{re.escape(argument)} has masked"):
        use(masked(np.ones(2)))


def test_acl_makes_no_tensor_of_masked_elements():
    assert acl.aclCreateTensor([2], acl.ACL_DOUBLE, None, 0, 2, [2], masked(np.ones(2))) is None
    assert ".filled()" in acl.aclGetRecentErrMsg()


@pytest.mark.parametrize("dtype", [d for d in DataType if re.match("BF|FLOAT(8|16|$)", d.name)])
@pytest.mark.parametrize("length", [5, 500_000])
def test_any_true_byte_is_1(dtype, length):
    truths = np.full(length, 255, np.uint8).view(bool)
    converted = Tensor.from_numpy(truths).cast(dtype).numpy()
    assert (converted.astype(float) == 1).all()
    assert (cann_ops.pack([truths, converted]).astype(float) == 1).all()


@pytest.mark.parametrize(
    "use",
    [
        lambda x: cann_ops.warp(x, matrix=np.eye(2, 3)),
        lambda x: cann_ops.resize(x, (2, 2)),
        lambda x: cann_ops.dask.resize(x, (2, 2)),
        lambda x: cann_ops.ndimage.zoom(x, 2),
        lambda x: cann_ops.ndimage.spline_filter(x),
    ],
)
def test_a_container_is_named_with_what_to_pass(use, tmp_path):
    tifffile.imwrite(tmp_path / "stack.tif", np.ones((6, 8, 9), np.float32))
    with tifffile.TiffFile(tmp_path / "stack.tif") as file:
        for x, message in [
            (file.series[0], r"TiffPageSeries.*asarray\(\)"),
            (pandas.DataFrame({"a": [1, None], "b": [1, 2]}, dtype="Int64"), "DataFrame.*to_numpy"),
            (nibabel.Nifti1Image(np.ones((5, 5, 5)), np.eye(4)), "Nifti1Image.*get_fdata"),
        ]:
            with pytest.raises((TypeError, RuntimeError), match=message):
                use(x)


@pytest.mark.parametrize("mask", [np.ma.nomask, False])
def test_nothing_masked_gives_no_warning(mask):
    with warnings.catch_warnings(action="error"):
        assert cann_ops.pack([np.ma.array([1, 2], mask=mask)]).tolist() == [1, 2]


def test_ordinary_calls_do_not_import_masked_arrays_or_pytorch():
    program = """import sys, cann_ops
cann_ops.im2col([[[1.0]]], 1)
cann_ops.Tensor.from_dlpack(cann_ops.Tensor.full((2,), 1, cann_ops.DataType.BF16))
print({"numpy.ma", "torch"} & set(sys.modules))"""
    assert run_python("-c", program).strip() == "set()"


class OnlyDLPack:
    def __init__(self, array):
        self._tensor = Tensor.from_numpy(array)

    def __dlpack__(self, **options):
        return self._tensor.__dlpack__(**options)


class OnlyLegacyDLPack(OnlyDLPack):
    def __dlpack__(self, stream=None):
        return super().__dlpack__()


@covering(
    name=CALLS, dtype=[np.float32, ml_dtypes.bfloat16], producer=[OnlyDLPack, OnlyLegacyDLPack]
)
def test_dlpack_alone_serves_for_every_input(name, dtype, producer):
    call = CALLS[name].map(lambda array: array.astype(dtype))
    assert_same_results(call.map(producer).run(), call.run())


NIFTI = nibabel.Nifti1Image(np.ones((2, 2, 2), np.float32), np.eye(4))


@each_argument
def test_any_argument_of_the_wrong_class_is_named(name, argument):
    pattern = rf"{spelled(argument)} .*got nibabel\.nifti1\.Nifti1Image; .*get_fdata"
    with pytest.raises(TypeError, match=pattern):
        CALLS[name].run(**{argument: NIFTI})


# Stands in for the class of a package that the tests do not need.
ItkImage = type("Image", (), {"__module__": "SimpleITK.SimpleITK", "GetPixelID": None})


@pytest.mark.parametrize(
    ("value", "pattern"),
    [
        (scipy.sparse.csr_array(np.eye(2)), r"scipy\.sparse\.\S*csr_array; .*toarray"),
        (ItkImage(), r"SimpleITK\.SimpleITK\.Image.*GetArrayFromImage"),
        ({"image": np.ones(2)}, "dict; .*values"),
        ((row for row in np.eye(2)), "generator; .*list"),
        ("scan.nii", "str; .*numpy.ndarray"),
        (Path("scan.nii"), r"pathlib\.\S*Path; .*file"),
        (b"ab", "bytes; .*frombuffer"),
        ({1.0}, "set; .*numpy.ndarray"),
        ([NIFTI], r"list holding nibabel\.nifti1\.Nifti1Image; .*get_fdata"),
        ([2**70], "list holding int; .*64 bits"),
        ([1.0, None], "list holding NoneType"),
        ([1.0, "2"], "list holding str"),
    ],
)
@pytest.mark.parametrize("use", [Tensor.from_numpy, lambda x: cann_ops.im2col(x, 1)])
def test_a_message_names_the_class_and_what_to_pass(use, value, pattern):
    with pytest.raises(TypeError, match=f"got {pattern}"):
        use(value)


@pytest.mark.parametrize(
    "use",
    [
        lambda image: cann_ops.pack([np.ones(2)], out=image),
        lambda image: Tensor(image, (2,), DataType.UINT8),
        lambda image: Tensor.full((2,), 0, DataType.UINT8).copy_from(image),
        Tensor.from_dlpack,
        tensor_util.get_all_dims,
        tensor_util.resize_from_nd,
        tensor_util.resize_from_5d,
        lambda image: tensor_util.resize_from_1d(image, image, True),
        lambda image: tensor_util.resize_to_1d(image, image, True),
        lambda image: tensor_util.resize_to_nd(image, image),
        lambda image: tensor_util.resize_to_5d(image, image),
        lambda image: tensor_util.fill_vector([2], image, 0),
        lambda image: tensor_util.process_empty_tensor_with_value(image, 0),
    ],
)
def test_where_an_array_like_is_not_enough(use):
    with pytest.raises(TypeError, match=r"got PIL\.Image\.Image; .*numpy"):
        use(PIL.Image.new("L", (2, 2)))


@pytest.mark.parametrize(
    ("use", "advice"),
    [
        (acl.aclGetViewShape, "Tensor.from_numpy"),
        (acl.aclDestroyAclOpExecutor, "GetWorkspaceSize"),
        (lambda x: acl.aclnnCatGetWorkspaceSize(x, 0, tensor_util.fill_scalar(2, 0)), "a list"),
    ],
)
def test_the_messages_of_acl(use, advice):
    use(np.ones(2))
    assert re.search(rf"got numpy\.ndarray; .*{advice}", acl.aclGetRecentErrMsg().splitlines()[0])
