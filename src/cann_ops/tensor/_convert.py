"""Format conversions. Each goes through a channels-first view, so the data is copied once."""

import numpy as np

from cann_ops._core import Array, copy_into

from ._blocked import MATRICES, WEIGHTS, blocking, default_c0, padded_shape
from ._formats import BLOCKED, PERMUTED, Format, channels_first, channels_first_shape, shape_in
from ._header import Header, blocked_header, header_of


def convert(
    header: Header, array: Array, format: Format, c0: int | None, groups: int
) -> tuple[Header, Array]:
    """Return the header and data of a copy in `format`."""
    source = header.storage_format
    if Format.UNDEFINED in (format, source):
        raise ValueError("format UNDEFINED has no layout to convert; reformat sets a label")
    if format not in BLOCKED:
        if c0 is not None:
            raise ValueError(f"c0 must be None for the plain format {format.name}, got {c0}")
        if groups not in (1, header.groups):
            raise ValueError(f"groups must be 1 for the plain format {format.name}, got {groups}")
        return _to_plain(header, array, format)
    if source in BLOCKED:
        label = Format.ND if header.view_format in BLOCKED else header.view_format
        header, array = _to_plain(header, array, label)
    if format in MATRICES and header.view_format in PERMUTED:
        raise ValueError(
            f"format {format.name} blocks matrices, got a {header.view_format.name} tensor; "
            "reformat it to ND to block its last two axes"
        )
    if format in WEIGHTS and header.view_format == Format.ND and source in {Format.ND, *MATRICES}:
        labels = "NCHW or HWCN" if format == Format.FRACTAL_Z else "NCDHW or DHWCN"
        raise ValueError(
            f"format {format.name} needs to know which axes are channels, got an ND tensor; "
            f"label it {labels} with reformat"
        )
    logical = channels_first(header.view_format, array)
    c0 = default_c0(format, array.itemsize) if c0 is None else c0
    storage = blocking(format, logical.shape, c0, groups).block(logical)
    return blocked_header(storage, format, header.view_shape, header.view_format, groups), storage


def _to_plain(header: Header, array: Array, format: Format) -> tuple[Header, Array]:
    source, shape = header.storage_format, header.view_shape
    if source in BLOCKED and not header.converted:
        shape = padded_shape(source, shape)
    elif header.view_format not in BLOCKED:
        shape = channels_first_shape(header.view_format, shape)
    result = np.empty(shape_in(format, shape), array.dtype)
    if source in BLOCKED:
        layout = blocking(source, shape, array.shape[-1], header.groups)
        layout.unblock(array, channels_first(format, result))
    else:
        copy_into(channels_first(format, result), channels_first(source, array))
    return header_of(result, format), result
