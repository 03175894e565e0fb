"""Building the task graph. Tasks get their input in one of two ways.

If x is stored or in memory, each chunk is one task that reads what it needs, a region at a time. No
block then waits in memory for a task that has not started.

    reader, field's block  ->  chunk

If x is computed, a task depends on the blocks under its regions, so the scheduler computes each
block once. Where a matrix does not determine the regions, a survey of the positions finds them. A
chunk that reads too many blocks is split into pieces, which are then joined.

    x's blocks, field's block  ->  pieces  ->  chunk
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, List, Task, TaskRef

from cann_ops._chunked.reader import Box, runs
from cann_ops._chunked.tiling import TiledOp, whole
from cann_ops._core import Array, DType, Shape
from cann_ops._inputs.masked import Masked, as_numpy, as_pixels, with_mask
from cann_ops.dask._inputs import Chunks, Operand, bounds_of
from cann_ops.dask._tasks import BlockIndices, Work, indices_of

MAX_TASKS = 1 << 21  # which take about 750 MB


def check_tasks(count: float, cure: str) -> None:
    if count > MAX_TASKS:
        raise ValueError(f"a graph may have {MAX_TASKS:,} tasks, got {count:,.0f}; {cure}")


def _tiles(chunks: Chunks) -> Array:
    """Every chunk's box, in the order of their indices."""
    tiles = np.empty((*map(len, chunks), len(chunks), 2), np.int64)
    for axis, bounds in enumerate(bounds_of(chunks)):
        np.moveaxis(tiles[..., axis, :], axis, -2)[...] = list(itertools.pairwise(bounds))
    return tiles.reshape(math.prod(map(len, chunks)), len(chunks), 2)


def _boxes(boxes: Array) -> Iterator[Box]:
    """Convert to tuples that share their (start, stop) pairs, which keeps a large graph small."""
    if not boxes.shape[1]:  # The result is a scalar.
        return itertools.repeat((), len(boxes))
    span = cache(lambda *ends: ends)
    return zip(*[map(span, *ends) for ends in np.moveaxis(boxes, 0, -1).tolist()], strict=True)


def _blocks_under(bounds: Sequence[int], span: tuple[int, int]) -> Shape:
    return tuple(dict.fromkeys(run.block for run in runs(*span, bounds)))


def _graph(name: str, tasks: list[Any], *inputs: Any) -> HighLevelGraph:
    layer = {task.key: task for task in tasks}
    return HighLevelGraph.from_collections(name, layer, [a for a in inputs if a is not None])


