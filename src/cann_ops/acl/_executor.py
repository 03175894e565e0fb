"""Executors: what phase 1 of an operator plans and phase 2 queues."""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec

import numpy as np

from cann_ops._core import overlap
from cann_ops._foreign.messages import wrong_type

from . import _constants as c
from ._device import Bytes, device
from ._jobs import Arrays, Job, with_copies
from ._memory import size_t
from ._rules import not_null
from ._status import ACLNN, StatusError, attempt, failing_with, require, returns_status
from ._stream import Stream
from ._tensors import live_data

__all__ = ["aclDestroyAclOpExecutor", "aclSetAclOpExecutorRepeatable"]

P = ParamSpec("P")


class Executor:
    """CANN's aclOpExecutor. Once spent it drops its job, so it keeps no memory alive."""

    def __init__(self, operator: str, job: Job) -> None:
        self.operator, self.repeatable = operator, False
        self.held = [job]  # list.pop is atomic, so only one thread can spend the job

    def job(self, spends: bool = False) -> Job:
        try:
            return self.held.pop() if spends else self.held[0]
        except IndexError:
            raise ValueError(
                "executor is spent or destroyed; to run one twice, call "
                "aclSetAclOpExecutorRepeatable first"
            ) from None


Planned = tuple[int | None, Executor | None, int]
Phase2 = Callable[[Any, int, Executor | None, Stream | None], int]


def phase_1(plan: Callable[P, Job]) -> Callable[P, Planned]:
    """Decorate an operator's checks, so that they return (workspace size, executor, status)."""
    name, operator = plan.__name__, plan.__name__.removesuffix("GetWorkspaceSize")

    @functools.wraps(plan)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> Planned:
        job, status = attempt(ACLNN, lambda: with_copies(plan(*args, **kwargs)), (), {}, name)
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
        executor = _unspent(executor)
        job = executor.job()
        if executor.operator != operator:
            raise ValueError(f"executor must be {operator}'s, got {executor.operator}'s")
        with failing_with(c.ACLNN_ERR_RUNTIME_ERROR):
            queue = device.stream(stream)
        tensors = job.inputs | job.outputs
        arrays = {name: live_data(name, tensor) for name, tensor in tensors.items()}
        scratch = _scratch(workspace, size, job.workspace, arrays)
        executor.job(spends=not executor.repeatable)
        try:
            queue.enqueue(operator, functools.partial(job.run, arrays, scratch))
        except StatusError as error:
            executor.held = [job]
            raise StatusError(c.ACLNN_ERR_RUNTIME_ERROR, str(error)) from None

    launch.__name__ = launch.__qualname__ = operator
    return returns_status(ACLNN)(launch)


@returns_status(ACLNN)
def aclSetAclOpExecutorRepeatable(executor: Executor | None) -> None:
    """Let an executor run any number of times, until it is destroyed; return a status."""
    _unspent(executor).repeatable = True


@returns_status(ACLNN)
def aclDestroyAclOpExecutor(executor: Executor | None) -> None:
    """Release an executor, and return a status. Work that it has queued still runs."""
    _unspent(executor).job(spends=True)


def _unspent(executor: object) -> Executor:
    require(c.ACLNN_ERR_INNER_NULLPTR, executor=executor)
    if not isinstance(executor, Executor):
        advice = "pass the second value that a GetWorkspaceSize call returns"
        raise wrong_type("executor", "an executor from phase 1", executor, advice)
    executor.job()
    return executor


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
