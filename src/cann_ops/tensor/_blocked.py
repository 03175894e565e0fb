"""Conversions between a channels-first array and CANN's blocked layouts.

A layout splits axis c into blocks of C0 and, if it is fractal, axis n into blocks of 16. Splitting
an axis never needs a copy, so a conversion is one strided copy for the whole blocks and one for
each remainder, and every element of the result is written once.
"""

import itertools
import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from cann_ops._core import Array, Shape, clear, copy_into

from ._formats import Format

BLOCK_BYTES = 32
_FRACTAL_ROWS = 16


class _Layout(NamedTuple):
    logical: str
    # An upper-case letter indexes an axis's blocks, and the lower-case one indexes within a block.
    stored: str
    # How many leading letters of `stored` make up the first storage axis.
    merged: int = 1
    c0: int | None = None  # if the format's name fixes it


_LAYOUTS = {
    Format.NC1HWC0: _Layout("nchw", "nChwc"),
    Format.NDC1HWC0: _Layout("ncdhw", "ndChwc"),
    Format.FRACTAL_NZ: _Layout("nc", "CNnc"),
    Format.FRACTAL_Z: _Layout("nchw", "ChwNnc", merged=3),
    Format.FRACTAL_Z_3D: _Layout("ncdhw", "dChwNnc", merged=4),
} | {Format[f"FRACTAL_NZ_C0_{c0}"]: _Layout("nc", "CNnc", c0=c0) for c0 in (2, 4, 8, 16, 32)}
MATRICES = frozenset(format for format, layout in _LAYOUTS.items() if layout.logical == "nc")
WEIGHTS = frozenset({Format.FRACTAL_Z, Format.FRACTAL_Z_3D})


class Blocking:
    """How a channels-first shape is stored in one blocked format."""

    def __init__(self, format: Format, shape: Shape, c0: int) -> None:
        """Any axes before those of the layout are a batch. A vector is one row."""
        layout = _layout(format)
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
        """View the storage in logical order, with each split axis as (block, index in it)."""
        return storage.reshape(self._unmerged).transpose(self._logical_order)

    def _pieces(self, storage: Array, logical: Array) -> Iterator[tuple[Array, Array]]:
        """Yield matching views of both arrays, which together cover `logical`."""
        tiles, logical = self._tiles(storage), logical.reshape(self._shape)
        runs = [_runs(size, self._blocks.get(axis)) for axis, size in enumerate(self._shape)]
        for choice in itertools.product(*runs):
            stored = tiles[tuple(index for _, indices in choice for index in indices)]
            yield stored, logical[tuple(run for run, _ in choice)].reshape(stored.shape)

    def _padding(self, storage: Array) -> Iterator[Array]:
        """Yield the unused end of the last block of each split axis."""
        for earlier_splits, (axis, block) in enumerate(self._blocks.items()):
            if used := self._shape[axis] % block:
                before = (slice(None),) * (axis + earlier_splits)
                yield self._tiles(storage)[(*before, slice(-1, None), slice(used, None))]


class GroupedBlocking:
    """A grouped convolution's weights. Each run of groups is one block-diagonal weight.

    A run is the fewest groups that fill whole blocks. Runs follow along the first storage axis.
    """

    def __init__(self, format: Format, shape: Shape, c0: int, groups: int) -> None:
        outputs, inputs = shape[0] // groups, shape[1]
        per_run = math.lcm(
            c0 // math.gcd(c0, inputs), _FRACTAL_ROWS // math.gcd(_FRACTAL_ROWS, outputs)
        )
        self._run = min(groups, per_run)
        self._by_group = groups, outputs, *shape[1:]
        self._expanded_shape = (
            -(-groups // self._run),
            self._run * outputs,
            self._run * inputs,
            *shape[2:],
        )
        self._runs = Blocking(format, self._expanded_shape, c0)
        runs, first, *rest = self._runs.storage_shape
        self.storage_shape = runs * first, *rest

    def block(self, logical: Array) -> Array:
        shape = self._expanded_shape
        expanded = logical.reshape(shape) if self._run == 1 else np.zeros(shape, logical.dtype)
        for diagonal, piece in self._pieces(expanded, logical):
            copy_into(diagonal, piece)
        return self._runs.block(expanded).reshape(self.storage_shape)

    def unblock(self, storage: Array, logical: Array) -> None:
        shape = self._expanded_shape
        expanded = logical.reshape(shape) if self._run == 1 else np.empty(shape, logical.dtype)
        self._runs.unblock(storage, expanded)
        for diagonal, piece in self._pieces(expanded, logical):
            copy_into(piece, diagonal)

    def _pieces(self, expanded: Array, logical: Array) -> Iterator[tuple[Array, Array]]:
        """Yield matching views of the diagonal and the weights: whole runs, then the rest."""
        groups, outputs, inputs, *taps = self._by_group
        if self._run == 1:
            return
        squares = expanded.reshape(len(expanded), self._run, outputs, self._run, inputs, *taps)
        diagonals = squares.diagonal(0, 1, 3)
        diagonals.flags.writeable = True
        for run, indices in _runs(groups, self._run):
            diagonal = np.moveaxis(diagonals, -1, 1)[indices]
            yield diagonal, logical.reshape(self._by_group)[run].reshape(diagonal.shape)


def _layout_error(format: Format, shape: Shape, c0: int, groups: int) -> str | None:
    """Return why a channels-first shape cannot be stored in this format, or None if it can."""
    layout = _layout(format)
    if len(shape) != len(layout.logical) and not (shape and format in MATRICES):
        return f"format {format.name} blocks the axes {layout.logical.upper()}, got shape {shape}"
    if c0 < 1 or layout.c0 not in (None, c0):
        return f"c0 must be {layout.c0 or 'at least 1'} for {format.name}, got {c0}"
    if groups != 1 and format not in WEIGHTS:
        return f"groups must be 1 for format {format.name}, got {groups}"
    if groups < 1 or shape[0] % groups:
        return f"groups must divide the {shape[0]} output channels, got {groups}"
    return None


def blocking(format: Format, shape: Shape, c0: int, groups: int = 1) -> Blocking | GroupedBlocking:
    if reason := _layout_error(format, shape, c0, groups):
        raise ValueError(reason)
    if groups == 1:
        return Blocking(format, shape, c0)
    return GroupedBlocking(format, shape, c0, groups)


def default_c0(format: Format, itemsize: int) -> int:
    return _layout(format).c0 or BLOCK_BYTES // itemsize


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


def is_storage_of(format: Format, shape: Shape, storage_shape: Shape, groups: int = 1) -> bool:
    """Whether blocking a channels-first `shape` in `format` gives `storage_shape`."""
    c0 = storage_shape[-1] if storage_shape else 0
    return (
        format in _LAYOUTS
        and not _layout_error(format, shape, c0, groups)
        and blocking(format, shape, c0, groups).storage_shape == storage_shape
    )


def padded_shape(format: Format, storage_shape: Shape) -> Shape:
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
        "make the Tensor with the logical view_shape, its view_format, any groups, and the "
        "blocked storage_shape"
    )
