"""aclnnGridSampler2D, aclnnGridSampler3D, their gradients, and aclnnAffineGrid."""

import itertools
from collections.abc import Sequence
from typing import NamedTuple

from cann_ops._core import Shape, integer
from cann_ops._inputs.sampling import GRID_MODES, PADDINGS
from cann_ops.ops import _affine_grid, _grid_sample, _grid_sample_backward
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._types import numpy_dtype
from cann_ops.tensor._views import integers

from . import _constants as c
from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job
from ._rules import (
    FLOATS,
    NPU_FLOATS,
    check_formats,
    check_one_type,
    check_shape,
    flag,
    is_empty,
    not_null,
    operands,
)
from ._status import failing_with

__all__ = [
    "aclnnAffineGrid",
    "aclnnAffineGridGetWorkspaceSize",
    "aclnnGridSampler2D",
    "aclnnGridSampler2DBackward",
    "aclnnGridSampler2DBackwardGetWorkspaceSize",
    "aclnnGridSampler2DGetWorkspaceSize",
    "aclnnGridSampler3D",
    "aclnnGridSampler3DBackward",
    "aclnnGridSampler3DBackwardGetWorkspaceSize",
    "aclnnGridSampler3DGetWorkspaceSize",
]

_MODES = {2: GRID_MODES, 3: GRID_MODES[:2]}


@phase_1
def aclnnGridSampler2DGetWorkspaceSize(
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    out: Tensor,
) -> Job:
    """Plan `cann_ops.grid_sample` of images; return the workspace size, an executor and a status.

    Parameters
    ----------
    input : Tensor, [N, C, H, W]
        One of the four floats, as `grid` and `out` must be too. Its format is ignored.
    grid : Tensor, [N, Ho, Wo, 2]
    interpolation_mode : int
        0 bilinear, 1 nearest, 2 bicubic (not for float64).
    padding_mode : int
        0 zeros, 1 border, 2 reflection.
    align_corners : bool
    out : Tensor, [N, C, Ho, Wo]
    """
    return _forward(_Sampling(2, input, grid, interpolation_mode, padding_mode, align_corners), out)


@phase_1
def aclnnGridSampler3DGetWorkspaceSize(
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    out: Tensor,
) -> Job:
    """Plan `cann_ops.grid_sample` of volumes; return the workspace size, an executor and a status.

    Parameters
    ----------
    input : Tensor, [N, C, D, H, W] if NCDHW or ND, [N, D, H, W, C] if NDHWC
        One of the four floats, as `grid` and `out` must be too.
    grid : Tensor, [N, Do, Ho, Wo, 3]
    interpolation_mode : int
        0 trilinear, 1 nearest.
    padding_mode : int
        0 zeros, 1 border, 2 reflection.
    align_corners : bool
    out : Tensor, [N, C, Do, Ho, Wo], or [N, Do, Ho, Wo, C] if `input` is NDHWC
    """
    return _forward(_Sampling(3, input, grid, interpolation_mode, padding_mode, align_corners), out)


@phase_1
def aclnnGridSampler2DBackwardGetWorkspaceSize(
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    output_mask: Sequence[bool] | None,
    input_grad: Tensor,
    grid_grad: Tensor,
) -> Job:
    """Plan the gradients of `aclnnGridSampler2D`, as `aclnnGridSampler3DBackward` does for 3-D."""
    sampling = _Sampling(2, input, grid, interpolation_mode, padding_mode, align_corners)
    return _backward(sampling, grad_output, output_mask, input_grad, grid_grad)


@phase_1
def aclnnGridSampler3DBackwardGetWorkspaceSize(
    grad_output: Tensor,
    input: Tensor,
    grid: Tensor,
    interpolation_mode: int,
    padding_mode: int,
    align_corners: bool,
    output_mask: Sequence[bool] | None,
    input_grad: Tensor,
    grid_grad: Tensor,
) -> Job:
    """Plan `cann_ops.grid_sample_backward`; return the workspace size, an executor and a status.

    Parameters
    ----------
    grad_output : Tensor
        Shaped like the forward call's `out`.
    input, grid, interpolation_mode, padding_mode, align_corners
        As in the forward call.
    output_mask : (bool, bool) or None
        Whether to write `input_grad` and `grid_grad`. None checks nothing and writes nothing.
    input_grad, grid_grad : Tensor
        Shaped like `input` and `grid`, and required even if masked off.
    """
    sampling = _Sampling(3, input, grid, interpolation_mode, padding_mode, align_corners)
    return _backward(sampling, grad_output, output_mask, input_grad, grid_grad)


@phase_1
def aclnnAffineGridGetWorkspaceSize(
    theta: Tensor, size: Sequence[int], align_corners: bool, out: Tensor
) -> Job:
    """Plan PyTorch's ``affine_grid``; return the workspace size, an executor and a status.

    Parameters
    ----------
    theta : Tensor, [N, 2, 3] or [N, 3, 4]
        float32, float16 or bfloat16, as `out` must be too.
    size : (N, C, H, W) or (N, C, D, H, W)
        C is ignored.
    align_corners : bool
    out : Tensor, [N, H, W, 2] or [N, D, H, W, 3]
    """
    not_null(theta=theta, size=size, out=out)
    check_one_type(operands(theta=theta, out=out), NPU_FLOATS)
    if is_empty(theta):
        raise ValueError(f"theta must not be empty, got shape {theta.view_shape}")
    sizes, aligned = integers("size", size), flag("align_corners", align_corners)
    theta_shape, shape = _affine_grid.shapes_for(sizes)
    check_shape("theta", theta, theta_shape)
    check_shape("out", out, shape)
    sizes = sizes[0], 1, *sizes[2:]
    # CANN reports a kernel that cannot be planned as a null pointer.
    with failing_with(c.ACLNN_ERR_PARAM_NULLPTR):
        plan = _affine_grid.plan(theta_shape, numpy_dtype(theta.dtype), sizes, aligned)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        _affine_grid.run(plan, arrays["theta"], arrays["out"])

    return Job({"theta": theta}, {"out": out}, 0, run)