class _Builder:
    def __init__(self, work: Work, chunks: Chunks, field: da.Array | None, token: str) -> None:
        self.work, self.job, self.field, self.token = work, work.job, field, token
        self.shared = DataNode(f"work-{token}", work)
        self.tiles = _tiles(chunks)
        self.indices = list(itertools.product(*[range(len(lengths)) for lengths in chunks]))
        self.shared_ref = self.shared.ref()

    def task(self, key: Any, method: Any, *arguments: Any) -> Task:
        return Task(key, method, self.shared_ref, *arguments)

    def _field_of(self, index: Shape) -> TaskRef | None:
        if self.field is None:
            return None
        return TaskRef((self.field.name, 0, *index[self.job.point_axes]))

    def on_reader(self, name: str, reader: Task) -> list[Any]:
        tiles, ref = zip(self.indices, _boxes(self.tiles), strict=True), reader.ref()
        tasks = [self.task((name, *i), Work.read_tile, t, self._field_of(i), ref) for i, t in tiles]
        return [self.shared, reader, *tasks]

    def regions(self) -> tuple[Array, dict[int, Array]]:
        """Each tile's region, and a dict by tile number for the tiles that need several regions."""
        job, tiles = self.job, self.tiles
        regions = np.zeros((len(tiles), len(job.x_shape), 2), np.int64)
        unknown = np.diff(tiles).all(axis=(1, 2))
        if all(len(bounds) == 2 for bounds in self.work.bounds) and not job.has_regions:
            regions[unknown] = whole(job.x_shape)
            return regions, {}
        if job.has_regions and unknown.any():
            regions[unknown] = job.regions(tiles[unknown])
            costs = job.cost(regions)
            read = min(costs.sum(), math.prod(job.x_shape)) / job.chunk.prod(dtype=float)
            check_tasks(read, "so many blocks of x are read, so make it with larger chunks")
            unknown = costs > job.budget
        return regions, self._survey(np.flatnonzero(unknown).tolist())

    def _survey(self, numbers: list[int]) -> dict[int, Array]:
        """Find the tiles' regions. Those that differ only by channel are surveyed once."""
        tiles, shifts = self.job.at_first_channel(self.tiles[numbers])
        boxes = list(_boxes(tiles))
        distinct = dict(zip(boxes, numbers, strict=True))
        if self.field is None:
            found = [self.work.survey(box, None) for box in distinct]
        else:
            name = f"survey-{self.token}"
            tasks = [
                self.task((name, n), Work.survey, box, self._field_of(self.indices[n]))
                for box, n in distinct.items()
            ]
            tasks.append(Task(name, list, List(*[task.ref() for task in tasks])))
            found = Delayed(name, _graph(name, [self.shared, *tasks], self.field)).compute()
        by_box = dict(zip(distinct, found, strict=True))
        cure = "x is read in many scattered pieces, so store it first, or pass larger chunks"
        check_tasks(sum(len(by_box[box]) for box in boxes), cure)
        return {
            n: by_box[box] + shift for n, box, shift in zip(numbers, boxes, shifts, strict=True)
        }

    def on_blocks(self, name: str, x: str, regions: Array, several: dict[int, Array]) -> list[Any]:
        along = [cache(partial(_blocks_under, bounds)) for bounds in self.work.bounds]
        ref = cache(lambda index: TaskRef((x, *index)))
        most = 2 * self.job.budget / self.job.chunk.prod(dtype=float)

        def under(region: Box) -> BlockIndices:
            return [blocks(span) for blocks, span in zip(along, region, strict=True)]

        tasks: list[Any] = [self.shared]
        each = zip(self.indices, _boxes(self.tiles), _boxes(regions), strict=True)
        for number, (index, tile, region) in enumerate(each):
            key, field = (name, *index), self._field_of(index)
            own = list(map(under, _boxes(several[number]) if number in several else [region]))
            blocks = indices_of(own)
            if len(own) == 1 or len(blocks) <= most:
                tasks.append(self.task(key, Work.tile, tile, field, own, *map(ref, blocks)))
                continue
            split = self.task((f"split-{name}", *index), Work.split, tile, field, len(own))
            pieces = [
                self.task(
                    (f"piece-{name}", *index, i),
                    *(Work.piece, split.ref(), i, spans),
                    *map(ref, indices_of([spans])),
                )
                for i, spans in enumerate(own)
            ]
            tasks += split, *pieces, self.task(key, Work.join, tile, *[p.ref() for p in pieces])
        return tasks


def lazy_result(
    label: str,
    job: TiledOp,
    dtype: DType,
    chunks: Chunks,
    x: Operand,
    field: da.Array | None = None,
) -> da.Array:
    """The field has one block for each chunk of the points."""
    meta, sample = np.empty((0,) * len(chunks), dtype), as_pixels("x", x.sample)
    if isinstance(sample, Masked) or job.call.missing.masks:
        meta = as_numpy(with_mask(meta, getattr(sample, "fill_value", None)))
    # A store and its persisted blocks have the same name, but need different tasks.
    bounds = [] if x.blocks is None else bounds_of(x.blocks.chunks)
    token = tokenize(x.name, bounds, vars(job), chunks, field, meta)
    builder = _Builder(Work(job, meta, bounds), chunks, field, token)
    if x.blocks is None:
        name = f"{label}-{token}"
        tasks = builder.on_reader(name, Task(f"reader-{tokenize(x.name)}", *x.reader()))
    else:
        regions, several = builder.regions()
        name = f"{label}-{tokenize(token, np.concatenate([regions, *several.values()]))}"
        tasks = builder.on_blocks(name, x.blocks.name, regions, several)
    return da.Array(_graph(name, tasks, x.blocks, field), name, chunks, meta=meta)
