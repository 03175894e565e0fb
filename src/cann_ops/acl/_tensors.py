"""Creating, destroying and inspecting tensors."""

from collections.abc import Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, WeakSet

from cann_ops._core import Array, Shape, integer
from cann_ops._foreign.messages import not_a_tensor
from cann_ops.tensor import DataType, Format, Tensor
from cann_ops.tensor._header import Header
from cann_ops.tensor._types import STORABLE, data_type, numpy_dtype
from cann_ops.tensor._views import integers, strides_for

from . import _constants as c
from ._device import Allocation, device
from ._status import (
    ACLNN,
    StatusError,
    attempt,
    require,
    returns_pointer,
    returns_status,
    returns_value,
)

__all__ = [
    "aclCreateTensor",
    "aclDataTypeSize",
    "aclDestroyTensor",
    "aclGetDataType",
    "aclGetFormat",
    "aclGetRawTensorAddr",
    "aclGetStorageShape",
    "aclGetViewOffset",
    "aclGetViewShape",
    "aclGetViewStrides",
]


class Descriptor(Tensor):
    """A tensor with no data: a null pointer, a negative size or a type that cannot be stored.

    CANN creates these without complaint and leaves it to the operator to refuse them.
    """

    __slots__ = ()

    def __init__(self, header: Header) -> None:
        self._header = header

    def numpy(self) -> Array:
        raise ValueError(f"{self!r} has no data")


class _Origin(NamedTuple):
    pointer: Any
    allocation: Allocation | None


_origins: WeakKeyDictionary[Tensor, _Origin] = WeakKeyDictionary()
_destroyed: WeakSet[Tensor] = WeakSet()
_SIZES = {None: 0, DataType.UNDEFINED: 0, DataType.STRING: 0, DataType.COMPLEX32: 4}


@returns_pointer
def aclCreateTensor(
    view_dims: Sequence[int] | None,
    dtype: int,
    strides: Sequence[int] | None,
    offset: int,
    format: int,
    storage_dims: Sequence[int] | None,
    data: Any,
) -> Tensor:
    """Return a `Tensor` over borrowed memory, or None on failure.

    Parameters
    ----------
    view_dims : sequence of int
    dtype : int
        ``ACL_FLOAT``, ``ACL_INT32``, ...
    strides : sequence of int or None
        In elements; None means row-major.
    offset : int
        In elements.
    format : int
        ``ACL_FORMAT_ND``, ...
    storage_dims : sequence of int or None
        The view must stay inside the storage, and the storage inside the memory at `data`.
    data : address, buffer or None
        A tensor without data is valid in phase 1 only.

    Examples
    --------
    >>> from cann_ops import acl
    >>> t = acl.aclCreateTensor([2, 3], acl.ACL_INT8, None, 0, acl.ACL_FORMAT_ND, [6], b"abcdef")
    >>> acl.aclGetViewStrides(t)
    ((3, 1), 0)
    >>> acl.aclDestroyTensor(t)
    0
    """
    shape = () if view_dims is None else integers("view_dims", view_dims)
    storage = () if storage_dims is None else integers("storage_dims", storage_dims)
    steps, offset = strides_for(shape, strides), integer("offset", offset)
    element, label = data_type(dtype), Format(format)
    memory, allocation = (bytearray(), None) if data is None else device.resolve("data", data)

    empty = 0 in shape and (not storage or 0 in storage)
    storable = element in STORABLE and all(size >= 0 for size in (*shape, *storage))
    if storable and (data is not None or empty):
        tensor = Tensor(
            memory,
            shape,
            element,
            strides=steps,
            offset=offset,
            format=label,
            storage_shape=storage or None,
            view_format=label,
        )
    else:
        tensor = Descriptor(Header(shape, storage or shape, steps, offset, element, label, label))
    _origins[tensor] = _Origin(data, allocation)
    return tensor


@returns_status(ACLNN)
def aclDestroyTensor(tensor: Tensor | None) -> None:
    """Invalidate a tensor for these calls, and return a status. Its memory is left alone."""
    if tensor is not None:
        _destroyed.add(live_tensor("tensor", tensor))


@returns_value(ACLNN)
def aclGetViewShape(tensor: Tensor | None) -> Shape:
    """Return the view's shape and a status."""
    return live_tensor("tensor", tensor).view_shape


@returns_value(ACLNN)
def aclGetViewStrides(tensor: Tensor | None) -> Shape:
    """Return the view's strides, in elements, and a status."""
    return live_tensor("tensor", tensor).strides


@returns_value(ACLNN)
def aclGetViewOffset(tensor: Tensor | None) -> int:
    """Return the view's offset, in elements, and a status."""
    return live_tensor("tensor", tensor).offset


@returns_value(ACLNN)
def aclGetStorageShape(tensor: Tensor | None) -> Shape:
    """Return the storage shape and a status."""
    return live_tensor("tensor", tensor).storage_shape


@returns_value(ACLNN)
def aclGetDataType(tensor: Tensor | None) -> DataType:
    """Return the element type and a status."""
    return live_tensor("tensor", tensor).dtype


@returns_value(ACLNN)
def aclGetFormat(tensor: Tensor | None) -> Format:
    """Return the view's format and a status."""
    return live_tensor("tensor", tensor).view_format


@returns_value(ACLNN)
def aclGetRawTensorAddr(tensor: Tensor | None) -> Any:
    """Return the `data` that was given to `aclCreateTensor`, and a status."""
    origin = _origins.get(live_tensor("tensor", tensor))
    if origin is None:
        raise ValueError("tensor must come from aclCreateTensor to have a device address")
    return origin.pointer


def aclDataTypeSize(dtype: int) -> int:
    """Return the bytes of one element: 1 for a smaller type, and 0 for a string or no type.

    Examples
    --------
    >>> aclDataTypeSize(DataType.BF16)
    2
    """
    element = attempt(ACLNN, data_type, (dtype,), {}, "aclDataTypeSize")[0]
    if element in STORABLE:
        return numpy_dtype(element).itemsize
    return _SIZES.get(element, 1)


def live_tensor(name: str, tensor: object) -> Tensor:
    """Return an argument that is a tensor and has not been destroyed."""
    require(c.ACLNN_ERR_PARAM_NULLPTR, **{name: tensor})
    if not isinstance(tensor, Tensor):
        raise not_a_tensor(name, tensor)
    if tensor in _destroyed:
        raise ValueError(f"{name} must be a live tensor, got one that was destroyed")
    return tensor


def live_data(name: str, tensor: Tensor) -> Array:
    """Return the array of a tensor whose memory exists and has not been freed."""
    if isinstance(tensor, Descriptor):
        raise StatusError(c.ACLNN_ERR_PARAM_NULLPTR, f"{name} must have data, got a null address")
    origin = _origins.get(tensor)
    if origin and origin.allocation and origin.allocation.freed:
        raise ValueError(f"{name} must be in live memory, got memory that was freed")
    return tensor.numpy()
