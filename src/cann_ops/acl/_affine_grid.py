"""aclnnAffineGrid."""

from collections.abc import Sequence

from cann_ops.ops import _affine_grid
from cann_ops.tensor import Tensor
from cann_ops.tensor._types import numpy_dtype
from cann_ops.tensor._views import integers

from . import _constants as c
from ._allocations import Bytes
from ._executor import phase_1, phase_2
from ._jobs import Arrays, Job
from ._rules import NPU_FLOATS, check_one_type, check_shape, flag, is_empty, not_null, operands
from ._status import failing_with

__all__ = ["aclnnAffineGrid", "aclnnAffineGridGetWorkspaceSize"]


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
