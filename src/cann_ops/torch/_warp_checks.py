"""What the differentiable warp asks of its arguments, beyond what the array function does."""

from collections.abc import Sequence

import numpy as np
from torch import Tensor

from cann_ops._core import Array
from cann_ops._inputs import sampling
from cann_ops._inputs.resampling import Call
from cann_ops._inputs.warp_checks import check_warp_shapes, first_perspective

_ANY_FLOAT = np.dtype(np.float32)


def plan(
    x: Tensor,
    matrix: Tensor | None,
    displacement: Tensor | None,
    output_shape: Sequence[int] | None,
    padding_mode: str,
) -> Call:
    """Check the shapes, which must not be symbolic. The plan's type means nothing."""
    return check_warp_shapes(
        tuple(x.shape),
        _ANY_FLOAT,
        None if matrix is None else tuple(matrix.shape),
        None if displacement is None else tuple(displacement.shape),
        None if output_shape is None else tuple(output_shape),
        check_padding(padding_mode),
    )


def check_padding(padding_mode: str) -> str:
    sampling.check_choice("padding_mode", padding_mode, sampling.PADDINGS)
    return padding_mode


def affine_rows(plan: Call, matrix: Array) -> Array:
    """A matrix or a stack of them, without the last row if it is square."""
    dims = plan.dims
    if matrix.shape[-2] == dims:
        return matrix
    if (index := first_perspective(matrix, plan)) >= 0:
        row = matrix[..., dims, :].astype(np.float64).reshape(-1, dims + 1)[index].tolist()
        raise ValueError(
            f"matrix must be affine, with a last row of {[0] * dims + [1]}, got "
            f"{row}; cann_ops.warp takes a perspective, without gradients"
        )
    return matrix[..., :dims, :]
