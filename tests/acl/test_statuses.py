"""Phase 1: one good call for each operator, and the status that each change to it earns."""

import numpy as np
import pytest

from cann_ops import acl
from cann_ops.tensor import DataType as T
from cann_ops.tensor import Format, Tensor
from tests.acl.calls import INNER_NULLPTR, INVALID, NULLPTR, TILING, plan
from tests.acl.calls import described as t

WINDOW = dict(kernel_size=(3, 3), dilation=(1, 1), padding=(0, 0), stride=(1, 1))
MODES = dict(interpolation_mode=0, padding_mode=0, align_corners=False)
IMAGE = dict(input=t(2, 3, 5, 6), grid=t(2, 7, 8, 2), **MODES)
VOLUME = dict(input=t(2, 3, 4, 5, 6), grid=t(2, 1, 7, 8, 3), **MODES)


def gradients(forward, grad_output):
    same = dict(input_grad=forward["input"], grid_grad=forward["grid"])
    return dict(grad_output=grad_output, **forward, output_mask=(True, True), **same)


GOOD = {
    "aclnnIm2Col": dict(x=t(1, 2, 5, 5), out=t(1, 18, 9))
    | dict(kernel_h=3, kernel_w=3, stride_h=1, stride_w=1)
    | dict(pad_h=0, pad_w=0, dilation_h=1, dilation_w=1),
    "aclnnIm2col": dict(x=t(1, 2, 5, 5), **WINDOW, out=t(1, 18, 9)),
    "aclnnIm2colBackward": dict(
        grad_output=t(1, 18, 9), input_size=(5, 5), **WINDOW, out=t(1, 2, 5, 5)
    ),
    "aclnnGridSampler2D": dict(**IMAGE, out=t(2, 3, 7, 8)),
    "aclnnGridSampler3D": dict(**VOLUME, out=t(2, 3, 1, 7, 8)),
    "aclnnGridSampler2DBackward": gradients(IMAGE, t(2, 3, 7, 8)),
    "aclnnGridSampler3DBackward": gradients(VOLUME, t(2, 3, 1, 7, 8)),
    "aclnnDeformableConv2dV2": dict(x=t(1, 5, 5, 4), offset=t(1, 3, 3, 18), mask=t(1, 3, 3, 9))
    | dict(weight=t(6, 3, 3, 4), bias=t(6), **WINDOW, groups=1, deformable_groups=1)
    | dict(modulated=True, with_bias=True, y=t(1, 3, 3, 6), offset_output=t(1, 9, 9, 4)),
    "aclnnPackV2": dict(x=t(2, 3), y=t(2, 3), d=0, z=t(4, 3)),
    "aclnnCat": dict(tensors=[t(2, 3), t(1, 3)], dim=0, out=t(3, 3)),
    "aclnnStack": dict(tensors=[t(3), t(3)], dim=0, out=t(2, 3)),
}
OPTIONAL = {"output_mask", "offset_output"}


def retyped(operator, dtype):
    """Return every tensor argument of the good call, with another type."""

    def convert(value):
        if isinstance(value, list):
            return [convert(member) for member in value]
        return t(*value.view_shape, dtype=dtype) if isinstance(value, Tensor) else value

    return {name: convert(value) for name, value in GOOD[operator].items()}