aclnnAffineGrid = phase_2("aclnnAffineGrid")
aclnnGridSampler2D = phase_2("aclnnGridSampler2D")
aclnnGridSampler3D = phase_2("aclnnGridSampler3D")
aclnnGridSampler2DBackward = phase_2("aclnnGridSampler2DBackward")
aclnnGridSampler3DBackward = phase_2("aclnnGridSampler3DBackward")


class _Sampling(NamedTuple):
    """The arguments that all four samplers have."""

    dims: int
    input: Tensor
    grid: Tensor
    interpolation_mode: int
    padding_mode: int
    align_corners: bool

    @property
    def channels_last(self) -> bool:
        return self.dims == 3 and self.input.storage_format == Format.NDHWC

    @property
    def empty(self) -> bool:
        return is_empty(self.input) or is_empty(self.grid)

    def modes(self) -> tuple[str, str, bool]:
        return (
            _choose("interpolation_mode", self.interpolation_mode, _MODES[self.dims]),
            _choose("padding_mode", self.padding_mode, PADDINGS),
            flag("align_corners", self.align_corners),
        )

    def result_shape(self) -> Shape:
        """Check the shapes by CANN's rules, which allow empty inputs, unlike `plan`."""
        x, grid, rank = self.input.view_shape, self.grid.view_shape, self.dims + 2
        if len(x) != rank or len(grid) != rank:
            raise ValueError(f"input and grid must have {rank} axes, got shapes {x} and {grid}")
        points = grid[1:-1]
        check_shape("grid", self.grid, (x[0], *points, self.dims))
        return (x[0], *points, x[-1]) if self.channels_last else (*x[:2], *points)

    def plan(self) -> _grid_sample.Plan:
        dtype = numpy_dtype(self.input.dtype)
        x, grid = self.input.view_shape, self.grid.view_shape
        return _grid_sample.plan(x, dtype, grid, dtype, *self.modes(), self.channels_last)


def _forward(sampling: _Sampling, out: Tensor) -> Job:
    input, grid = sampling.input, sampling.grid
    check_one_type(operands(input=input, grid=grid, out=out), FLOATS)
    if sampling.dims == 3:
        check_formats({"input": input, "out": out}, [Format.NCDHW, Format.NDHWC, Format.ND])
    if sampling.modes()[0] == "bicubic" and input.dtype == DataType.DOUBLE:
        raise TypeError("input must be FLOAT, FLOAT16 or BF16 for bicubic sampling, got DOUBLE")
    check_shape("out", out, sampling.result_shape())
    # CANN checks the last two axes even if channels are last.
    if 0 in input.view_shape[-2:]:
        raise ValueError(f"input must have non-empty last two axes, got shape {input.view_shape}")
    if sampling.empty:
        return NOTHING_TO_DO
    plan = sampling.plan()

    def run(arrays: Arrays, workspace: Bytes) -> None:
        _grid_sample.run(plan, arrays["input"], arrays["grid"], arrays["out"], workspace)

    return Job({"input": input, "grid": grid}, {"out": out}, plan.workspace, run)


def _backward(
    sampling: _Sampling,
    grad_output: Tensor,
    output_mask: Sequence[bool] | None,
    input_grad: Tensor,
    grid_grad: Tensor,
) -> Job:
    if output_mask is None:
        return NOTHING_TO_DO
    inputs = {"input": sampling.input, "grid": sampling.grid, "grad_output": grad_output}
    gradients = {"input_grad": input_grad, "grid_grad": grid_grad}
    check_one_type(operands(**inputs, **gradients), FLOATS)
    sampling.modes()
    check_shape("grad_output", grad_output, sampling.result_shape())
    check_shape("input_grad", input_grad, sampling.input.view_shape)
    check_shape("grid_grad", grid_grad, sampling.grid.view_shape)
    if len(output_mask) != 2:
        raise ValueError(f"output_mask must have 2 entries, got {len(output_mask)}")
    wanted = [flag("output_mask", entry) for entry in output_mask]
    if sampling.empty or not any(wanted):
        return NOTHING_TO_DO
    plan = _grid_sample_backward.plan(sampling.plan(), grad_output.view_shape, *wanted)

    def run(arrays: Arrays, workspace: Bytes) -> None:
        sources = arrays["grad_output"], arrays["input"], arrays["grid"]
        targets = arrays.get("input_grad"), arrays.get("grid_grad")
        _grid_sample_backward.run(plan, *sources, *targets, workspace)

    outputs = dict(itertools.compress(gradients.items(), wanted))
    return Job(inputs, outputs, plan.workspace, run)


def _choose(name: str, number: int, choices: tuple[str, ...]) -> str:
    if not 0 <= integer(name, number) < len(choices):
        known = ", ".join(f"{index} ({choice})" for index, choice in enumerate(choices))
        raise ValueError(f"{name} must be one of {known}, got {number}")
    return choices[number]
