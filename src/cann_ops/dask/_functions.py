"""The public functions: their arguments, and the chunks of their results."""

import math
from collections.abc import Sequence
from functools import partial
from typing import Any

import dask
import dask.array as da
from dask.array.core import normalize_chunks

from cann_ops._chunked.resize_tiles import TiledResize
from cann_ops._chunked.warp_tiles import TiledWarp
from cann_ops._core import DType, Shape
from cann_ops._inputs import arguments as args
from cann_ops._inputs.arguments import Input
from cann_ops._inputs.resampling import stated_layout
from cann_ops._inputs.resize_checks import check_resize
from cann_ops._inputs.warp_checks import check_warp
from cann_ops.dask._graph import check_tasks, lazy_result
from cann_ops.dask._inputs import Chunks, Operand

# Default chunks grow while there are more than _MANY_CHUNKS, up to _LARGE_CHUNK bytes.
_MANY_CHUNKS, _LARGE_CHUNK = 1 << 17, 32 << 20


def _check_settings() -> None:
    if dask.config.get("array.query-planning", False):
        raise RuntimeError(
            "cann_ops.dask needs Dask's setting 'array.query-planning' to be off, as it is by "
            "default; turn it off before dask.array is imported"
        )


def _sizes_like(chunks: Chunks) -> list[Any]:
    """Regular chunks of the same size, which Zarr can store. Dask chooses for unchunked axes."""
    return [max(lengths) if len(lengths) > 1 else "auto" for lengths in chunks]


