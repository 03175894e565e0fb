"""Converting exceptions to status codes.

Inside this package a call raises on failure and returns only its outputs. One of the decorators
here gives it the C convention.
"""

import functools
import signal
import threading
import traceback
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple, ParamSpec, TypeVar

from . import _constants as c

__all__ = ["aclGetRecentErrMsg"]

P = ParamSpec("P")
T = TypeVar("T")

# Bounds the memory of a program that never calls aclGetRecentErrMsg.
_KEPT_MESSAGES = 16
_SIGNALS = [number for number in signal.valid_signals() if isinstance(number, signal.Signals)]


class StatusError(Exception):
    """A failure for which CANN has a particular status."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


def bad_param(message: str) -> StatusError:
    return StatusError(c.ACL_ERROR_RT_PARAM_INVALID, message)


class Interruption(BaseException):
    """Wraps an exception that interrupted a wait, so that it is raised, not made a status."""


def is_from_signal_handler(error: BaseException) -> bool:
    """Look in the traceback for an installed handler, or a function given its caller's frame."""
    handlers = [getattr(h, "func", h) for h in map(signal.getsignal, _SIGNALS) if callable(h)]
    codes = [getattr(f, "__code__", None) for h in handlers for f in (h, type(h).__call__)]
    for frame, _ in traceback.walk_tb(error.__traceback__):
        if any(frame.f_code is code for code in codes):
            return True
        given = [v for a in frame.f_locals.values() for v in (a if type(a) is tuple else [a])]
        if frame.f_back is not None and any(value is frame.f_back for value in given):
            return True
    return False


class Family(NamedTuple):
    """The statuses that a family of calls gives to Python's own exceptions."""

    bad_argument: int
    no_memory: int
    internal: int


RUNTIME = Family(
    c.ACL_ERROR_INVALID_PARAM, c.ACL_ERROR_RT_MEMORY_ALLOCATION, c.ACL_ERROR_INTERNAL_ERROR
)
ACLNN = Family(c.ACLNN_ERR_PARAM_INVALID, c.ACLNN_ERR_INNER, c.ACLNN_ERR_INNER)


class _Pending(threading.local):
    def __init__(self) -> None:
        self.messages: deque[str] = deque(maxlen=_KEPT_MESSAGES)


_pending = _Pending()


def aclGetRecentErrMsg() -> str | None:
    """Return and clear the reasons for this thread's failed calls, newest first, one a line.

    Examples
    --------
    >>> from cann_ops import acl
    >>> acl.aclrtSetDevice(3)
    107001
    >>> acl.aclGetRecentErrMsg().splitlines()[0]
    'aclrtSetDevice: device_id must be 0, the only device, got 3'
    >>> acl.aclGetRecentErrMsg() is None
    True
    """
    messages, _pending.messages = _pending.messages, deque(maxlen=_KEPT_MESSAGES)
    return "\n".join(messages) or None


def attempt(
    family: Family,
    call: Callable[..., T],
    args: tuple[Any, ...],
    kwargs: dict[str, Any],
    name: str = "",
) -> tuple[T | None, int]:
    """Make a call; return its result or None, and its status."""
    try:
        return call(*args, **kwargs), c.ACL_SUCCESS
    except Interruption as interruption:
        raise interruption.__cause__ or interruption from None
    except Exception as error:
        if is_from_signal_handler(error):
            raise
        _pending.messages.appendleft(
            f"{name or call.__name__}: {str(error) or type(error).__name__}"
        )
        if isinstance(error, StatusError):
            return None, error.status
        if isinstance(error, TypeError | ValueError | OverflowError):
            return None, family.bad_argument
        return None, family.no_memory if isinstance(error, MemoryError) else family.internal


def returns_status(family: Family) -> Callable[[Callable[P, None]], Callable[P, int]]:
    """Decorate a call that has no output parameter."""

    def decorate(call: Callable[P, None]) -> Callable[P, int]:
        @functools.wraps(call)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> int:
            return attempt(family, call, args, kwargs)[1]

        return wrapper

    return decorate


def returns_value(family: Family) -> Callable[[Callable[P, T]], Callable[P, tuple[T | None, int]]]:
    """Decorate a call that has one output parameter."""

    def decorate(call: Callable[P, T]) -> Callable[P, tuple[T | None, int]]:
        @functools.wraps(call)
        def wrapper(*args: P.args, **kwargs: P.kwargs) -> tuple[T | None, int]:
            return attempt(family, call, args, kwargs)

        return wrapper

    return decorate


def returns_pointer(call: Callable[P, T]) -> Callable[P, T | None]:
    """Decorate a call that returns a pointer, which is null on failure."""

    @functools.wraps(call)
    def wrapper(*args: P.args, **kwargs: P.kwargs) -> T | None:
        return attempt(ACLNN, call, args, kwargs)[0]

    return wrapper


@contextmanager
def failing_with(status: int) -> Iterator[None]:
    """Report any argument error that is raised inside the block as `status`."""
    try:
        yield
    except (StatusError, TypeError, ValueError) as error:
        if is_from_signal_handler(error):
            raise
        raise StatusError(status, str(error)) from error


def require(status: int, /, **pointers: object) -> None:
    """Fail with `status` at the first null pointer."""
    for name, pointer in pointers.items():
        if pointer is None:
            raise StatusError(status, f"{name} must not be None")
