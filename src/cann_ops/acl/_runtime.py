"""Initialisation, the device and its streams."""

from dataclasses import dataclass
from os import PathLike
from pathlib import Path

from cann_ops._core import integer

from . import _constants as c
from ._device import device, synchronize
from ._status import RUNTIME, StatusError, require, returns_status, returns_value
from ._stream import Stream

__all__ = [
    "aclFinalize",
    "aclInit",
    "aclrtCreateStream",
    "aclrtDestroyStream",
    "aclrtResetDevice",
    "aclrtSetDevice",
    "aclrtSynchronizeDevice",
    "aclrtSynchronizeStream",
]


@dataclass
class _Lifecycle:
    initialized: bool = False
    finalized: bool = False
    first_config: bytes | None = None


_lifecycle = _Lifecycle()


@returns_status(RUNTIME)
def aclInit(config_path: str | PathLike[str] | None) -> None:
    """Initialise the library, and return a status. As in CANN, no other call depends on it.

    Parameters
    ----------
    config_path : path or None
        Its settings have no effect. It must have the same content at every initialisation.

    Examples
    --------
    >>> aclInit(None), aclInit(None), aclFinalize()
    (0, 100002, 0)
    """
    if config_path and not Path(config_path).is_file():
        raise StatusError(
            c.ACL_ERROR_INVALID_FILE, f"config_path must be a file, got {config_path}"
        )
    config = Path(config_path).read_bytes() if config_path else b""
    if _lifecycle.initialized:
        raise StatusError(c.ACL_ERROR_REPEAT_INITIALIZE, "already initialised")
    if _lifecycle.first_config not in (None, config):
        raise ValueError("config_path must have the content that it had at the first aclInit")
    _lifecycle.initialized, _lifecycle.finalized, _lifecycle.first_config = True, False, config


@returns_status(RUNTIME)
def aclFinalize() -> None:
    """Undo every `aclInit`, and return a status."""
    if _lifecycle.finalized:
        raise StatusError(c.ACL_ERROR_REPEAT_FINALIZE, "already finalised")
    _lifecycle.initialized, _lifecycle.finalized = False, True


@returns_status(RUNTIME)
def aclrtSetDevice(device_id: int) -> None:
    """Let this thread make memory and stream calls, and return a status. The only device is 0.

    Examples
    --------
    >>> aclrtSetDevice(0), aclrtResetDevice(0)
    (0, 0)
    """
    _check_device_id(device_id)
    device.set()


@returns_status(RUNTIME)
def aclrtResetDevice(device_id: int) -> None:
    """Undo one `aclrtSetDevice`, and return a status.

    The last one waits for all queued work, then releases every stream and all device memory.
    """
    _check_device_id(device_id)
    device.reset()


@returns_value(RUNTIME)
def aclrtCreateStream() -> Stream:
    """Return a new stream and a status.

    Examples
    --------
    >>> aclrtSetDevice(0)
    0
    >>> stream, status = aclrtCreateStream()
    >>> aclrtSynchronizeStream(stream), aclrtDestroyStream(stream), aclrtResetDevice(0)
    (0, 0, 0)
    """
    return device.create_stream()


@returns_status(RUNTIME)
def aclrtSynchronizeStream(stream: Stream | None) -> None:
    """Wait for a stream, and return the status of its first failure since the last wait."""
    synchronize([device.stream(stream)])


@returns_status(RUNTIME)
def aclrtSynchronizeDevice() -> None:
    """Wait for every stream, and return the status of the first that has failed."""
    device.check_set()
    synchronize(device.streams())


@returns_status(RUNTIME)
def aclrtDestroyStream(stream: Stream | None) -> None:
    """Wait for a stream and release it; return a status, as `aclrtSynchronizeStream` does."""
    require(c.ACL_ERROR_INVALID_PARAM, stream=stream)
    device.destroy_stream(stream)


def _check_device_id(device_id: int) -> None:
    if integer("device_id", device_id) != 0:
        raise StatusError(
            c.ACL_ERROR_RT_INVALID_DEVICEID,
            f"device_id must be 0, the only device, got {device_id}",
        )