CHANGES = {
    "aclnnIm2Col": [
        (retyped("aclnnIm2Col", T.BF16), INVALID),
        (dict(out=t(1, 18, 9, dtype=T.FLOAT16)), INVALID),
        (dict(x=t(1, 2, 5, 5, format=Format.NHWC)), INVALID),
        (dict(x=t(5, 5)), TILING),
        (dict(x=t(0, 2, 5, 5), out=t(0, 18, 9)), TILING),
        (dict(stride_w=0), TILING),
        (dict(pad_h=-1), TILING),
        (dict(kernel_h=6, stride_h=2, out=t(1, 36, 3)), TILING),
        (dict(dilation_w=2**63 - 1), TILING),
    ],
    "aclnnIm2col": [
        (retyped("aclnnIm2col", T.COMPLEX128), INVALID),
        (retyped("aclnnIm2col", T.COMPLEX32), INVALID),
        (dict(x=t(0, 2, 5, 5), out=t(0, 18, 9)), 0),
        (dict(x=t(1, 0, 5, 5), out=t(1, 0, 9)), INVALID),
        (dict(x=t(-1, 2, 5, 5), out=t(-1, 18, 9)), INVALID),
        (dict(stride=(1,)), INVALID),
        (dict(kernel_size=(6, 3)), INVALID),
        (dict(kernel_size=(2**62, 2**62), padding=(2**62, 2**62)), INVALID),
        (dict(out=t(1, 18, 9, format=Format.NCL)), 0),
        (dict(out=t(1, 18, 9, format=Format.NCHW)), INNER_NULLPTR),
        (dict(x=t(1, 2, 5, 5, dtype=T.STRING), stride=None), NULLPTR),
    ],
    "aclnnIm2colBackward": [
        (dict(out=t(1, 2, 5, 5, dtype=T.DOUBLE)), INVALID),
        (dict(grad_output=t(1, 17, 9)), INVALID),
        (dict(grad_output=t(1, 18, 8)), INVALID),
        (dict(input_size=(5, 5, 5)), INVALID),
        (dict(grad_output=t(0, 18, 9), out=t(0, 2, 5, 5)), 0),
        (dict(grad_output=t(1, 0, 9), out=t(1, 0, 5, 5)), 0),
    ],
    "aclnnGridSampler2D": [
        (dict(interpolation_mode=2), 0),
        (dict(interpolation_mode=3), INVALID),
        (retyped("aclnnGridSampler2D", T.DOUBLE), 0),
        (retyped("aclnnGridSampler2D", T.DOUBLE) | dict(interpolation_mode=2), INVALID),
        (dict(input=t(2, 3, 5, 6, format=Format.NHWC)), 0),
        (dict(input=t(2, 3, 0, 6)), INVALID),
        (dict(grid=t(2, 0, 8, 2), out=t(2, 3, 0, 8)), 0),
        (GOOD["aclnnGridSampler3D"], INVALID),
    ],
    "aclnnGridSampler3D": [
        (retyped("aclnnGridSampler3D", T.INT32), INVALID),
        (dict(grid=t(2, 1, 7, 8, 3, dtype=T.DOUBLE)), INVALID),
        (dict(input=t(2, 3, 4, 5, 6, format=Format.NHWC)), INVALID),
        (dict(grid=t(2, 1, 7, 8, 3, format=Format.NHWC)), 0),
        (dict(interpolation_mode=2), INVALID),
        (dict(padding_mode=-1), INVALID),
        (dict(grid=t(1, 1, 7, 8, 3)), INVALID),
        (dict(grid=t(2, 1, 7, 8, 2)), INVALID),
        (dict(input=t(2, 4, 5, 6, 3, format=Format.NDHWC)), INVALID),
        (dict(input=t(2, 3, 0, 5, 6)), 0),
        (dict(input=t(2, 3, 4, 5, 0)), INVALID),
        (dict(input=t(2, 4, 5, 6, 0, format=Format.NDHWC), out=t(2, 1, 7, 8, 0)), INVALID),
    ],
    "aclnnGridSampler2DBackward": [
        (dict(output_mask=(True, False), grid_grad=None), NULLPTR),
        (dict(output_mask=(True,)), INVALID),
        (dict(output_mask=(False, False), padding_mode=3), INVALID),
    ],
    "aclnnGridSampler3DBackward": [
        (dict(interpolation_mode=2), INVALID),
        (dict(input=t(2, 3, 4, 5, 6, format=Format.NCHW)), 0),
        (dict(grid_grad=t(2, 1, 7, 8, 3, dtype=T.FLOAT16)), INVALID),
    ],
    "aclnnDeformableConv2dV2": [
        (retyped("aclnnDeformableConv2dV2", T.DOUBLE), INVALID),
        (dict(mask=None, modulated=False, bias=None, with_bias=False), 0),
        (dict(x=t(1, 5, 5, 4, format=Format.NCHW)), INVALID),
        (dict(y=t(1, 9, 9, 4), offset_output=t(1, 3, 3, 6)), INVALID),
        (dict(stride=(2, 2)), TILING),
        (dict(kernel_size=(1, 9)), TILING),
        (dict(groups=2), TILING),
        (dict(deformable_groups=2), TILING),
        (dict(bias=t(5)), TILING),
    ],
    "aclnnPackV2": [
        (retyped("aclnnPackV2", T.INT8), INVALID),
        (dict(y=t(2, 3, dtype=T.INT32)), INVALID),
        (dict(y=t(2, 4)), TILING),
        (dict(y=t(1, 3), z=t(2, 2, 3)), TILING),
        (dict(x=t(), y=t(), z=t(2)), TILING),
        (dict(d=3), TILING),
        (dict(d=-3), TILING),
        (dict(d=2, z=t(2, 6)), INVALID),
        (dict(x=t(0, 3), z=t(2, 3)), 0),
    ],
    "aclnnCat": [
        (retyped("aclnnCat", T.COMPLEX128), INVALID),
        (dict(tensors=[t(2, 3), None]), NULLPTR),
        (dict(tensors=[]), 0),
        (dict(tensors=[t(0, dtype=T.STRING)], dim=7), 0),
        (dict(tensors=[t(3, 3), t(0, 4)]), INVALID),
        (dict(tensors=[t(2, 3), t(0, 3)]), INNER_NULLPTR),
        (dict(tensors=[t(2, 3), t(1, 3, format=Format.NC)]), INVALID),
        (dict(tensors=[t(2, 3), t(1, 3, dtype=T.UINT32)]), INVALID),
        (dict(tensors=[t(*[1] * 9)], out=t(*[1] * 9)), INVALID),
        (dict(out=t(3, 3, dtype=T.INT64)), INVALID),
        (dict(out=t(3, 3, dtype=T.BOOL)), INVALID),
        (dict(dim=2), INVALID),
    ],
    "aclnnStack": [
        (retyped("aclnnStack", T.COMPLEX128), 0),
        (retyped("aclnnStack", T.FLOAT8_E5M2), INVALID),
        (dict(tensors=[t(3), t(2)]), INVALID),
        (dict(tensors=[t(3), t(3, dtype=T.COMPLEX64)]), INVALID),
        (dict(tensors=[t(3), t(3, format=Format.NCHW)]), 0),
        (dict(tensors=[t(0, 5), t(0, 5)]), 0),
        (dict(tensors=[t(), t()], out=t(2)), 0),
        (dict(dim=-2), 0),
        (dict(dim=2), INVALID),
    ],
}


