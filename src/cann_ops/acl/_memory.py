"""Allocating, copying and filling device memory.

A pointer is an address inside a live allocation, a C-contiguous host buffer, or None.
"""

import functools
from collections.abc import Callable
from typing import Any

from cann_ops._core import copy_into, integer

from . import _constants as c
from ._device import ALIGNMENT, device
from ._status import RUNTIME, bad_param, require, returns_status, returns_value
from ._stream import Stream

__all__ = [
    "aclrtFree",
    "aclrtFreeHost",
    "aclrtMalloc",
    "aclrtMallocHost",
    "aclrtMemcpy",
    "aclrtMemcpyAsync",
    "aclrtMemset",
]

_SIZE_MAX = 2**64 - 1


@returns_value(RUNTIME)
def aclrtMalloc(size: int, policy: int) -> int:
    """Return the address of `size` new bytes, 64-byte aligned and not zeroed, and a status.

    Every `policy` gives the same memory.

    Examples
    --------
    >>> from cann_ops import acl
    >>> acl.aclrtSetDevice(0)
    0
    >>> address, status = acl.aclrtMalloc(4, acl.ACL_MEM_MALLOC_HUGE_FIRST)
    >>> acl.aclrtMemset(address, 4, ord("x"), 4)
    0
    >>> host = bytearray(4)
    >>> acl.aclrtMemcpy(host, 4, address, 3, acl.ACL_MEMCPY_DEVICE_TO_HOST), list(host)
    (0, [120, 120, 120, 0])
    >>> acl.aclrtFree(address), acl.aclrtResetDevice(0)
    (0, 0)
    """
    integer("policy", policy)
    return _allocate(size, is_host=False)


@returns_value(RUNTIME)
def aclrtMallocHost(size: int) -> int:
    """Return the address of `size` new bytes of host memory, and a status.

    It is valid wherever a pointer is, and outlives `aclrtResetDevice`.
    """
    return _allocate(size, is_host=True)


def _allocate(size: int, is_host: bool) -> int:
    size = integer("size", size)
    if not 0 < size <= _SIZE_MAX - ALIGNMENT:
        raise ValueError(f"size must be from 1 to {_SIZE_MAX - ALIGNMENT}, got {size}")
    device.check_set()
    return device.allocations.add(size, is_host)


@returns_status(RUNTIME)
def aclrtFree(address: int | None) -> None:
    """Free an allocation, and return a status. Work that is already queued may still use it."""
    _free(address, is_host=False)


@returns_status(RUNTIME)
def aclrtFreeHost(address: int | None) -> None:
    """Free an allocation of `aclrtMallocHost`, as `aclrtFree` does."""
    _free(address, is_host=True)


def _free(address: int | None, is_host: bool) -> None:
    require(c.ACL_ERROR_INVALID_PARAM, address=address)
    address = integer("address", address)
    device.check_set()
    device.allocations.free(address, is_host)


@returns_status(RUNTIME)
def aclrtMemcpy(dst: Any, dest_max: int, src: Any, count: int, kind: int) -> None:
    """Copy `count` bytes at once, without waiting for any stream, and return a status.

    Parameters
    ----------
    dst, src : address or buffer
    dest_max : int
        The bytes available at `dst`.
    count : int
    kind : int
        An ``ACL_MEMCPY_*`` constant from 0 to 5. The pointers, not `kind`, give the direction.
    """
    if size_t("count", count):
        _prepare_copy(dst, dest_max, src, count, kind)()


@returns_status(RUNTIME)
def aclrtMemcpyAsync(
    dst: Any, dest_max: int, src: Any, count: int, kind: int, stream: Stream | None
) -> None:
    """Queue an `aclrtMemcpy`, and return a status. `src` is read when the copy runs."""
    if size_t("count", count):
        device.enqueue(stream, "aclrtMemcpyAsync", _prepare_copy(dst, dest_max, src, count, kind))


@returns_status(RUNTIME)
def aclrtMemset(dst: Any, max_count: int, value: int, count: int) -> None:
    """Set `count` of the `max_count` bytes at `dst` to `value`'s low byte; return a status."""
    if size_t("count", count):
        require(c.ACL_ERROR_INVALID_PARAM, dst=dst)
        _check_capacity("max_count", max_count, count)
        device.span("dst", dst, count, writable=True).fill(integer("value", value) & 0xFF)


def size_t(name: str, value: Any) -> int:
    """Return a count of bytes as a Python integer."""
    size = integer(name, value)
    if not 0 <= size <= _SIZE_MAX:
        raise ValueError(f"{name} must be from 0 to {_SIZE_MAX}, got {size}")
    return size


def _prepare_copy(dst: Any, dest_max: int, src: Any, count: int, kind: int) -> Callable[[], None]:
    require(c.ACL_ERROR_INVALID_PARAM, dst=dst, src=src)
    if not c.ACL_MEMCPY_HOST_TO_HOST <= integer("kind", kind) <= c.ACL_MEMCPY_HOST_TO_BUF_TO_DEVICE:
        raise ValueError(f"kind must be from 0 to 5, got {kind}")
    _check_capacity("dest_max", dest_max, count)
    destination = device.span("dst", dst, count, writable=True)
    return functools.partial(copy_into, destination, device.span("src", src, count, writable=False))


def _check_capacity(name: str, capacity: int, count: int) -> None:
    if size_t(name, capacity) < count:
        raise bad_param(f"count must be at most {name}, {capacity}, got {count}")
    device.check_set()
