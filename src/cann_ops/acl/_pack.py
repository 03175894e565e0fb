"""aclnnPackV2, and the official aclnnCat and aclnnStack."""

import functools
from collections.abc import Collection, Sequence

from cann_ops._core import integer
from cann_ops._foreign.messages import wrong_type
from cann_ops.ops import _pack
from cann_ops.tensor import DataType, Format, Tensor, promote_types
from cann_ops.tensor._promotion import can_cast
from cann_ops.tensor._tensor import MAX_RANK
from cann_ops.tensor._types import INTEGERS, STORABLE, numpy_dtype

from . import _constants as c
from ._device import Bytes
from ._executor import phase_1, phase_2
from ._jobs import NOTHING_TO_DO, Arrays, Job, cast_to_out
from ._rules import (
    FLOATS,
    Tensors,
    check_formats,
    check_one_type,
    check_shape,
    check_type,
    is_empty,
    not_null,
    operands,
)
from ._status import failing_with, require
from ._tensors import live_tensor

__all__ = [
    "aclnnCat",
    "aclnnCatGetWorkspaceSize",
    "aclnnPackV2",
    "aclnnPackV2GetWorkspaceSize",
    "aclnnStack",
    "aclnnStackGetWorkspaceSize",
]

_PACK_TYPES = (DataType.FLOAT, DataType.FLOAT16, DataType.INT32, DataType.INT16)
_CAT_TYPES = STORABLE - {DataType.COMPLEX128}
_STACK_TYPES = FLOATS | INTEGERS | {DataType.BOOL, DataType.COMPLEX64, DataType.COMPLEX128}


@phase_1
def aclnnPackV2GetWorkspaceSize(x: Tensor, y: Tensor, d: int, z: Tensor) -> Job:
    """Plan `cann_ops.pack` of two tensors; return the workspace size, an executor and a status.

    Parameters
    ----------
    x, y : Tensor
        ND, and both float32, float16, int32 or int16, as `z` must be too.
    d : int
        An axis of `z`; may be negative.
    z : Tensor
        With the rank of `x` it takes their concatenation; with one axis more, their stack.
    """
    tensors = operands(x=x, y=y, z=z)
    check_one_type(tensors, _PACK_TYPES)
    check_formats(tensors, [Format.ND])
    rank, axis = len(x.view_shape), integer("d", d)
    members = {"x": x, "y": y}
    with failing_with(c.ACLNN_ERR_INNER_TILING_ERROR):
        if rank == 0:
            raise ValueError("x must have at least one axis, got a scalar")
        plan = _plan(members, x.dtype, axis, new_axis=axis == rank or len(z.view_shape) > rank)
    check_shape("z", z, plan.shape)
    return NOTHING_TO_DO if is_empty(z) else _job(plan, members, "z", z)


@phase_1
def aclnnCatGetWorkspaceSize(tensors: Sequence[Tensor], dim: int, out: Tensor) -> Job:
    """Plan a concatenation; return the workspace size, an executor and a status.

    Parameters
    ----------
    tensors : sequence of Tensor
        Of one format, at most 8 axes and any types but complex128, which are promoted by
        `promote_types`. Members of shape [0] are ignored.
    dim : int
    out : Tensor
        The result is cast to its type, if that is of no lower category.
    """
    not_null(tensors=tensors, out=out)
    members = {name: t for name, t in _named(tensors).items() if t.view_shape != (0,)}
    if not members:
        return NOTHING_TO_DO
    dtype = _promote(members, _CAT_TYPES)
    _check_out(out, dtype, _CAT_TYPES)
    check_formats(members, [out.storage_format])
    plan = _plan(members, dtype, integer("dim", dim), new_axis=False)
    # With only one non-empty member, CANN copies instead, and that copy has its own status.
    single = sum(not is_empty(member) for member in members.values()) == 1
    with failing_with(c.ACLNN_ERR_INNER_NULLPTR if single else c.ACLNN_ERR_PARAM_INVALID):
        check_shape("out", out, plan.shape)
    return NOTHING_TO_DO if is_empty(out) else cast_to_out(_job(plan, members, "out", out), dtype)


@phase_1
def aclnnStackGetWorkspaceSize(tensors: Sequence[Tensor], dim: int, out: Tensor) -> Job:
    """Plan a stack along a new axis; return the workspace size, an executor and a status.

    Parameters
    ----------
    tensors : sequence of Tensor
        Of one shape, at most 8 axes and any types but the 8-bit floats, which are promoted by
        `promote_types`. If they are empty, `out` is not checked.
    dim : int
    out : Tensor
        The result is cast to its type, if that is of no lower category.
    """
    require(c.ACLNN_ERR_INNER_NULLPTR, tensors=tensors, out=out)
    members = _named(tensors)
    if not members:
        return NOTHING_TO_DO
    dtype = _promote(members, _STACK_TYPES)
    plan = _plan(members, dtype, integer("dim", dim), new_axis=True)
    if 0 in plan.shape:
        return NOTHING_TO_DO
    _check_out(out, dtype, _STACK_TYPES)
    check_shape("out", out, plan.shape)
    return cast_to_out(_job(plan, members, "out", out), dtype)


aclnnPackV2 = phase_2("aclnnPackV2")
aclnnCat = phase_2("aclnnCat")
aclnnStack = phase_2("aclnnStack")


def _named(tensors: Sequence[Tensor]) -> Tensors:
    """Return the members of an aclTensorList under the names that messages give them."""
    if not isinstance(tensors, Sequence):
        raise wrong_type("tensors", "a sequence", tensors, "pass a list of cann_ops.Tensor")
    return {f"tensors[{i}]": live_tensor(f"tensors[{i}]", t) for i, t in enumerate(tensors)}


def _promote(members: Tensors, allowed: Collection[DataType]) -> DataType:
    """Check the members, and return the type in which they are joined."""
    for name, member in operands(**members).items():
        check_type(name, member, allowed)
        if len(member.view_shape) > MAX_RANK:
            raise ValueError(f"{name} must have at most {MAX_RANK} axes, got {member.view_shape}")
    types = [member.dtype for member in members.values()]
    dtype = functools.reduce(promote_types, types)
    if dtype not in allowed:
        names = ", ".join(dict.fromkeys(member.name for member in types))
        raise TypeError(f"tensors must have types that promote to one that is served, got {names}")
    return dtype


def _check_out(out: Tensor, dtype: DataType, allowed: Collection[DataType]) -> None:
    operands(out=out)
    check_type("out", out, [target for target in allowed if can_cast(dtype, target)])


def _plan(members: Tensors, dtype: DataType, axis: int, *, new_axis: bool) -> _pack.Plan:
    shapes = tuple(member.view_shape for member in members.values())
    return _pack.plan(shapes, numpy_dtype(dtype), axis, new_axis)


def _job(plan: _pack.Plan, members: Tensors, out_name: str, out: Tensor) -> Job:
    def run(arrays: Arrays, workspace: Bytes) -> None:
        _pack.run(plan, [arrays[name] for name in members], arrays[out_name])

    return Job(members, {out_name: out}, 0, run, reads_any_strides=True)
