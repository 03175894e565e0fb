"""aclnnIm2Col, the official aclnnIm2col, and its gradient."""

from collections.abc import Sequence

from cann_ops._core import Shape
from cann_ops.ops import _col2im, _im2col
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._formats import check_rank
from cann_ops.tensor._types import INTEGERS, numpy_dtype

from . import _constants as c
from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job, cast_to_out
from ._rules import (
    FLOATS,
    NPU_FLOATS,
    check_formats,
    check_one_type,
    check_shape,
    check_type,
    is_empty,
    not_null,
    operands,
    pair,
    pairs,
)
from ._status import failing_with

__all__ = [
    "aclnnIm2Col",
    "aclnnIm2ColGetWorkspaceSize",
    "aclnnIm2col",
    "aclnnIm2colBackward",
    "aclnnIm2colBackwardGetWorkspaceSize",
    "aclnnIm2colGetWorkspaceSize",
]

_OFFICIAL_TYPES = FLOATS | INTEGERS | {DataType.BOOL, DataType.COMPLEX64}


@phase_1
def aclnnIm2ColGetWorkspaceSize(
    x: Tensor,
    kernel_h: int,
    kernel_w: int,
    stride_h: int,
    stride_w: int,
    pad_h: int,
    pad_w: int,
    dilation_h: int,
    dilation_w: int,
    out: Tensor,
) -> Job:
    """Plan `cann_ops.im2col`; return the workspace size, an executor and a status.

    Parameters
    ----------
    x : Tensor, [N, C, H, W] or [C, H, W]
        ND, float32 or float16, not empty.
    kernel_h, kernel_w, stride_h, stride_w, pad_h, pad_w, dilation_h, dilation_w : int
    out : Tensor, [N, C * kh * kw, L]
        For a 3-D `x`: [C * kh * kw, L], [1, C * kh * kw, L] or [C, kh * kw, L].

    Examples
    --------
    >>> from cann_ops import acl
    >>> x, out = (Tensor.full(shape, 0, DataType.FLOAT) for shape in [(1, 3, 4, 4), (1, 12, 9)])
    >>> acl.aclnnIm2ColGetWorkspaceSize(x, 2, 2, 1, 1, 0, 0, 1, 1, out)[2]
    0
    >>> acl.aclnnIm2ColGetWorkspaceSize(x, 5, 5, 1, 1, 0, 0, 1, 1, out)
    (None, None, 561002)
    """
    tensors = operands(x=x, out=out)
    check_one_type(tensors, [DataType.FLOAT, DataType.FLOAT16])
    check_formats(tensors, [Format.ND])
    geometry = (
        pair("kernel", (kernel_h, kernel_w)),
        pair("stride", (stride_h, stride_w)),
        pair("pad", (pad_h, pad_w)),
        pair("dilation", (dilation_h, dilation_w)),
    )
    shape = x.view_shape
    if len(shape) == 3 and len(out.view_shape) == 3:
        # [C, kh * kw, L] is what a batch of C one-channel images gives.
        shape = (1, *shape) if out.view_shape[0] == 1 else (shape[0], 1, *shape[1:])
    with failing_with(c.ACLNN_ERR_INNER_TILING_ERROR):
        if is_empty(x):
            raise ValueError(f"x must not be empty, got shape {x.view_shape}")
        planned, job = _plan(x, shape, out, *geometry)
    check_shape("out", out, planned)
    return job


@phase_1
def aclnnIm2colGetWorkspaceSize(
    x: Tensor,
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
    out: Tensor,
) -> Job:
    """Plan `cann_ops.im2col`; return the workspace size, an executor and a status.

    Parameters
    ----------
    x : Tensor, [N, C, H, W] or [C, H, W]
        Any float of 16 bits or more, integer, bool or complex64. Its format is ignored.
    kernel_size, dilation, padding, stride : (h, w)
    out : Tensor, [N, C * kh * kw, L] or [C * kh * kw, L]
        The result is cast to its type.
    """
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(x=x, **window, out=out)
    operands(x=x, out=out)
    check_type("x", x, _OFFICIAL_TYPES)
    if 0 in x.view_shape[-3:]:
        raise ValueError(f"x must have no empty axis but the batch, got shape {x.view_shape}")
    planned, job = _plan(x, x.view_shape, out, *pairs(window))
    return _finish(job, planned, x)


@phase_1
def aclnnIm2colBackwardGetWorkspaceSize(
    grad_output: Tensor,
    input_size: Sequence[int],
    kernel_size: Sequence[int],
    dilation: Sequence[int],
    padding: Sequence[int],
    stride: Sequence[int],
    out: Tensor,
) -> Job:
    """Plan `cann_ops.col2im`; return the workspace size, an executor and a status.

    Parameters
    ----------
    grad_output : Tensor, [N, C * kh * kw, L] or [C * kh * kw, L]
        float32, float16 or bfloat16.
    input_size, kernel_size, dilation, padding, stride : (h, w)
    out : Tensor, [N, C, H, W] or [C, H, W]
        Any of the same three types; the result is cast to it.
    """
    window = dict(kernel_size=kernel_size, stride=stride, padding=padding, dilation=dilation)
    not_null(grad_output=grad_output, input_size=input_size, **window, out=out)
    for name, tensor in operands(grad_output=grad_output, out=out).items():
        check_type(name, tensor, NPU_FLOATS)
    plan = _col2im.plan(
        grad_output.view_shape,
        numpy_dtype(grad_output.dtype),
        pair("input_size", input_size),
        *pairs(window),
    )

    def run(arrays: Arrays, workspace: Bytes) -> None:
        _col2im.run(plan, arrays["grad_output"], arrays["out"])

    job = Job({"grad_output": grad_output}, {"out": out}, 0, run)
    return _finish(job, plan.shape, grad_output)


aclnnIm2Col = phase_2("aclnnIm2Col")
aclnnIm2col = phase_2("aclnnIm2col")
aclnnIm2colBackward = phase_2("aclnnIm2colBackward")


def _plan(x: Tensor, shape: Shape, out: Tensor, *geometry: tuple[int, int]) -> tuple[Shape, Job]:
    """Plan im2col of `x` read as `shape`, which may add an axis of size 1."""
    plan = _im2col.plan(shape, numpy_dtype(x.dtype), *geometry)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        _im2col.run(plan, arrays["x"].reshape(shape), arrays["out"])

    return plan.shape, Job({"x": x}, {"out": out}, 0, run)


def _finish(job: Job, shape: Shape, source: Tensor) -> Job:
    """Apply the rules for ``out`` that the two official operators share."""
    out = job.outputs["out"]
    check_shape("out", out, shape)
    if is_empty(source):
        return NOTHING_TO_DO
    with failing_with(c.ACLNN_ERR_INNER_NULLPTR):
        check_rank(out.view_format, shape)
    return cast_to_out(job, source.dtype)
