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


def attention(B=2, Q=32, M=2, L=3, P=4, D=8, grad=False):
    primals = dict(value=t(B, 50, M, D), location=t(B, Q, M, L, P, 2), attn_weight=t(B, Q, M, L, P))
    levels = dict(spatial_shape=t(L, 2, dtype=T.INT32), level_start_index=t(L, dtype=T.INT64))
    if not grad:
        return primals | levels | dict(output=t(B, Q, M * D))
    results = {f"grad_{name}": tensor for name, tensor in primals.items()}
    return primals | levels | results | dict(grad_output=t(B, Q, M * D))


def layer(channels=4, size=(5, 5), kernel=(3, 3), format=Format.NCHW):
    (kh, kw), points = kernel, [n - k + 1 for n, k in zip(size, kernel, strict=True)]
    shapes = dict(x=(1, channels, *size), weight=(6, channels, kh, kw), out=(1, 6, *points))
    shapes["offset"] = 1, 3 * kh * kw, *points
    shapes["deform_out"] = 1, channels, points[0] * kh, points[1] * kw
    return {name: t(*shape, format=format) for name, shape in shapes.items()} | dict(
        kernel_size=kernel
    )


ATTEND, ATTEND_GRAD = (
    "aclnnMultiScaleDeformableAttnFunction",
    "aclnnMultiScaleDeformableAttentionGrad",
)
GOOD = {
    ATTEND: attention(),
    ATTEND_GRAD: attention(grad=True),
    "aclnnAffineGrid": dict(theta=t(2, 2, 3), size=(2, 3, 4, 5), align_corners=False)
    | dict(out=t(2, 4, 5, 2)),
    "aclnnDeformableConv2d": layer()
    | dict(bias=t(6), stride=(1,) * 4, padding=(0,) * 4, dilation=(1,) * 4)
    | dict(groups=1, deformable_groups=1, modulated=True),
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
    "aclnnDeformableConv2dBackward": dict(input=t(1, 4, 5, 5), grad_input=t(1, 4, 5, 5))
    | dict(grad_output=t(1, 6, 3, 3), offset_out=t(1, 4, 9, 9), grad_bias=t(6))
    | dict.fromkeys(["weight", "grad_weight"], t(6, 4, 3, 3))
    | dict.fromkeys(["offset", "grad_offset"], t(1, 27, 3, 3))
    | dict(kernel_size=(3, 3), stride=(1,) * 4, padding=(0,) * 4, dilation=(1,) * 4)
    | dict(groups=1, deformable_groups=1, modulated=True),
    "aclnnDeformableConv2dGradV2": dict(grad_y=t(1, 3, 3, 6), grad_offset=t(1, 3, 3, 2, 3, 3))
    | dict.fromkeys(["x", "grad_x"], t(1, 5, 5, 4))
    | dict.fromkeys(["weight", "grad_weight"], t(6, 3, 3, 4))
    | dict(offset=t(1, 3, 3, 18), bias=None, grad_bias=None, mask=None, grad_mask=None)
    | dict(**WINDOW, groups=1, deformable_groups=1, modulated=False, with_bias=False),
    "aclnnPackV2": dict(x=t(2, 3), y=t(2, 3), d=0, z=t(4, 3)),
    "aclnnCat": dict(tensors=[t(2, 3), t(1, 3)], dim=0, out=t(3, 3)),
    "aclnnStack": dict(tensors=[t(3), t(3)], dim=0, out=t(2, 3)),
}
OPTIONAL = {"output_mask", "offset_output", "deform_out"}


def retyped(operator, dtype):
    """Return every float argument of the good call, with another type."""

    def convert(value):
        if isinstance(value, list):
            return [convert(member) for member in value]
        is_data = isinstance(value, Tensor) and value.dtype == T.FLOAT
        return t(*value.view_shape, dtype=dtype) if is_data else value

    return {name: convert(value) for name, value in GOOD[operator].items()}


def attention_changes(operator, grad):
    nz = Tensor.from_numpy(np.zeros((2, 50, 2, 8), np.float32)).to_format(Format.FRACTAL_NZ)
    return [
        (retyped(operator, T.BF16), 0),
        (retyped(operator, T.DOUBLE), INVALID),
        (dict(location=t(2, 32, 2, 3, 4, 2, dtype=T.FLOAT16)), 0 if grad else INVALID),
        (dict(spatial_shape=t(3, 2)), INVALID),
        (dict(level_start_index=t(3, dtype=T.INT16)), INVALID),
        (attention(M=16, L=16, P=16, D=256, grad=grad), 0),
        *((attention(**{axis: 17}, grad=grad), INVALID) for axis in "MLP"),
        *((attention(D=channels, grad=grad), INVALID) for channels in (12, 264)),
        (attention(Q=31, grad=grad), 0 if grad else INVALID),
        (attention(Q=499_999, grad=grad), 0),
        (attention(Q=500_000, grad=grad), INVALID if grad else 0),
        (attention(B=0, grad=grad), 0),
        (attention(B=0, D=12, grad=grad), INVALID),
        (dict(value=t(2, 50, 16)), INVALID),
        (dict(value=t(1, 50, 2, 8)), INVALID),
        (dict(value=nz), INVALID),
        (dict(spatial_shape=t(3, 3, dtype=T.INT32)), INVALID),
        (dict(spatial_shape=t(2, 2, dtype=T.INT32)), INVALID),
        (dict(level_start_index=t(2, dtype=T.INT32)), INVALID),
        (dict(level_start_index=t(3, 1, dtype=T.INT32)), INVALID),
        (dict(location=t(2, 32, 2, 12, 2)), INVALID),
        (dict(location=t(2, 32, 2, 3, 4, 3)), INVALID),
        (dict(attn_weight=t(2, 32, 2, 4, 3)), INVALID),
    ]


