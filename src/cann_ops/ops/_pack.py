"""pack."""

import math
import sys
from collections.abc import Iterable, Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from .._core import copy_into, duplicate, kernels, may_alias_any, threads_for, write_back
from .._core.contracts import Array, DType, Shape
from .._foreign.messages import wrong_type
from .._inputs import arguments as args
from .._inputs.arguments import Input, Output, Result
from ..tensor import Tensor
from ._memory import streams


class Plan(NamedTuple):
    shape: Shape
    dtype: DType
    axis: int


@lru_cache(maxsize=256)
def _plan_from_first(first: Shape, dtype: DType, axis: int, new_axis: bool, length: int) -> Plan:
    """Plan from the first array's shape and the total `length` along the axis."""
    dtype = args.number_type("arrays", dtype)
    rank = len(first) + new_axis
    if not rank:
        raise ValueError("arrays must have at least one axis unless new_axis=True, got shape ()")
    if not -rank <= axis < rank:
        raise ValueError(f"axis must be from {-rank} to {rank - 1}, got {axis}")
    axis %= rank
    shape = (*first[:axis], length, *first[axis + (not new_axis) :])
    args.check_size(shape, dtype)
    return Plan(shape, dtype, axis)


def plan(shapes: Sequence[Shape], dtype: DType, axis: int, new_axis: bool) -> Plan:
    first = shapes[0]
    axis = _plan_from_first(first, dtype, axis, new_axis, 1).axis
    for index, shape in enumerate(shapes):
        if shape == first:
            continue
        if new_axis or len(shape) != len(first):
            args.check_shape(f"arrays[{index}]", shape, first, " like arrays[0]")
        expected = (*first[:axis], shape[axis], *first[axis + 1 :])
        args.check_shape(f"arrays[{index}]", shape, expected, f" to fit arrays[0] off axis {axis}")
    length = len(shapes) if new_axis else sum(shape[axis] for shape in shapes)
    return _plan_from_first(first, dtype, axis, new_axis, length)


def run(plan: Plan, arrays: Sequence[Array], out: Array, is_new: bool = False) -> None:
    if not out.size:
        return
    if out.flags.fnc and all(array.ndim == out.ndim for array in arrays):
        transposed = plan._replace(shape=plan.shape[::-1], axis=out.ndim - 1 - plan.axis)
        return run(transposed, [array.T for array in arrays], out.T, is_new)
    target = out if out.flags.c_contiguous else np.empty(out.shape, out.dtype)
    members = tuple(arrays)
    if not is_new and may_alias_any(target, members):
        members = tuple(duplicate(a) if may_alias_any(target, (a,)) else a for a in members)
    size = out.nbytes
    deferred = kernels.pack.pack(
        members, target, plan.axis, streams(size, out, is_new), threads_for(size / 8)
    )
    for array, start in deferred:
        matrix = target.reshape(*plan.shape[: plan.axis], -1)
        strip = matrix[..., start : start + math.prod(array.shape[plan.axis :])]
        copy_into(strip.reshape(array.shape), array)
    write_back(out, target)


def _common_type(arrays: tuple[Array, ...]) -> DType:
    types = [args.number_type("arrays", dtype) for dtype in kernels.pack.types_of(arrays)]
    try:
        return np.result_type(*types)
    except TypeError as error:
        names = ", ".join(sorted(map(str, types)))
        raise TypeError(f"arrays must have a common type, got {names}") from error


def _read(given: tuple[Input, ...]) -> tuple[Array, ...]:
    """Convert the members that are not ndarrays. Only they get a name, which is slow to make."""
    others = {i: value for i, value in enumerate(given) if type(value) is not np.ndarray}
    members, tensors = list(given), {}
    for index, value in others.items():
        name = f"arrays[{index}]"
        members[index] = args.as_array(name, value)
        if isinstance(value, Tensor):
            tensors[name] = value
    args.check_one_format(tensors)
    return tuple(members)


def pack(
    arrays: Iterable[Input], axis: int = 0, *, new_axis: bool = False, out: Output | None = None
) -> Result:
    """Join arrays along an axis, as ``numpy.concatenate`` or ``numpy.stack`` does.

    Parameters
    ----------
    arrays : sequence of array_like or Tensor
        Of any fixed-size number or bool; mixed types promote as in NumPy. Their shapes may differ
        only along `axis`.
    axis : int
        An axis of the result.
    new_axis : bool
        Stack arrays of one shape along a new axis.
    out : ndarray or Tensor, optional
        Takes the result.

    Returns
    -------
    ndarray or Tensor

    Examples
    --------
    >>> pack([[1, 2], [3]])
    array([1, 2, 3])
    >>> pack([[1, 2], [3, 4]], axis=-1, new_axis=True)
    array([[1, 3],
           [2, 4]])
    """
    try:
        given = tuple(arrays)
    except TypeError as error:
        raise wrong_type("arrays", "a sequence of arrays", arrays, "pass a list") from error
    if not given:
        raise ValueError("arrays must hold at least one array, got none")
    axis, new_axis = args.integer("axis", axis), args.flag("new_axis", new_axis)

    # Plain arrays, which may be thousands, are checked in compiled code.
    total_length, axis_fits = kernels.pack.total_length, abs(axis) < sys.maxsize
    length = total_length(given, axis, new_axis, True) if axis_fits else None
    if length is not None:
        members, dtype = given, given[0].dtype
    else:
        members = _read(given)
        dtype = _common_type(members)
        length = total_length(members, axis, new_axis, False) if axis_fits else None
    if length is not None:
        planned = _plan_from_first(members[0].shape, dtype, axis, new_axis, length)
    else:
        planned = plan([array.shape for array in members], dtype, axis, new_axis)
    joined = args.output("out", out, planned.shape, planned.dtype)
    run(planned, members, joined, is_new=out is None)
    return args.result(joined, out, given[0], like=given[0])
