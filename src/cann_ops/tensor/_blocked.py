"""Conversions between a channels-first array and CANN's blocked layouts.

A layout cuts axis c into blocks of C0 and, if it is fractal, axis n into blocks of 16. Cutting an
axis never needs a copy, so a conversion is one strided copy for the whole blocks and one for each
ragged edge, and every element of the result is written once.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cann_ops._core import Array, clear, copy_into

from ._formats import Format

BLOCK_BYTES = 32
_FRACTAL_ROWS = 16


class _Layout(NamedTuple):
    logical: str
    # A capital counts the blocks of an axis, and its small letter runs inside one block.
    stored: str
    # How many leading letters of `stored` make up the first storage axis.
    merged: int = 1


_LAYOUTS = {
    Format.NC1HWC0: _Layout("nchw", "nChwc"),
    Format.NDC1HWC0: _Layout("ncdhw", "ndChwc"),
    Format.FRACTAL_NZ: _Layout("nc", "CNnc"),
    Format.FRACTAL_Z: _Layout("nchw", "ChwNnc", merged=3),
}


class Blocking:
    """How a channels-first shape is stored in one blocked format."""

    def __init__(self, format: Format, shape: tuple[int, ...], c0: int) -> None:
        layout = _layout(format)
        if not _fits(format, shape):
            raise ValueError(
                f"format {format.name} blocks the axes {layout.logical.upper()}, got shape {shape}"
            )
        if c0 < 1:
            raise ValueError(f"c0 must be at least 1, got {c0}")
        # FRACTAL_NZ takes any batch axes before its matrix, and a vector as one row.
        self._shape = (1, *shape) if len(shape) == 1 else shape
        batch = self._shape[: -len(layout.logical)]
        sizes = dict(zip(layout.logical, self._shape[len(batch) :], strict=True))

        self._blocks: dict[int, int] = {}
        for letter, block in (("n", _FRACTAL_ROWS), ("c", c0)):
            if letter.upper() in layout.stored:
                self._blocks[len(batch) + layout.logical.index(letter)] = block
                sizes[letter.upper()] = -(-sizes[letter] // block)
                sizes[letter] = block

        stored = [sizes[letter] for letter in layout.stored]
        self._unmerged = (*batch, *stored)
        self.storage_shape = (*batch, math.prod(stored[: layout.merged]), *stored[layout.merged :])
        self._logical_order = [*range(len(batch))] + [
            len(batch) + layout.stored.index(part)
            for letter in layout.logical
            for part in (letter.upper(), letter)
            if part in layout.stored
        ]

    def block(self, logical: Array) -> Array:
        """Return new storage that holds `logical`, padded with zeros."""
        storage = np.empty(self.storage_shape, logical.dtype)
        for stored, piece in self._pieces(storage, logical):
            copy_into(stored, piece)
        for padding in self._padding(storage):
            clear(padding)
        return storage

    def unblock(self, storage: Array, logical: Array) -> None:
        """Fill `logical` from `storage`."""
        for stored, piece in self._pieces(storage, logical):
            copy_into(piece, stored)

    def _tiles(self, storage: Array) -> Array:
        """View the storage in logical order, with each cut axis as (block, place in block)."""
        return storage.reshape(self._unmerged).transpose(self._logical_order)

    def _pieces(self, storage: Array, logical: Array) -> Iterator[tuple[Array, Array]]:
        """Yield matching views of both arrays, which together cover `logical`."""
        tiles, logical = self._tiles(storage), logical.reshape(self._shape)
        runs = [_runs(size, self._blocks.get(axis)) for axis, size in enumerate(self._shape)]
        for choice in itertools.product(*runs):
            stored = tiles[tuple(index for _, indices in choice for index in indices)]
            yield stored, logical[tuple(run for run, _ in choice)].reshape(stored.shape)

    def _padding(self, storage: Array) -> Iterator[Array]:
        """Yield the unused end of the last block of each cut axis."""
        for earlier_cuts, (axis, block) in enumerate(self._blocks.items()):
            if used := self._shape[axis] % block:
                before = (slice(None),) * (axis + earlier_cuts)
                yield self._tiles(storage)[(*before, slice(-1, None), slice(used, None))]


def _runs(size: int, block: int | None) -> list[tuple[slice, tuple[slice, ...]]]:
    """Split an axis into its whole blocks and the rest, as (logical slice, slices of the tiles)."""
    if block is None:
        return [(slice(None), (slice(None),))]
    whole, rest = divmod(size, block)
    runs: list[tuple[slice, tuple[slice, ...]]] = []
    if whole:
        runs.append((slice(whole * block), (slice(whole), slice(None))))
    if rest:
        runs.append((slice(whole * block, None), (slice(whole, None), slice(rest))))
    return runs


def _layout(format: Format) -> _Layout:
    if format not in _LAYOUTS:
        names = ", ".join(known.name for known in _LAYOUTS)
        raise ValueError(f"a blocked format must be one of {names}, got {format.name}")
    return _LAYOUTS[format]


def _fits(format: Format, shape: tuple[int, ...]) -> bool:
    if format == Format.FRACTAL_NZ:
        return len(shape) > 0
    return format in _LAYOUTS and len(shape) == len(_LAYOUTS[format].logical)


def is_storage_of(format: Format, shape: tuple[int, ...], storage_shape: tuple[int, ...]) -> bool:
    """Tell whether `storage_shape` is what `format` makes of a channels-first `shape`."""
    c0 = storage_shape[-1] if storage_shape else 0
    return (
        _fits(format, shape)
        and c0 > 0
        and Blocking(format, shape, c0).storage_shape == storage_shape
    )


def padded_shape(format: Format, storage_shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return the channels-first shape that fills `storage_shape`, padding included."""
    layout = _layout(format)
    count = len(layout.stored)
    if layout.merged == 1 and len(storage_shape) >= count:
        sizes = dict(zip(layout.stored, storage_shape[-count:], strict=True))
        cut = (sizes.get(letter.upper(), 1) * sizes[letter] for letter in layout.logical)
        shape = (*storage_shape[:-count], *cut)
        if is_storage_of(format, shape, storage_shape):
            return shape
    raise ValueError(
        f"the logical shape of {format.name} data does not follow from its shape {storage_shape}; "
        "make the Tensor with the logical view_shape and the blocked storage_shape"
    )