CHANGES = {
    ATTEND: attention_changes(ATTEND, False),
    ATTEND_GRAD: [*attention_changes(ATTEND_GRAD, True), (dict(grad_output=t(2, 32, 8)), INVALID)],
    "aclnnDeformableConv2dBackward": [
        (retyped("aclnnDeformableConv2dBackward", T.BF16), 0),
        (retyped("aclnnDeformableConv2dBackward", T.DOUBLE), INVALID),
        *(({name: t(1, 2, 3, 4)}, INVALID) for name in GOOD["aclnnDeformableConv2dBackward"]),
        (dict(grad_input=t(1, 4, 5, 5, format=Format.NCHW)), INVALID),
        (dict(modulated=False), INVALID),
        (dict(groups=2), INVALID),
        (dict(kernel_size=(True, 3)), INVALID),
        (
            dict.fromkeys(["input", "grad_input"], t(0, 4, 5, 5))
            | dict.fromkeys(["offset", "grad_offset"], t(0, 27, 3, 3))
            | dict(grad_output=t(0, 6, 3, 3), offset_out=t(0, 4, 9, 9)),
            INVALID,
        ),
    ],
    "aclnnDeformableConv2dGradV2": [
        (retyped("aclnnDeformableConv2dGradV2", T.FLOAT16), 0),
        (retyped("aclnnDeformableConv2dGradV2", T.BF16), INVALID),
        (dict(grad_offset=t(1, 3, 3, 18)), 0),
        *(({f"grad_{name}": t(1, 3, 3, 9)}, INVALID) for name in ("x", "y", "weight", "offset")),
        (dict(with_bias=True), NULLPTR),
        (dict(with_bias=True, bias=t(6)), 0),
        (dict(with_bias=True, bias=t(6), grad_bias=t(5)), INVALID),
        (dict(groups=2), TILING),
        (dict(kernel_size=(True, 3)), INVALID),
    ],
    "aclnnAffineGrid": [
        (retyped("aclnnAffineGrid", T.BF16), 0),
        (retyped("aclnnAffineGrid", T.DOUBLE), INVALID),
        (dict(out=t(2, 4, 5, 2, dtype=T.FLOAT16)), INVALID),
        (dict(size=(2, -7, 4, 5), out=t(2, 4, 5, 2, format=Format.NCHW)), 0),
        (dict(theta=t(2, 3, 4), size=(2, 3, 1, 4, 5), out=t(2, 1, 4, 5, 3)), 0),
        (dict(theta=t(2, 3, 4)), INVALID),
        (dict(theta=t(1, 2, 3)), INVALID),
        (dict(size=(2, 4, 5)), INVALID),
        (dict(theta=t(0, 2, 3), size=(0, 3, 4, 5), out=t(0, 4, 5, 2)), INVALID),
        (dict(size=(2, 3, 0, 5), out=t(2, 0, 5, 2)), NULLPTR),
    ],
    "aclnnDeformableConv2d": [
        (retyped("aclnnDeformableConv2d", T.BF16), 0),
        (retyped("aclnnDeformableConv2d", T.DOUBLE), INVALID),
        (dict(bias=t(6, dtype=T.FLOAT16)), INVALID),
        (layer(format=Format.ND), 0),
        (layer(format=Format.NHWC), INVALID),
        (dict(weight=t(6, 4, 3, 3)), INVALID),
        (dict(bias=t(6, format=Format.NCHW)), INVALID),
        (dict(bias=t(5)), INVALID),
        (dict(modulated=False), INVALID),
        (dict(offset=t(1, 18, 3, 3, format=Format.NCHW)), INVALID),
        (dict(kernel_size=(3, 2)), INVALID),
        (dict(stride=(1, 1)), INVALID),
        (dict(stride=(2, 1, 1, 1)), INVALID),
        (dict(dilation=(1, 1, 0, 1)), INVALID),
        (dict(dilation=(1, 1, 1, 2**62)), INVALID),
        (dict(padding=(0, 0)), INVALID),
        (dict(padding=(1, 0, 0, 0)), INVALID),
        (dict(padding=(1, -1, -3, 3)), 0),
        *((dict(groups=groups), INVALID) for groups in (0, 2, 3, 4)),
        *((dict(deformable_groups=groups), INVALID) for groups in (0, 2, 3)),
        (layer(size=(40, 70), kernel=(32, 64)), 0),
        (layer(size=(4, 700), kernel=(3, 683)), INVALID),
        (layer(channels=65535, kernel=(1, 1)), 0),
        (layer(channels=65536, kernel=(1, 1)), INVALID),
        (layer(size=(2**16, 2**15 - 1)), 0),
        (layer(size=(2**16, 2**15)), INVALID),
    ],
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
            optional = name in OPTIONAL or (operator, name) == ("aclnnDeformableConv2d", "bias")
            assert status_of(operator, {name: None}) == (0 if optional else expected), name


@pytest.mark.parametrize("operator", GOOD)
def test_outputs_that_cannot_take_the_result(operator):
    names = {"out", "z", "offset_output", "input_grad", "grid_grad", "deform_out", "output"}
    names |= {"grad_value", "grad_location", "grad_attn_weight", "grad_weight", "grad_offset"}
    names &= GOOD[operator].keys()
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
