"""The one device: its allocations, its streams, and which threads have set it."""

import sys
import threading
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cann_ops._core import register_at_fork
from cann_ops.tensor._views import as_bytes

from . import _constants as c
from ._status import StatusError, bad_param
from ._stream import Stream, check_not_worker, forget_streams

Bytes = NDArray[np.uint8]

ALIGNMENT = 64


class Allocation:
    """Freeing invalidates the address, but the memory lives until its last view is gone."""

    def __init__(self, size: int, is_host: bool) -> None:
        if size > sys.maxsize - ALIGNMENT:
            raise MemoryError(f"cannot allocate {size} bytes")
        memory = np.empty(size + ALIGNMENT, np.uint8)
        start = -memory.ctypes.data % ALIGNMENT
        self.memory = memory[start : start + size]
        self.address: int = self.memory.ctypes.data
        self.is_host, self.freed = is_host, False
        # Unique, since two allocations of at least 2**scale bytes start at least that far apart.
        scale = size.bit_length() - 1
        self.key = scale, self.address >> scale


class Allocations:
    """Each update is one atomic dict operation, so threads and signal handlers need no lock."""

    def __init__(self) -> None:
        self._live: dict[tuple[int, int], Allocation] = {}
        self._scales: set[int] = set()

    def add(self, size: int, is_host: bool) -> int:
        allocation = Allocation(size, is_host)
        self._scales.add(allocation.key[0])
        self._live[allocation.key] = allocation
        return allocation.address

    def containing(self, name: str, address: int) -> Allocation:
        # An allocation is shorter than 2**(scale + 1), so its key is at most 2 before this one.
        for scale in tuple(self._scales):
            for back in range(3):
                found = self._live.get((scale, (address >> scale) - back))
                if found is not None and 0 <= address - found.address < found.memory.size:
                    return found
        raise bad_param(
            f"{name} must lie inside a live allocation of aclrtMalloc, got {address:#x}"
        )

    def free(self, address: int, is_host: bool) -> None:
        allocation = self.containing("address", address)
        if address != allocation.address:
            raise bad_param(
                f"address must be {allocation.address:#x}, the start of its allocation, "
                f"got {address:#x}"
            )
        if allocation.is_host != is_host:
            raise bad_param(f"address must be freed by aclrtFree{'Host' * allocation.is_host}")
        allocation.freed = True
        if self._live.pop(allocation.key, None) is None:
            raise bad_param(f"address {address:#x} is freed already")

    def free_device_memory(self) -> None:
        for allocation in self._live.copy().values():
            if not allocation.is_host:
                allocation.freed = True
                self._live.pop(allocation.key, None)


def synchronize(streams: list[Stream]) -> None:
    """Wait for all the streams, then raise the first failure. The others stay pending."""
    for stream in streams:
        stream.wait()
    for stream in streams:
        stream.report()


class Device:
    """CANN's default context."""

    def __init__(self) -> None:
        self.allocations = Allocations()
        self._users = 0
        self._lock = threading.RLock()  # guards _users; stream workers never take it
        # The last reset replaces this, which unsets the device in every thread.
        self._thread = threading.local()
        self._streams: dict[Stream | None, Stream] = {None: Stream()}

    def after_fork(self) -> None:
        """Invalidate inherited stream handles. Synchronising still reports their lost work."""
        forget_streams()
        fresh = {handle: stream.in_child() for handle, stream in self._streams.items()}
        self._streams = {None: fresh.pop(None)} | {stream: stream for stream in fresh.values()}
        self._lock = threading.RLock()

    def set(self) -> None:
        check_not_worker()
        with self._lock:
            self._users += 1
            self._thread.is_set = True

    def reset(self) -> None:
        """Undo one `set`. The last finishes all work, then frees the streams and the memory."""
        check_not_worker()
        if self._users == 1:
            for stream in self.streams():  # Wait first, so that an interrupt releases nothing.
                stream.wait()
        with self._lock:
            if self._users == 0:
                raise StatusError(c.ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, "the device is not set")
            self._users -= 1
            if self._users:
                return
            streams, default, unset = self.streams(), Stream(), threading.local()
            self._streams, self._thread = {None: default}, unset
            self.allocations.free_device_memory()
        for stream in streams:
            stream.close()
        synchronize(streams)

    def check_set(self) -> None:
        check_not_worker()
        if not hasattr(self._thread, "is_set"):
            raise StatusError(
                c.ACL_ERROR_RT_CONTEXT_NULL, "this thread has no device; call aclrtSetDevice first"
            )

    def streams(self) -> list[Stream]:
        return list(self._streams.copy().values())

    def create_stream(self) -> Stream:
        self.check_set()
        stream = Stream()
        self._streams[stream] = stream
        return stream

    def stream(self, handle: object) -> Stream:
        """Return the live stream of a handle; None is the default stream."""
        self.check_set()
        if isinstance(handle, Stream | None) and (stream := self._streams.get(handle)):
            return stream
        raise StatusError(
            c.ACL_ERROR_RT_STREAM_CONTEXT,
            f"stream must be a live stream that this process created, got {handle!r}",
        )

    def destroy_stream(self, handle: object) -> None:
        """The handle stays live if the wait is interrupted."""
        stream = self.stream(handle)
        stream.close()
        self._streams.pop(stream, None)
        stream.report()

    def enqueue(self, handle: object, name: str, work: Callable[[], None]) -> None:
        self.stream(handle).enqueue(name, work)

    def resolve(self, name: str, pointer: Any) -> tuple[Bytes, Allocation | None]:
        """Return all the bytes from a pointer on, and their allocation unless it is a buffer."""
        if not isinstance(pointer, int | np.integer):
            return as_bytes(name, pointer), None
        allocation = self.allocations.containing(name, int(pointer))
        return allocation.memory[int(pointer) - allocation.address :], allocation

    def span(self, name: str, pointer: Any, count: int, *, writable: bool) -> Bytes:
        """Return exactly `count` bytes at a pointer."""
        memory, _ = self.resolve(name, pointer)
        if memory.size < count:
            raise bad_param(f"{name} must have {count} bytes, got {memory.size}")
        if writable and not memory.flags.writeable:
            raise ValueError(f"{name} must be writable, got a read-only buffer")
        return memory[:count]


device = Device()
register_at_fork(after_in_child=device.after_fork)
