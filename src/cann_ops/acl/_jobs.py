"""A planned operator, and the staging of strided or overlapping tensors in its workspace."""

import itertools
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

from cann_ops._core import Array, check_writable, copy_into, may_alias_any, overlap
from cann_ops.ops._memory import Scratch, scratch_bytes
from cann_ops.tensor import DataType, Tensor
from cann_ops.tensor._cast import cast_into
from cann_ops.tensor._types import numpy_dtype
from cann_ops.tensor._views import row_major

from ._device import Bytes
from ._rules import Tensors
from ._tensors import Descriptor

Arrays = dict[str, Array]


@dataclass(frozen=True)
class Job:
    """`run` gets the tensors' arrays, by name, and the workspace. It allocates nothing large.

    The arrays are dense, and no output overlaps another array.
    """

    inputs: Tensors
    outputs: Tensors
    workspace: int
    run: Callable[[Arrays, Bytes], None]
    reads_any_strides: bool = False


NOTHING_TO_DO = Job({}, {}, 0, lambda arrays, workspace: None)


def cast_to_out(job: Job, dtype: DataType) -> Job:
    """Adapt a job that computes ``out`` as `dtype` to an ``out`` of any type.

    If the types differ, the result is staged at the end of the workspace and then cast.
    """
    shape, element = job.outputs["out"].view_shape, numpy_dtype(dtype)
    if job.outputs["out"].dtype == dtype:
        return job

    def run(arrays: Arrays, workspace: Bytes) -> None:
        result = Scratch(workspace[job.workspace :]).take(shape, element)
        job.run({**arrays, "out": result}, workspace[: job.workspace])
        cast_into(arrays["out"], result)

    return replace(job, workspace=job.workspace + scratch_bytes(shape, element), run=run)


def _arrays_of(tensors: Tensors) -> Arrays:
    return {name: t.numpy() for name, t in tensors.items() if not isinstance(t, Descriptor)}


def _check_outputs(outputs: Arrays) -> None:
    for name, array in outputs.items():
        check_writable(name, array)
    for first, second in itertools.combinations(outputs, 2):
        if overlap(outputs[first], outputs[second]):
            raise ValueError(f"{second} must not overlap {first}, but they share memory")


def _is_dense(tensor: Tensor, array: Array | None) -> bool:
    if array is None:
        return tensor.strides == row_major(tensor.view_shape) or math.prod(tensor.view_shape) < 2
    flags = array.flags
    return flags.c_contiguous and flags.aligned


def with_copies(job: Job) -> Job:
    """Check the outputs, and handle strides and overlap as CANN's Contiguous and ViewCopy do."""
    sources, targets = _arrays_of(job.inputs), _arrays_of(job.outputs)
    _check_outputs(targets)
    copied, staged = {}, {}
    for name, tensor in () if job.reads_any_strides else job.inputs.items():
        if not _is_dense(tensor, sources.get(name)):
            copied[name] = tensor
            sources.pop(name, None)
    for name, tensor in job.outputs.items():
        array = targets.get(name)
        overlaps = array is not None and may_alias_any(array, tuple(sources.values()))
        if overlaps or not _is_dense(tensor, array):
            staged[name] = tensor
    if not copied and not staged:
        return job
    specs = {name: (t.view_shape, numpy_dtype(t.dtype)) for name, t in (copied | staged).items()}

    def run(arrays: Arrays, workspace: Bytes) -> None:
        scratch = Scratch(workspace[job.workspace :])
        dense = {name: scratch.take(*spec) for name, spec in specs.items()}
        for name in copied:
            copy_into(dense[name], arrays[name])
        job.run(arrays | dense, workspace[: job.workspace])
        for name in staged:
            copy_into(arrays[name], dense[name])

    size = sum(itertools.starmap(scratch_bytes, specs.values()))
    return replace(job, workspace=job.workspace + size, run=run)
