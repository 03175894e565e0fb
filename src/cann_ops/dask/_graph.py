"""The graph of a job. Its tasks come by their input in one of two ways.

If x is computed and the windows are known, a task depends on just the blocks under its window, so
the scheduler computes each block once. A chunk whose window is too large is joined from pieces.

    x's blocks  ->  pieces  ->  chunk

If x is stored, or only a field's values tell the windows, each chunk is one task that reads what it
needs, a window at a time. No block then waits in memory for a task that is yet to run.

    reader, field's block  ->  chunk
"""

import itertools
import math
import uuid
from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import dask.array as da
import numpy as np
from dask.base import tokenize
from dask.highlevelgraph import HighLevelGraph
from dask.task_spec import DataNode, Task, TaskRef

from cann_ops._core import Array, using_threads
from cann_ops.dask._inputs import Chunks, Operand, edges_of, held, is_tied_to_cluster, on_demand
from cann_ops.ops import _arguments as args
from cann_ops.ops._arguments import DType
from cann_ops.ops._masked import (
    Masked,
    Pixels,
    as_numpy,
    as_pixels,
    empty_like,
    with_mask,
    written,
)
from cann_ops.ops._stores import Box, Reader, runs
from cann_ops.ops._tiling import Job, within


def _empty(meta: Array, tile: Box) -> Pixels:
    return empty_like(as_pixels("x", meta), tuple([stop - start for start, stop in tile]))


def _write(job: Job, meta: Array, tile: Box, x: Reader, field: Any = None) -> Array:
    """The meta has the result's type, and a mask if that is known to be needed."""
    out = _empty(meta, tile)
    if out.size:
        positions = None if field is None else args.as_array("the field", field)
        # Dask runs a task on each core already.
        with using_threads(1):
            out = written(partial(job.write, x, tile, field=positions), out)
    return as_numpy(out)


def _write_held(
    shared: tuple[Job, Array, list[list[int]]], tile: Box, indices: list[Any], *blocks: Any
) -> Array:
    job, meta, edges = shared
    return _write(job, meta, tile, held(edges, indices, *blocks))


def _join(tile: Box, pieces: list[Box], *arrays: Array) -> Array:
    out = _empty(max(arrays, key=np.ma.isMaskedArray), tile)
    for piece, array in zip(pieces, arrays, strict=True):
        out[within(piece, tile)] = as_pixels("x", array)
    return as_numpy(out)


def _tiles(chunks: Chunks) -> Array:
    """Every chunk's box, in the order of their indices."""
    tiles = np.empty((*map(len, chunks), len(chunks), 2), np.int64)
    for axis, edges in enumerate(edges_of(chunks)):
        np.moveaxis(tiles[..., axis, :], axis, -2)[...] = list(itertools.pairwise(edges))
    return tiles.reshape(math.prod(map(len, chunks)), len(chunks), 2)


def _keys(name: str, chunks: Chunks) -> Iterator[tuple[Any, ...]]:
    return itertools.product([name], *[range(len(lengths)) for lengths in chunks])


def _boxes(boxes: Array) -> Iterator[Box]:
    """As tuples that share their spans, which keeps a large graph small."""
    if not boxes.shape[1]:  # the result is one number
        return iter([()])
    span = cache(lambda *ends: ends)
    return zip(*[map(span, *ends) for ends in np.moveaxis(boxes, 0, -1).tolist()], strict=True)


def _blocks_under(edges: list[int], span: tuple[int, int]) -> tuple[int, ...]:
    return tuple(dict.fromkeys(run.block for run in runs(*span, edges)))


def _on_blocks(name: str, job: Job, meta: Array, x: da.Array, chunks: Chunks) -> list[Any] | None:
    """Tasks that depend on x's blocks, or None if they cannot keep to the budget."""
    tiles = _tiles(chunks)
    divided = job.divide(tiles, job.most_pieces(len(tiles))) if np.diff(tiles).all() else None
    if divided is None or job.cost(divided[1]).max() > job.budget:
        return None
    edges, ref = edges_of(x.chunks), cache(TaskRef)
    under = [cache(partial(_blocks_under, each)) for each in edges]
    shared, x_name = DataNode(f"job-{name}", (job, meta, edges)), [x.name]
    shared_ref, pieces = shared.ref(), zip(*map(_boxes, divided[:2]), strict=True)

    def task(key: Any, piece: Box, window: Box) -> Task:
        indices = [blocks(span) for blocks, span in zip(under, window, strict=True)]
        blocks = map(ref, itertools.product(x_name, *indices))
        return Task(key, _write_held, shared_ref, piece, indices, *blocks)

    tasks: list[Any] = [shared]
    counts = np.bincount(divided[2]).tolist()
    for key, tile, count in zip(_keys(name, chunks), _boxes(tiles), counts, strict=True):
        if count == 1:
            tasks.append(task(key, *next(pieces)))
            continue
        own = list(itertools.islice(pieces, count))
        parts = [task((f"piece-{name}", *key[1:], i), *each) for i, each in enumerate(own)]
        refs = [part.ref() for part in parts]
        tasks += *parts, Task(key, _join, tile, [piece for piece, _ in own], *refs)
    return tasks


def _on_reader(
    name: str, job: Job, meta: Array, reader: Task, chunks: Chunks, field: da.Array | None
) -> list[Any]:
    shared = DataNode(f"job-{name}", job)
    tasks: list[Any] = [shared, reader]
    shared_ref, reader_ref, first = shared.ref(), reader.ref(), 1 + job.axes.start
    for key, tile in zip(_keys(name, chunks), _boxes(_tiles(chunks)), strict=True):
        part = None
        if field is not None:
            part = TaskRef((field.name, 0, *key[first : first + field.ndim - 1]))
        tasks.append(Task(key, _write, shared_ref, meta, tile, reader_ref, part))
    return tasks


def lazy_result(
    label: str,
    job: Job,
    dtype: DType,
    chunks: Chunks,
    x: Operand,
    field: da.Array | None = None,
) -> da.Array:
    """The field has one block for each chunk of the points."""
    # Hashing an array that Dask has not named would read all of it.
    source = uuid.uuid4().hex if x.lazy is None else x.lazy.name
    name = f"{label}-{tokenize(source, vars(job), chunks, field)}"
    meta, sample = np.empty((0,) * len(chunks), dtype), x.sample
    if isinstance(sample, Masked) or job.missing.masks:
        meta = as_numpy(with_mask(meta, getattr(sample, "fill_value", None)))
    inputs, tasks = [] if field is None else [field], None
    if x.store is not None:
        reader = Task(f"reader-{name}", on_demand, x.store)
    else:
        assert x.lazy is not None
        if job.has_windows and (tasks := _on_blocks(name, job, meta, x.lazy, chunks)):
            inputs.append(x.lazy)
        elif is_tied_to_cluster(x.lazy):
            inputs.append(x.lazy)
            blocks = map(TaskRef, _keys(x.lazy.name, x.chunks))
            indices = [range(count) for count in x.lazy.numblocks]
            reader = Task(f"reader-{name}", held, edges_of(x.chunks), indices, *blocks)
        else:
            reader = Task(f"reader-{name}", partial(on_demand, x.lazy))
    tasks = tasks or _on_reader(name, job, meta, reader, chunks, field)
    layer = {task.key: task for task in tasks}
    graph = HighLevelGraph.from_collections(name, layer, inputs)  # type: ignore[arg-type]
    return da.Array(graph, name, chunks, meta=meta)
