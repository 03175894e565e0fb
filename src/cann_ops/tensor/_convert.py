"""Format conversions. Each goes through a channels-first view, so the data moves once."""

import numpy as np

from cann_ops._core import Array, copy_into

from ._blocked import BLOCK_BYTES, Blocking, padded_shape
from ._formats import BLOCKED, PERMUTED, Format, channels_first, channels_first_axes, shape_in
from ._header import Header, blocked_header, header_of


def convert(header: Header, array: Array, format: Format, c0: int | None) -> tuple[Header, Array]:
    """Return the header and data of a copy in `format`."""
    if Format.UNDEFINED in (format, header.storage_format):
        raise ValueError("format UNDEFINED has no layout to convert; reformat sets a label")
    if format not in BLOCKED:
        if c0 is not None:
            raise ValueError(f"c0 must be None for the plain format {format.name}, got {c0}")
        return _to_plain(header, array, format)
    if header.storage_format in BLOCKED:
        label = Format.ND if header.view_format in BLOCKED else header.view_format
        header, array = _to_plain(header, array, label)
    if format == Format.FRACTAL_NZ and header.view_format in PERMUTED:
        raise ValueError(
            f"format FRACTAL_NZ blocks matrices, got a {header.view_format.name} tensor; "
            "reformat it to ND to block its last two axes"
        )
    logical = channels_first(header.view_format, array)
    blocking = Blocking(format, logical.shape, BLOCK_BYTES // array.itemsize if c0 is None else c0)
    storage = blocking.block(logical)
    return blocked_header(storage, format, header.view_shape, header.view_format), storage


def _to_plain(header: Header, array: Array, format: Format) -> tuple[Header, Array]:
    source, shape = header.storage_format, header.view_shape
    if source in BLOCKED and not header.converted:
        shape = padded_shape(source, shape)
    elif header.view_format not in BLOCKED:
        shape = tuple(shape[axis] for axis in channels_first_axes(header.view_format, shape))
    result = np.empty(shape_in(format, shape), array.dtype)
    if source in BLOCKED:
        Blocking(source, shape, array.shape[-1]).unblock(array, channels_first(format, result))
    else:
        copy_into(channels_first(format, result), channels_first(source, array))
    return header_of(result, format), result
