"""The Tensor class."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from cann_ops._core import Array, Shape, check_writable, copy_into, duplicate, integer

from .._foreign.arrays import read_array
from .._foreign.dlpack import from_producer, to_capsule
from .._foreign.masks import refuse_masked
from .._foreign.messages import conversion, not_a_tensor, type_name, wrong_type
from ._cast import cast_into
from ._convert import convert
from ._formats import BLOCKED, Format, check_rank
from ._header import Header, blocked_header, borrow, header_of
from ._types import DataType, data_type, numpy_dtype
from ._views import axes, integers, row_major, sizes, strides_for

if TYPE_CHECKING:
    from numpy.typing import ArrayLike, DTypeLike

MAX_RANK = 8  # the limit of CANN's Transpose, Cat and Stack


class Tensor:
    """A strided view of borrowed memory, with CANN's data type and format labels.

    The methods are CANN's primitives. Only `copy_from` changes a tensor.

    Parameters
    ----------
    buffer : C-contiguous buffer
        Kept alive, never copied. The tensor is writable if the buffer is.
    view_shape : sequence of int
    dtype : DataType or NumPy dtype
    strides : sequence of int, optional
        In elements; row-major by default.
    offset : int
        The view's first element, counted from the start of `buffer`.
    format : Format
    storage_shape : sequence of int, optional
        Bounds the view. To wrap blocked data, give the blocked shape here and the logical one as
        `view_shape`.
    view_format : Format, optional
        For blocked data, the order of `view_shape`. By default channels first if that fits
        `storage_shape`, and else channels last, except for weights.
    groups : int
        For blocked weights, as in `to_format`.

    Examples
    --------
    >>> t = Tensor(np.arange(6, dtype=np.int32), (2, 2), DataType.INT32, strides=(1, 3), offset=1)
    >>> t
    Tensor(view_shape=(2, 2), dtype=INT32, format=ND, strides=(1, 3), offset=1, storage_shape=(6,))
    >>> t.numpy().tolist()
    [[1, 4], [2, 5]]
    """

    __slots__ = ("__weakref__", "_array", "_header")

    def __init__(
        self,
        buffer: Any,
        view_shape: Sequence[int],
        dtype: int | DTypeLike,
        *,
        strides: Sequence[int] | None = None,
        offset: int = 0,
        format: int = Format.ND,
        storage_shape: Sequence[int] | None = None,
        view_format: int | None = None,
        groups: int = 1,
    ) -> None:
        shape = sizes("view_shape", view_shape)
        self._header, self._array = borrow(
            buffer,
            shape,
            data_type(dtype),
            strides_for(shape, strides),
            integer("offset", offset),
            Format(format),
            None if storage_shape is None else sizes("storage_shape", storage_shape),
            None if view_format is None else Format(view_format),
            integer("groups", groups),
        )

    @staticmethod
    def from_numpy(array: ArrayLike, format: int = Format.ND) -> Tensor:
        """Wrap an array of any strides, in native byte order, without a copy.

        >>> Tensor.from_numpy(np.zeros((2, 3)).T).strides
        (1, 3)
        """
        view = read_array("array", array).view()
        return _assemble(header_of(view, Format(format)), view)

    @staticmethod
    def from_dlpack(source: Any, format: int = Format.ND) -> Tensor:
        """Wrap another library's CPU tensor without a copy.

        >>> Tensor.from_dlpack(np.zeros(3)).dtype.name
        'DOUBLE'
        """
        if not hasattr(source, "__dlpack__"):
            raise wrong_type("source", "an object with __dlpack__", source, conversion(source))
        refuse_masked("source", source)
        try:
            array = from_producer(source)
        except BufferError as error:
            raise BufferError(f"source, a {type_name(source)}, is not readable: {error}") from error
        if isinstance(source, np.ndarray | Tensor):
            array = np.asarray(source)  # A capsule would hide that this is a memory-mapped file.
        return Tensor.from_numpy(array, format)

    @staticmethod
    def full(shape: Sequence[int], value: complex, dtype: int | DTypeLike) -> Tensor:
        """Make an ND tensor of one value, which is converted as by `cast`.

        >>> Tensor.full((2,), 2.9, DataType.INT8).numpy().tolist()
        [2, 2]
        """
        given = read_array("value", value)
        if given.ndim != 0:
            raise TypeError(f"value must be one number, got shape {given.shape}")
        element = Tensor.from_numpy(given).cast(dtype).numpy()
        return Tensor.from_numpy(duplicate(np.broadcast_to(element, sizes("shape", shape))))

    @property
    def view_shape(self) -> Shape:
        """The logical shape."""
        return self._header.view_shape

    @property
    def storage_shape(self) -> Shape:
        """The shape of the memory under the view."""
        return self._header.storage_shape

    @property
    def strides(self) -> Shape:
        """The step along each axis of the view, in elements."""
        return self._header.strides

    @property
    def offset(self) -> int:
        """The index of the view's first element in the storage, in elements."""
        return self._header.offset

    @property
    def dtype(self) -> DataType:
        """The element type."""
        return self._header.dtype

    @property
    def view_format(self) -> Format:
        """The label of `view_shape`."""
        return self._header.view_format

    @property
    def storage_format(self) -> Format:
        """The layout of the data, which differs from `view_format` after blocking."""
        return self._header.storage_format

    @property
    def c0(self) -> int | None:
        """The channels in a block, or None if the format is not blocked."""
        shape = self.storage_shape if self._header.converted else self.view_shape
        return shape[-1] if shape and self.storage_format in BLOCKED else None

    @property
    def groups(self) -> int:
        """The groups of the convolution whose weights are blocked here, or 1."""
        return self._header.groups

    def numpy(self) -> Array:
        """Return the view, or a blocked tensor's storage, as an array that shares its memory."""
        # A new array object, so that setting its shape or dtype cannot affect this tensor.
        return self._array.view()

    def contiguous(self) -> Tensor:
        """Return a row-major tensor: an alias if this is one already, else a copy."""
        array = self.numpy()
        return self._with_array(array if array.flags.c_contiguous else duplicate(array))

    def cast(self, dtype: int | DTypeLike) -> Tensor:
        """Return a copy of another type in the same layout, or this tensor for its own type.

        Floats round to nearest even. To an integer they truncate and saturate, and NaN gives 0.

        >>> Tensor.from_numpy([-1.9, np.nan, 1e9]).cast(DataType.INT8).numpy().tolist()
        [-1, 0, 127]
        """
        target = data_type(dtype)
        if target == self.dtype:
            return self
        source = self.numpy()
        result = np.empty(source.shape, numpy_dtype(target))
        cast_into(result, source)
        return self._with_array(result)

    def transpose(self, perm: Sequence[int]) -> Tensor:
        """Return a contiguous ND copy whose axis ``i`` is this tensor's axis ``perm[i]``."""
        array = self._plain("transpose")
        order = axes("perm", perm, array.ndim)
        if sorted(order) != list(range(array.ndim)):
            raise ValueError(f"perm must name each of the {array.ndim} axes once, got {perm}")
        if array.ndim > MAX_RANK:
            raise ValueError(f"transpose takes at most {MAX_RANK} axes, got {array.ndim}")
        return Tensor.from_numpy(duplicate(array.transpose(order)))

    def reshape(self, shape: Sequence[int]) -> Tensor:
        """View a contiguous, non-empty tensor in `shape`, where one size may be -1.

        A change of rank resets the format to ND.
        """
        array, target = self._dense("reshape"), integers("shape", shape)
        if array.size == 0 or any(size < -1 for size in target):
            raise ValueError(f"reshape needs sizes of 1 or more, got {array.shape} to {target}")
        array = array.reshape(target)
        if array.shape == self.view_shape:
            return self
        same_rank = array.ndim == len(self.view_shape)
        return Tensor.from_numpy(array, self.view_format if same_rank else Format.ND)

    def squeeze(self, dims: Sequence[int]) -> Tensor:
        """View a contiguous tensor without those of `dims` that have size 1; ``[]`` means all."""
        array = self._dense("squeeze")
        listed = axes("dims", dims, array.ndim) or range(array.ndim)
        return self._with_array(array.squeeze(tuple({d for d in listed if array.shape[d] == 1})))

    def unsqueeze(self, dims: Sequence[int]) -> Tensor:
        """View a contiguous tensor with axes of size 1 at the positions `dims` of the result."""
        array, given = self._dense("unsqueeze"), integers("dims", dims)
        added = axes("dims", given, array.ndim + len(given))
        if len(set(added)) != len(added):
            raise ValueError(f"dims must name each new axis once, got {given}")
        return self._with_array(np.expand_dims(array, added)) if added else self

    def reformat(self, format: int) -> Tensor:
        """Return an alias with another label, which must fit the rank. No data moves."""
        array, label = self._plain("reformat"), Format(format)
        check_rank(label, array.shape)
        return _assemble(self._header._replace(view_format=label, storage_format=label), array)

    def to_format(self, format: int, c0: int | None = None, groups: int = 1) -> Tensor:
        """Return a copy in another layout, or this tensor if it has that layout.

        Parameters
        ----------
        format : Format
            Any but NC1HWC0_C04. ND counts as channels first, except that weights need a label.
            Blocking pads with zeros and keeps `view_shape` and `view_format`.
        c0 : int, optional
            The channels in a block; by default, as many as fill 32 bytes.
        groups : int
            For FRACTAL_Z and FRACTAL_Z_3D, those of the convolution. Grouped weights are
            blocked again as one group unless it is given.

        Examples
        --------
        >>> image = Tensor.from_numpy(np.ones((1, 20, 4, 4), np.float16), Format.NCHW)
        >>> image.to_format(Format.NC1HWC0).storage_shape
        (1, 2, 4, 4, 16)
        """
        target, block = Format(format), None if c0 is None else integer("c0", c0)
        groups = integer("groups", groups)
        if target == self.storage_format and block in (None, self.c0) and groups == self.groups:
            return self
        return _assemble(*convert(self._header, self.numpy(), target, block, groups))

    def copy_from(self, source: Tensor) -> Tensor:
        """Write `source` through this view and return this tensor, as CANN's ViewCopy does.

        Nothing is cast or broadcast, and the formats must agree unless `source` is ND.
        """
        if not isinstance(source, Tensor):
            raise not_a_tensor("source", source)
        if source.dtype != self.dtype:
            raise TypeError(f"source must have type {self.dtype.name}, got {source.dtype.name}")
        shapes = self.view_shape, source.view_shape
        if shapes[0] != shapes[1] and any(math.prod(shape) != 1 for shape in shapes):
            raise ValueError(f"source must have shape {shapes[0]}, got {shapes[1]}")
        into, values = self.numpy(), source.numpy()
        if self._header.converted or source._header.converted:
            agree = source.storage_format == self.storage_format and values.shape == into.shape
            agree = agree and source.groups == self.groups
        else:
            agree = source.storage_format in (self.storage_format, Format.ND)
        if not agree:
            raise ValueError(f"source must have the layout of {self!r}, got {source!r}")
        check_writable("the destination", into)
        copy_into(into, values.reshape(into.shape))
        return self

    def __array__(self, dtype: DTypeLike | None = None, copy: bool | None = None) -> Array:
        return np.array(self.numpy(), dtype, copy=copy)

    def __dlpack__(self, **options: Any) -> Any:
        return to_capsule(self.numpy(), **options)

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.numpy().__dlpack_device__()

    def __reduce__(self) -> tuple[Any, ...]:
        # Built-in types only, so that a pickle depends on no class of ours or NumPy's.
        blocked_shape = self.storage_shape if self._header.converted else None
        labels = int(self.dtype), int(self.view_format), int(self.storage_format)
        data = self.contiguous().numpy().tobytes()
        fields = data, self.view_shape, blocked_shape, *labels
        # Version 2 adds the groups. Without them, an earlier release can still open it.
        return _restore, (1, *fields) if self.groups == 1 else (2, *fields, self.groups)

    def __repr__(self) -> str:
        text = f"view_shape={self.view_shape}, dtype={self.dtype.name}"
        text += f", format={self.view_format.name}"
        if self.strides != row_major(self.view_shape):
            text += f", strides={self.strides}"
        if self.offset:
            text += f", offset={self.offset}"
        if self.storage_format != self.view_format:
            text += f", storage_format={self.storage_format.name}"
        if self.storage_shape != self.view_shape:
            text += f", storage_shape={self.storage_shape}"
        if self.groups != 1:
            text += f", groups={self.groups}"
        return f"Tensor({text})"

    def _with_array(self, array: Array) -> Tensor:
        """Return a tensor with this one's formats, whose `numpy()` is `array`."""
        if not self._header.converted:
            return Tensor.from_numpy(array, self.view_format)
        header = blocked_header(
            array, self.storage_format, self.view_shape, self.view_format, self.groups
        )
        return _assemble(header, array)

    def _plain(self, method: str) -> Array:
        if self._header.converted:
            raise ValueError(
                f"{method} needs a plain layout, got {self.storage_format.name}; "
                "call to_format first"
            )
        return self.numpy()

    def _dense(self, method: str) -> Array:
        array = self._plain(method)
        if not array.flags.c_contiguous:
            raise ValueError(
                f"{method} needs a contiguous tensor, got strides {self.strides}; "
                "call contiguous first"
            )
        return array


def _assemble(header: Header, array: Array) -> Tensor:
    tensor = Tensor.__new__(Tensor)
    tensor._header, tensor._array = header, array
    return tensor


def _restore(version: int, *fields: Any) -> Tensor:
    """Load a pickle. Every version ever written must stay readable here."""
    if version not in (1, 2):
        raise ValueError(f"this Tensor's pickle has version {version}; it needs a newer cann_ops")
    data, view_shape, blocked_shape, dtype, view_format, storage_format = fields[:6]
    groups = fields[6] if version == 2 else 1
    stored = Tensor(bytearray(data), blocked_shape or view_shape, dtype, format=storage_format)
    if blocked_shape is None:
        return stored
    array = stored.numpy()
    header = blocked_header(array, stored.storage_format, view_shape, Format(view_format), groups)
    return _assemble(header, array)


# Pickles record the module, so use the public one, which stays valid if this file moves.
_restore.__module__ = "cann_ops.tensor"
