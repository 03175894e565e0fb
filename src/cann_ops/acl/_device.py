"""The one device: its allocations, its streams, and which threads have set it."""

import bisect
import os
import sys
import threading
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from numpy.typing import NDArray

from cann_ops.tensor._views import as_bytes

from . import _constants as c
from ._status import StatusError

Bytes = NDArray[np.uint8]

ALIGNMENT = 64


def aligned(memory: Bytes, size: int) -> Bytes:
    """Return `size` aligned bytes of `memory`, which has `ALIGNMENT` bytes to spare."""
    start = -memory.ctypes.data % ALIGNMENT
    return memory[start : start + size]


class Allocation:
    """Device memory. Freeing it retires the address; the bytes go with their last view."""

    def __init__(self, size: int) -> None:
        if size > sys.maxsize - ALIGNMENT:
            raise MemoryError(f"cannot allocate {size} bytes")
        self.memory = aligned(np.empty(size + ALIGNMENT, np.uint8), size)
        self.address: int = self.memory.ctypes.data
        self.freed = False


class Stream:
    """A queue of work that one thread runs in order, and that Python drains before it exits."""

    def __init__(self) -> None:
        self._worker = ThreadPoolExecutor(1, thread_name_prefix="aclrtStream")
        self._lock = threading.Lock()
        self._last: Future[None] | None = None
        self._failure: StatusError | None = None

    def enqueue(self, name: str, work: Callable[[], None]) -> None:
        with self._lock:
            self._last = self._worker.submit(self._run, name, work)

    def synchronize(self) -> None:
        """Wait for the work queued so far, then raise its first failure, once."""
        if self._last is not None:
            self._last.result()
        with self._lock:
            failure, self._failure = self._failure, None
        if failure is not None:
            raise failure

    def close(self) -> None:
        """Wait for all work and end the thread."""
        self._worker.shutdown()

    def _run(self, name: str, work: Callable[[], None]) -> None:
        try:
            with np.errstate(all="ignore"):
                work()
        except Exception as error:
            no_memory = isinstance(error, MemoryError)
            status = (
                c.ACL_ERROR_RT_MEMORY_ALLOCATION if no_memory else c.ACL_ERROR_RT_AICORE_EXCEPTION
            )
            with self._lock:
                self._failure = self._failure or StatusError(status, f"{name} failed: {error!r}")


class Device:
    """CANN's default context. `lock` guards every field, and is never held while waiting."""

    def __init__(self) -> None:
        self._users = 0
        self._allocations: list[Allocation] = []  # In order of address.
        # Replaced at each release, which unsets the device in every thread.
        self._thread = threading.local()
        self.forget_threads()

    def forget_threads(self) -> None:
        """Start again with no stream. A forked child must, since it inherits no worker."""
        self.lock = threading.RLock()
        self._streams: dict[Stream | None, Stream] = {None: Stream()}

    def set(self) -> None:
        with self.lock:
            self._users += 1
            self._thread.is_set = True

    def reset(self) -> list[Stream]:
        """Undo one `set`. The last frees all memory and returns the streams left to close."""
        with self.lock:
            if self._users == 0:
                raise StatusError(c.ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, "the device is not set")
            self._users -= 1
            if self._users:
                return []
            for allocation in self._allocations:
                allocation.freed = True
            self._allocations.clear()
            self._thread = threading.local()
            streams, self._streams = self._streams, {None: Stream()}
            return list(streams.values())

    def check_set(self) -> None:
        if not hasattr(self._thread, "is_set"):
            raise StatusError(
                c.ACL_ERROR_RT_CONTEXT_NULL, "this thread has no device; call aclrtSetDevice first"
            )

    def create_stream(self) -> Stream:
        with self.lock:
            self.check_set()
            stream = Stream()
            self._streams[stream] = stream
            return stream

    def stream(self, handle: object) -> Stream:
        """Return the live stream of a handle; None is the default stream."""
        with self.lock:
            self.check_set()
            if isinstance(handle, Stream | None) and handle in self._streams:
                return self._streams[handle]
        raise StatusError(
            c.ACL_ERROR_RT_STREAM_CONTEXT,
            f"stream must be a live stream that this process created, got {handle!r}",
        )

    def remove_stream(self, handle: object) -> Stream:
        with self.lock:
            return self._streams.pop(self.stream(handle))

    def enqueue(self, handle: object, name: str, work: Callable[[], None]) -> None:
        with self.lock:
            self.stream(handle).enqueue(name, work)

    def allocate(self, size: int) -> int:
        with self.lock:
            self.check_set()
            allocation = Allocation(size)
            bisect.insort(self._allocations, allocation, key=_address)
            return allocation.address

    def free(self, address: int) -> None:
        with self.lock:
            self.check_set()
            allocation = self._containing("address", address)
            if address != allocation.address:
                raise StatusError(
                    c.ACL_ERROR_RT_PARAM_INVALID,
                    f"address must be {allocation.address:#x}, the start of its allocation, "
                    f"got {address:#x}",
                )
            allocation.freed = True
            self._allocations.remove(allocation)

    def resolve(self, name: str, pointer: Any) -> tuple[Bytes, Allocation | None]:
        """Return all the bytes from a pointer on, and their allocation unless they are a host's."""
        if not isinstance(pointer, int | np.integer):
            return as_bytes(name, pointer), None
        with self.lock:
            allocation = self._containing(name, int(pointer))
        return allocation.memory[int(pointer) - allocation.address :], allocation

    def span(self, name: str, pointer: Any, count: int, *, writable: bool) -> Bytes:
        """Return exactly `count` bytes at a pointer."""
        memory, _ = self.resolve(name, pointer)
        if memory.size < count:
            raise StatusError(
                c.ACL_ERROR_RT_PARAM_INVALID, f"{name} must have {count} bytes, got {memory.size}"
            )
        if writable and not memory.flags.writeable:
            raise ValueError(f"{name} must be writable, got a read-only buffer")
        return memory[:count]

    def _containing(self, name: str, address: int) -> Allocation:
        index = bisect.bisect(self._allocations, address, key=_address) - 1
        if index >= 0:
            allocation = self._allocations[index]
            if address < allocation.address + allocation.memory.size:
                return allocation
        raise StatusError(
            c.ACL_ERROR_RT_PARAM_INVALID,
            f"{name} must lie inside a live allocation of aclrtMalloc, got {address:#x}",
        )


def _address(allocation: Allocation) -> int:
    return allocation.address


device = Device()
os.register_at_fork(after_in_child=device.forget_threads)