def status_of(operator, change):
    acl.aclGetRecentErrMsg()
    size, executor, status = plan(operator, **GOOD[operator] | change)
    failed = status != 0
    assert (size is None, executor is None, bool(acl.aclGetRecentErrMsg())) == (failed,) * 3
    return status


def test_every_operator_is_listed():
    planners = {name for name in acl.__all__ if name.endswith("GetWorkspaceSize")}
    assert planners == {f"{name}GetWorkspaceSize" for name in GOOD}


@pytest.mark.parametrize(
    ("operator", "change", "status"),
    [(name, *case) for name, cases in CHANGES.items() for case in [({}, 0), *cases]],
)
def test_status(operator, change, status):
    assert status_of(operator, change) == status


@pytest.mark.parametrize("operator", GOOD)
def test_null_pointers(operator):
    expected = INNER_NULLPTR if operator == "aclnnStack" else NULLPTR
    for name, value in GOOD[operator].items():
        if isinstance(value, Tensor | tuple | list):
            assert status_of(operator, {name: None}) == (0 if name in OPTIONAL else expected), name


@pytest.mark.parametrize("operator", GOOD)
def test_outputs_that_cannot_take_the_result(operator):
    names = {"out", "z", "offset_output", "input_grad", "grid_grad"} & GOOD[operator].keys()
    assert names
    for name in names:
        shape = GOOD[operator][name].view_shape
        memory = bytearray(4 * int(np.prod(shape)))
        destroyed = t(*shape)
        acl.aclDestroyTensor(destroyed)
        for bad in [
            t(*shape[:-1], shape[-1] + 1),
            Tensor(bytes(memory), shape, T.FLOAT),
            Tensor(memory, shape, T.FLOAT, strides=[0] * len(shape)),
            Tensor(memory, shape, T.FLOAT).to_format(Format.FRACTAL_NZ),
            np.zeros(shape, np.float32),
            destroyed,
        ]:
            assert status_of(operator, {name: bad}) == INVALID, bad
