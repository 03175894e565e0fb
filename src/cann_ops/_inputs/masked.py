"""Support for masked arrays in warp and resize."""

from collections.abc import Callable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._core import Array, DType, Shape, can_hold, check_writable, copy_into
from .._foreign.masks import mask_of
from . import arguments as args
from .arguments import Input, Output, Result


class Masked:
    """Data and its mask. Unlike in numpy.ma, every view shares both."""

    def __init__(self, data: Array, mask: Array, fill_value: Any) -> None:
        self.data, self.mask, self.fill_value = data, mask, fill_value
        self.shape, self.dtype, self.ndim, self.size = data.shape, data.dtype, data.ndim, data.size

    def view(self, of: Callable[[Array], Array]) -> "Masked":
        return Masked(of(self.data), of(self.mask), self.fill_value)

    def __getitem__(self, index: Any) -> "Masked":
        return self.view(lambda array: array[index])

    def __setitem__(self, index: Any, source: "Pixels") -> None:
        self.data[index] = data_of(source)
        self.mask[index] = source.mask if isinstance(source, Masked) else False

    def transpose(self, *axes: int) -> "Masked":
        return self.view(lambda array: array.transpose(*axes))

    def reshape(self, shape: Shape) -> "Masked":
        return self.view(lambda array: array.reshape(shape))


Pixels: TypeAlias = Array | Masked


class MaskNeeded(Exception):
    """The input is masked but the output has no mask. For a store, only a read reveals this."""

    def __init__(self, fill_value: Any) -> None:
        self.fill_value = fill_value


class Missing(NamedTuple):
    """What counts as missing, besides masked pixels."""

    skipna: bool = False
    outside: Array | None = None  # true for channels whose fill is missing; the fill is then 0
    masks: bool = False  # whether the result is a masked array even if the input is not

    def check_mask(self, out: Pixels) -> None:
        if self.masks and not isinstance(out, Masked):
            raise MaskNeeded(None)


def data_of(pixels: Pixels) -> Array:
    return pixels.data if isinstance(pixels, Masked) else pixels


def as_pixels(name: str, value: Input) -> Pixels:
    """As `as_array`, but keeps a mask."""
    array = args.as_array(name, value, keeps_mask=True)
    if type(array) is np.ndarray:
        return array
    data = array.view(np.ndarray)
    mask = mask_of(array)
    if mask is None:
        return data
    return Masked(data, np.broadcast_to(mask, data.shape), getattr(array, "fill_value", None))


def empty_like(pixels: Pixels, shape: Shape) -> Pixels:
    data = np.empty_like(data_of(pixels), shape=shape)
    return with_mask(data, pixels.fill_value) if isinstance(pixels, Masked) else data


def with_mask(data: Array, fill_value: Any) -> Masked:
    return Masked(data, np.empty_like(data, bool), fill_value)


def written(write: Callable[[Pixels], None], out: Pixels, may_mask: bool = True) -> Pixels:
    """Call write(out), and retry with a mask if the input turns out to have one."""
    try:
        write(out)
        return out
    except MaskNeeded as needed:
        fill_value = needed.fill_value
    assert isinstance(out, np.ndarray)
    masked = with_mask(out if may_mask else np.empty_like(out), fill_value)
    write(masked)
    if may_mask:
        return masked
    if masked.mask.any():
        raise ValueError(
            "out must be a masked array, since the result has masked elements; "
            "pass numpy.ma.empty(shape, dtype)"
        )
    copy_into(out, masked.data)
    return out


def blank_of(fill_value: Any, dtype: DType) -> Any:
    """A masked array's fill value, or None if this type cannot hold it."""
    if fill_value is None or isinstance(fill_value, bytes):  # NumPy's default for bfloat16
        return None
    value = complex(fill_value) if dtype.kind == "c" else np.asarray(fill_value).item().real
    part = np.finfo(dtype).dtype if dtype.kind == "c" else dtype
    return value if can_hold(part, value.real) and can_hold(part, value.imag) else None


def as_numpy(pixels: Pixels) -> Array:
    if not isinstance(pixels, Masked):
        return pixels
    fill_value = blank_of(pixels.fill_value, pixels.dtype)
    return np.ma.MaskedArray(pixels.data, pixels.mask, fill_value=fill_value)


def produce(
    write: Callable[[Pixels], None],
    shape: Shape,
    dtype: DType,
    x: Input,
    out: Output | None,
    fortran: bool = False,
) -> Result:
    """Allocate or check the output, fill it with `write`, and return it in the caller's form."""
    if out is None:
        pixels = written(write, np.empty(shape, dtype, "F" if fortran else "C"))
        if isinstance(pixels, Masked):
            return as_numpy(pixels)
        return args.result(pixels, None, x, like=x)
    if type(out) is np.ndarray or not isinstance(out, np.ma.MaskedArray):
        data = args.output("out", out, shape, dtype)
        written(write, data, may_mask=False)
        return args.result(data, out, x)
    data = args.output("out", out.data, shape, dtype)
    if isinstance(out.mask, np.ndarray):
        check_writable("out's mask", out.mask)
    masked = with_mask(data, out.fill_value)
    write(masked)
    args.result(data, out.data, x)
    if not isinstance(out.mask, np.ndarray):
        out.mask = False
    np.copyto(np.asarray(out.mask), masked.mask)  # Unlike assignment, this overrides a hard mask.
    return out
