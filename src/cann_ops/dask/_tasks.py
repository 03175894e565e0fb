"""What the tasks of a graph run. Dask runs one on each core, so each keeps to one thread."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from cann_ops._chunked.reader import Box, Edges, Reader
from cann_ops._chunked.tiling import Job, Piece, Share
from cann_ops._core import Array, Shape, using_threads
from cann_ops._inputs import arguments as args
from cann_ops._inputs.masked import Masked, Pixels, as_numpy, as_pixels, empty_like, written

# The blocks under a window: their indices along each axis.
Under: TypeAlias = Sequence[Shape]

_CHANGED = (
    "the field has changed since the graph was built, and now reaches other blocks of x; "
    "call warp again, and if the field is random, store or persist it first"
)


def indices_of(windows: Iterable[Under]) -> dict[Shape, None]:
    """Each block once, in order."""
    return dict.fromkeys(index for under in windows for index in itertools.product(*under))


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

    job: Job
    meta: Array  # with the result's type, and a mask if that is known to be needed
    edges: Edges  # of x's blocks

    def _held(self, windows: list[Under], blocks: Sequence[Any]) -> Reader:
        held = dict(zip(indices_of(windows), blocks, strict=True))
        return Reader(self.edges, partial(_look_up, held))

    def read_tile(self, tile: Box, field: Any, x: Reader) -> Array:
        out = _empty(as_pixels("x", self.meta), tile)
        if out.size:
            with using_threads(1):
                out = written(partial(self.job.write, x, tile, field=_positions(field)), out)
        return as_numpy(out)

    def tile(self, tile: Box, field: Any, windows: list[Under], *blocks: Any) -> Array:
        return self.read_tile(tile, field, self._held(windows, blocks))

    def survey(self, tile: Box, field: Any) -> Array:
        return np.array([piece.window for piece in self.job.pieces(tile, _positions(field))])

    def split(self, tile: Box, field: Any, count: int) -> list[Piece]:
        pieces = list(self.job.pieces(tile, _positions(field)))
        if len(pieces) != count:
            raise RuntimeError(_CHANGED)
        return pieces

    def piece(
        self, pieces: list[Piece], number: int, window: Under, *blocks: Any
    ) -> tuple[Pixels, Piece, Share]:
        """Also gives an empty array like the result, which has a mask if x turns out to."""
        piece, like = pieces[number], as_pixels("x", self.meta)
        x = self.job.read(self._held([window], blocks), piece.window)
        if isinstance(x, Masked):
            like = Masked(np.asarray(self.meta), np.empty(self.meta.shape, bool), x.fill_value)
        out = _empty(like, piece.tile)
        with using_threads(1):
            share = self.job.evaluate(piece, x, out)
        return like, piece._replace(positions=None), out if share is None else share

    def join(self, tile: Box, *results: tuple[Pixels, Piece, Share]) -> Array:
        like = max((result[0] for result in results), key=lambda a: isinstance(a, Masked))
        out = _empty(like, tile)
        with using_threads(1):
            self.job.join(tile, (result[1:] for result in results), out)
        return as_numpy(out)
