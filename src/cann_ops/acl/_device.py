"""The one device: its allocations, its streams, and which threads have set it."""

import os
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from cann_ops.tensor._views import as_bytes

from . import _constants as c
from ._allocations import Allocation, Allocations, Bytes
from ._status import StatusError
from ._stream import Stream, forget_streams, refuse_workers


def finish(streams: list[Stream]) -> None:
    """Wait for them all, and only then raise the first failure. Any others are reported later."""
    for stream in streams:
        stream.wait()
    for stream in streams:
        stream.report()


class Device:
    """CANN's default context."""

    def __init__(self) -> None:
        self.allocations = Allocations()
        self._users = 0
        self._lock = threading.RLock()  # for the count; no stream's worker takes it
        # Replaced at each release, which unsets the device in every thread.
        self._thread = threading.local()
        self._streams: dict[Stream | None, Stream] = {None: Stream()}

    def after_fork(self) -> None:
        """The child's handles are dead, but the device still reports what they left undone."""
        forget_streams()
        heirs = {handle: stream.in_child() for handle, stream in self._streams.items()}
        self._streams = {None: heirs.pop(None)} | {heir: heir for heir in heirs.values()}
        self._lock = threading.RLock()

    def set(self) -> None:
        refuse_workers()
        with self._lock:
            self._users += 1
            self._thread.is_set = True

    def reset(self) -> None:
        """Undo one `set`. The last finishes all work, then frees the streams and the memory."""
        refuse_workers()
        if self._users == 1:
            for stream in self.streams():  # Nothing is released yet, should this be interrupted.
                stream.wait()
        with self._lock:
            if self._users == 0:
                raise StatusError(c.ACL_ERROR_RT_CONTEXT_RELEASE_ERROR, "the device is not set")
            self._users -= 1
            if self._users:
                return
            streams, self._streams, self._thread = (
                self.streams(),
                {None: Stream()},
                threading.local(),
            )
            self.allocations.free_device_memory()
        for stream in streams:
            stream.close()
        finish(streams)

    def check_set(self) -> None:
        refuse_workers()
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
            raise StatusError(
                c.ACL_ERROR_RT_PARAM_INVALID, f"{name} must have {count} bytes, got {memory.size}"
            )
        if writable and not memory.flags.writeable:
            raise ValueError(f"{name} must be writable, got a read-only buffer")
        return memory[:count]


device = Device()
os.register_at_fork(after_in_child=device.after_fork)