def _count(sizes: Sequence[Any], shape: Shape) -> int:
    """A lower bound on the number of chunks, found without listing them."""
    return math.prod(
        len(size) if isinstance(size, tuple | list) else -(-length // size)
        for size, length in zip(sizes, shape, strict=False)
        if isinstance(size, tuple | list) or (isinstance(size, int) and size > 0)
    )


def _grown(sizes: list[Any], shape: Shape, dtype: DType) -> list[Any]:
    """Double the integer sizes, smallest first, while there are too many chunks."""
    sizes = sizes.copy()
    while _count(sizes, shape) > _MANY_CHUNKS:
        chunk = [max(size) if isinstance(size, tuple) else size for size in sizes]
        short = [a for a, size in enumerate(sizes) if isinstance(size, int) and size < shape[a]]
        if not short or math.prod(n for n in chunk if n != "auto") * dtype.itemsize >= _LARGE_CHUNK:
            break
        sizes[min(short, key=sizes.__getitem__)] *= 2
    return sizes


def _result_chunks(
    given: Any, shape: Shape, dtype: DType, x: Operand, axes: range, of_points: list[Any]
) -> Chunks:
    """`axes` are x's spatial axes, and `of_points` is the default for the result's."""
    before, after = x.chunks[: axes.start], x.chunks[axes.stop :]
    usual = _grown([*before, *of_points, *after], shape, dtype)
    if given is None:
        given = usual
    elif isinstance(given, dict):
        if not all(axis in range(-len(shape), len(shape)) for axis in given):
            raise ValueError(f"chunks must name axes of the result, of shape {shape}, got {given}")
        given = [given.get(a, given.get(a - len(shape), usual[a])) for a in range(len(shape))]
    elif isinstance(given, tuple | list) and len(given) == len(of_points):
        given = [*before, *given, *after]
    sizes = given if isinstance(given, tuple | list) else [given] * len(shape)
    check_tasks(_count(sizes, shape), "pass larger chunks")
    try:
        chunks: Chunks = normalize_chunks(-1 if 0 in shape else given, shape, dtype=dtype)
        if not all(chunks) or min(map(min, chunks), default=0) < 0:
            raise ValueError("a size is negative")
    except (ValueError, TypeError, ZeroDivisionError) as error:
        raise ValueError(
            f"chunks must divide up the result, of shape {shape}, got {given!r}: {error}"
        ) from error
    check_tasks(_count(chunks, shape), "pass larger chunks")
    return chunks


def _lazy_field(source: Operand, name: str, given: Input, kinds: str) -> Operand:
    field = Operand(name, given)
    args.check_real(name, field.dtype, kinds)
    source.respect_locks(field)
    field.respect_locks(source)
    return field


def warp(
    x: Input,
    *,
    matrix: Input | None = None,
    displacement: Input | None = None,
    coordinates: Input | None = None,
    output_shape: Sequence[int] | None = None,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    fill: Input = 0,
    skipna: bool = False,
    channels_last: bool | None = None,
    dtype: Any = None,
    chunks: Any = None,
) -> da.Array:
    """`cann_ops.warp` as a lazy Dask array, whose every chunk reads only the input that it needs.

    Parameters
    ----------
    x, displacement, coordinates : dask.array.Array or array_like
        Also stores, such as Zarr and HDF5 arrays. An array in memory is copied. If `x` is a Dask
        array that has to be computed, the field is computed once now, to find what it reaches.
    matrix, output_shape, mode, padding_mode, fill, skipna, channels_last, dtype
        As for `cann_ops.warp`.
    chunks : int, tuple, dict or str, optional
        The result's, in any form that Dask takes, or a tuple for the spatial axes alone. By default
        they have the size of the field's chunks, or else of those of `x`.

    Returns
    -------
    dask.array.Array

    Examples
    --------
    >>> x = da.arange(8.0, chunks=4).reshape(2, 4)
    >>> warp(x, matrix=[[1, 0, 0], [0, 1, 0.5]], padding_mode="border", chunks=2).compute()
    array([[0.5, 1.5, 2.5, 3. ],
           [4.5, 5.5, 6.5, 7. ]])
    """
    _check_settings()
    source = Operand("x", x, keeps_mask=True)
    last = stated_layout(x, None, channels_last, mode)
    checked = check_warp(
        source, source.is_fortran, matrix, displacement, coordinates, output_shape, mode,
        padding_mode, fill, skipna, last, dtype, partial(_lazy_field, source),
    )  # fmt: skip
    call, field = checked.call, checked.field
    job = TiledWarp(call, source.dtype, source.chunk)
    of_points = _sizes_like(source.chunks[job.axes.start : job.axes.stop])
    if field is not None and (field.chunk[1:] != call.points or len(call.points) != call.dims):
        of_points = _sizes_like(field.chunks[1:])
    chunks = _result_chunks(chunks, call.shape, call.dtype, source, job.axes, of_points)
    blocks = None if field is None else field.in_chunks(((call.dims,), *chunks[job.point_axes]))
    return lazy_result("warp", job, call.dtype, chunks, source, blocks)


def resize(
    x: Input,
    output_shape: Sequence[int],
    mode: str = "bilinear",
    *,
    align_corners: bool = False,
    antialias: bool = False,
    skipna: bool = False,
    channels_last: bool | None = None,
    dtype: Any = None,
    chunks: Any = None,
) -> da.Array:
    """`cann_ops.resize` as a lazy Dask array, whose every chunk reads only the input that it needs.

    Parameters
    ----------
    x : dask.array.Array or array_like
        Also stores, such as Zarr and HDF5 arrays. An array in memory is copied.
    output_shape, mode, align_corners, antialias, skipna, channels_last, dtype
        As for `cann_ops.resize`.
    chunks : int, tuple, dict or str, optional
        The result's, in any form that Dask takes, or a tuple for the resized axes alone. By default
        they have the size of those of `x`.

    Returns
    -------
    dask.array.Array

    Examples
    --------
    >>> resize(da.arange(8.0, chunks=3), (4,), "area").compute()
    array([0.5, 2.5, 4.5, 6.5])
    """
    _check_settings()
    source = Operand("x", x, keeps_mask=True)
    last = stated_layout(x, None, channels_last, mode)
    options = mode, align_corners, antialias, skipna, last, dtype
    call = check_resize(source, source.is_fortran, output_shape, *options).call
    job = TiledResize(call, source.dtype, source.chunk)
    of_points = _sizes_like(source.chunks[job.point_axes])
    chunks = _result_chunks(chunks, call.shape, call.dtype, source, job.axes, of_points)
    return lazy_result("resize", job, call.dtype, chunks, source)
