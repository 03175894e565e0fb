"""The task functions. Dask runs one task on each core, so each task uses one thread."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cann_ops._chunked.reader import BlockBounds, Box, Reader
from cann_ops._chunked.tiling import Piece, PieceResult, TiledOp
from cann_ops._core import Array, Shape, using_threads
from cann_ops._inputs import arguments as args
from cann_ops._inputs.masked import Masked, Pixels, as_numpy, as_pixels, empty_like, written

# The indices, along each axis, of the blocks that a region covers.
BlockIndices: TypeAlias = Sequence[Shape]

_CHANGED = (
    "the field has changed since the graph was built, and now reaches other blocks of x; "
    "call warp again, and if the field is random, store or persist it first"
)


def indices_of(regions: Iterable[BlockIndices]) -> dict[Shape, None]:
    """The distinct block indices of these regions, in order."""
    return dict.fromkeys(index for under in regions for index in itertools.product(*under))


def _look_up(held: dict[Shape, Any], indices: Sequence[Shape]) -> Iterator[Any]:
    if not all(index in held for index in indices):
        raise RuntimeError(_CHANGED)
    return map(held.__getitem__, indices)


def _positions(field: Any) -> Array | None:
    return None if field is None else args.as_array("the field", field)


def _empty(like: Pixels, tile: Box | Array) -> Pixels:
    return empty_like(like, tuple([stop - start for start, stop in tile]))


class Work(NamedTuple):
    """What all the tasks of a graph share."""

    job: TiledOp
    meta: Array  # an empty array of the result's type, masked if a mask is known to be needed
    bounds: BlockBounds  # of x's blocks

    def _held(self, regions: list[BlockIndices], blocks: Sequence[Any]) -> Reader:
        held = dict(zip(indices_of(regions), blocks, strict=True))
        return Reader(self.bounds, partial(_look_up, held))

    def read_tile(self, tile: Box, field: Any, x: Reader) -> Array:
        out = _empty(as_pixels("x", self.meta), tile)
        if out.size:
            with using_threads(1):
                out = written(partial(self.job.write, x, tile, field=_positions(field)), out)
        return as_numpy(out)

    def tile(self, tile: Box, field: Any, regions: list[BlockIndices], *blocks: Any) -> Array:
        return self.read_tile(tile, field, self._held(regions, blocks))

    def survey(self, tile: Box, field: Any) -> Array:
        return np.array([piece.region for piece in self.job.pieces(tile, _positions(field))])

    def split(self, tile: Box, field: Any, count: int) -> list[Piece]:
        pieces = list(self.job.pieces(tile, _positions(field)))
        if len(pieces) != count:
            raise RuntimeError(_CHANGED)
        return pieces

    def piece(
        self, pieces: list[Piece], number: int, region: BlockIndices, *blocks: Any
    ) -> tuple[Pixels, Piece, PieceResult]:
        """Evaluate one piece. The first result is an empty prototype, masked if x is."""
        piece, like = pieces[number], as_pixels("x", self.meta)
        x = self.job.read(self._held([region], blocks), piece.region)
        if isinstance(x, Masked):
            like = Masked(np.asarray(self.meta), np.empty(self.meta.shape, bool), x.fill_value)
        out = _empty(like, piece.tile)
        with using_threads(1):
            share = self.job.evaluate(piece, x, out)
        return like, piece._replace(positions=None), out if share is None else share

    def join(self, tile: Box, *results: tuple[Pixels, Piece, PieceResult]) -> Array:
        like = max((result[0] for result in results), key=lambda a: isinstance(a, Masked))
        out = _empty(like, tile)
        with using_threads(1):
            self.job.join(tile, (result[1:] for result in results), out)
        return as_numpy(out)
