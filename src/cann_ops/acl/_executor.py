"""Executors: what phase 1 of an operator plans and phase 2 queues."""

import functools
import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, ParamSpec

import numpy as np

from cann_ops._core import Array, check_writable, overlap
from cann_ops.tensor import DataType
from cann_ops.tensor._cast import cast_into
from cann_ops.tensor._messages import wrong_type
from cann_ops.tensor._types import numpy_dtype

from . import _constants as c
from ._device import ALIGNMENT, Bytes, Stream, aligned, device
from ._memory import size_t
from ._rules import Tensors, not_null
from ._status import ACLNN, attempt, failing_with, require, returns_status
from ._tensors import Descriptor, live_data

__all__ = ["aclDestroyAclOpExecutor", "aclSetAclOpExecutorRepeatable"]

P = ParamSpec("P")
Arrays = dict[str, Array]

_PHASE_1_SUFFIX = "GetWorkspaceSize"


@dataclass(frozen=True)
class Job:
    """A planned operator. `run` gets the tensors' arrays, by name, and the workspace."""

    inputs: Tensors
    outputs: Tensors
    workspace: int
    run: Callable[[Arrays, Bytes], None]


NOTHING_TO_DO = Job({}, {}, 0, lambda arrays, workspace: None)


def cast_to_out(job: Job, dtype: DataType) -> Job:
    """Adapt a job that computes ``out`` as `dtype` to an ``out`` of any type.

    If the types differ, the result waits at the end of the workspace until it is cast.
    """
    out = job.outputs["out"]
    if out.dtype == dtype:
        return job
    element = numpy_dtype(dtype)
    size = math.prod(out.view_shape) * element.itemsize

    def run(arrays: Arrays, workspace: Bytes) -> None:
        result = aligned(workspace[job.workspace :], size).view(element).reshape(out.view_shape)
        job.run({**arrays, "out": result}, workspace[: job.workspace])
        cast_into(arrays["out"], result)

    return Job(job.inputs, job.outputs, job.workspace + ALIGNMENT + size, run)


@dataclass(eq=False, repr=False)
class Executor:
    """CANN's aclOpExecutor. Once spent it has no job, and so keeps no memory alive."""

    operator: str
    job: Job | None
    repeatable: bool = False


Planned = tuple[int | None, Executor | None, int]
Phase2 = Callable[[Any, int, Executor | None, Stream | None], int]


def phase_1(plan: Callable[P, Job]) -> Callable[P, Planned]:
    """Decorate an operator's checks, so that they return (workspace size, executor, status)."""
    operator = plan.__name__.removesuffix(_PHASE_1_SUFFIX)

    @functools.wraps(plan)
    def checked(*args: P.args, **kwargs: P.kwargs) -> Job:
        job = plan(*args, **kwargs)
        for name, tensor in job.outputs.items():
            if not isinstance(tensor, Descriptor):
                check_writable(name, tensor.numpy())
        return job

    @functools.wraps(plan)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Planned:
        job, status = attempt(ACLNN, checked, args, kwargs)
        if job is None:
            return None, None, status
        return job.workspace, Executor(operator, job), status

    return wrapper


def phase_2(operator: str) -> Phase2:
    """Make the call that queues `operator`. Only its name differs between operators."""

    def launch(
        workspace: Any, workspace_size: int, executor: Executor | None, stream: Stream | None
    ) -> None:
        """Queue the work that phase 1 planned, and return a status at once.

        Parameters
        ----------
        workspace : address, buffer or None
            May be None if `workspace_size` is 0.
        workspace_size : int
            At least the size that phase 1 gave.
        executor
            From phase 1. A call that succeeds spends it, unless it is repeatable.
        stream
            From `aclrtCreateStream`, or None for the default stream.
        """
        not_null(executor=executor)
        size = size_t("workspace_size", workspace_size)
        if size:
            not_null(workspace=workspace)
        # Under the lock, so that two threads cannot both spend one executor.
        with device.lock:
            executor, job = _unspent(executor)
            if executor.operator != operator:
                raise ValueError(f"executor must be {operator}'s, got {executor.operator}'s")
            with failing_with(c.ACLNN_ERR_RUNTIME_ERROR):
                queue = device.stream(stream)
            tensors = job.inputs | job.outputs
            arrays = {name: live_data(name, tensor) for name, tensor in tensors.items()}
            scratch = _scratch(workspace, size, job.workspace, arrays)
            queue.enqueue(operator, functools.partial(job.run, arrays, scratch))
            if not executor.repeatable:
                executor.job = None

    launch.__name__ = launch.__qualname__ = operator
    return returns_status(ACLNN)(launch)


@returns_status(ACLNN)
def aclSetAclOpExecutorRepeatable(executor: Executor | None) -> None:
    """Let an executor run any number of times, until it is destroyed; return a status."""
    with device.lock:
        _unspent(executor)[0].repeatable = True


@returns_status(ACLNN)
def aclDestroyAclOpExecutor(executor: Executor | None) -> None:
    """Release an executor, and return a status. Work that it has queued still runs."""
    with device.lock:
        _unspent(executor)[0].job = None


def _unspent(executor: object) -> tuple[Executor, Job]:
    require(c.ACLNN_ERR_INNER_NULLPTR, executor=executor)
    if not isinstance(executor, Executor):
        advice = "pass the second value that a GetWorkspaceSize call returns"
        raise wrong_type("executor", "an executor from phase 1", executor, advice)
    if executor.job is None:
        raise ValueError(
            "executor is spent or destroyed; to run one twice, call "
            "aclSetAclOpExecutorRepeatable first"
        )
    return executor, executor.job


def _scratch(workspace: Any, size: int, needed: int, arrays: Arrays) -> Bytes:
    """Return the part of the caller's workspace that the job will use."""
    if size < needed:
        raise ValueError(f"workspace_size must be at least {needed}, got {size}")
    if size == 0:
        return np.empty(0, np.uint8)
    with failing_with(c.ACLNN_ERR_PARAM_INVALID):
        scratch = device.span("workspace", workspace, size, writable=True)[:needed]
    for name, array in arrays.items():
        if np.may_share_memory(scratch, array) or overlap(scratch, array):
            raise ValueError(f"workspace must be apart from the tensors, but overlaps {name}")
    return scratch
