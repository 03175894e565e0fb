"""Measure `cann_ops.dask.warp`: against dask-image, on workers short of memory, and its graphs.

Volumes are uint16 noise in Zarr's default compression, and every job is Zarr to Zarr.
"""

import asyncio
import math
import pickle
import resource
import time
import tracemalloc
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
import zarr
from distributed import Client
from zarr.storage import LocalStore

import cann_ops.dask
from benchmarks.helpers import report, transforms
from benchmarks.helpers.report import figure, flagged
from benchmarks.workloads import MI, select

CHUNK = 128
SIDE, LARGE_SIDE, MANY_CHUNKS = 512, 1024, 100_000
TIMES_DASK_IMAGE, WORKER_BYTES, BUILD_SECONDS = 5, 700 * 10**6, 10


def timed(call):
    start = time.perf_counter()
    result = call()
    return time.perf_counter() - start, result


def volume(path, side, scale):
    """A stored volume of 12-bit noise, and a rotation of it."""
    shape, chunk = (round(side * scale),) * 3, round(CHUNK * scale)
    da.random.default_rng(0).integers(0, 4096, shape, np.uint16, chunks=chunk).to_zarr(path)
    return da.from_zarr(str(path)), transforms.turn(shape)[0]


def race(folder, arguments):
    """Against dask-image, linear, on Dask's threads"""
    from dask_image.ndinterp import affine_transform

    x, matrix = volume(folder / "x", SIDE, arguments.scale)
    square = np.vstack([matrix, [0, 0, 0, 1]])
    contenders = {
        # dask-image has only SciPy's "constant", which is our "hard".
        "ours": partial(cann_ops.dask.warp, x, matrix=matrix, padding_mode="hard"),
        "theirs": partial(affine_transform, x, square, order=1, output_chunks=x.chunksize),
        "copy": lambda: x,
    }

    def write(name):
        zarr_array = zarr.create_array(
            folder / name, shape=x.shape, chunks=x.chunksize, dtype=x.dtype, overwrite=True
        )
        da.store(contenders[name](), zarr_array, lock=False)

    best = dict.fromkeys(contenders, math.inf)
    for name in list(contenders) * arguments.rounds:
        best[name] = min(best[name], timed(partial(write, name))[0])
    ours, theirs = (da.from_zarr(str(folder / name)).astype(int) for name in ("ours", "theirs"))
    if abs(ours - theirs).max().compute() > 1:
        raise SystemExit("dask-image's answer differs from ours")
    ratio = best["theirs"] / best["ours"]
    target = flagged(f"{TIMES_DASK_IMAGE}", ratio >= TIMES_DASK_IMAGE)
    line = [f"{len(x)}³", *map(figure, best.values()), f"{ratio:.2f}", target]
    return ["Volume", "Ours, s", "dask-image, s", "A plain copy, s", "Ratio"], [line]


def peak_memory():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024  # as Linux counts it


def memory(folder, arguments):
    """A cubic spline on two workers of 700 MB"""
    x, matrix = volume(folder / "x", LARGE_SIDE, arguments.scale)
    options = {"matrix": matrix, "mode": "spline"}
    cluster = {"n_workers": 2, "threads_per_worker": 1, "memory_limit": WORKER_BYTES}
    with Client(**cluster, host="127.0.0.1", dashboard_address=None) as client:
        workers = set(client.nthreads())
        seconds, _ = timed(lambda: cann_ops.dask.warp(x, **options).to_zarr(folder / "y"))
        peaks = client.run(peak_memory)
    if set(peaks) != workers:
        raise SystemExit("A worker was restarted")
    # One call makes a box that spans the corners of eight chunks.
    start, side = len(x) // 2 - 8, 16
    options["matrix"] = np.column_stack([matrix[:, :3], matrix @ [start, start, start, 1]])
    expected = cann_ops.warp(x, **options, output_shape=(side,) * 3)
    written = zarr.open_array(folder / "y")[(slice(start, start + side),) * 3]
    if np.abs(written.astype(int) - expected).max() > 1:
        raise SystemExit("The stored result differs from that of one call")
    peak = max(peaks.values())
    line = [figure(x.nbytes / MI), figure(seconds), figure(peak / 1e6)]
    target = flagged("within the limit", peak <= WORKER_BYTES)
    return ["Volume, MiB", "Time, s", "A worker's peak, MB"], [[*line, target]]


class WatchedStore(LocalStore):
    """Counts the chunks that are fetched, and has each request take so many seconds."""

    fetched, delay = 0, 0.0

    async def get(self, key, *arguments, **options):
        if key.startswith("c/"):
            WatchedStore.fetched += 1
            await asyncio.sleep(self.delay)
        return await super().get(key, *arguments, **options)


def watched(path, side, chunk, delay=0.0):
    shape = (side,) * 3
    da.random.default_rng(0).integers(0, 4096, shape, np.uint16, chunks=chunk).to_zarr(path)
    WatchedStore.delay = delay
    return zarr.open_array(WatchedStore(path, read_only=True), mode="r")


def latency(folder, arguments):
    """A store with 10 ms a request, in Dask chunks of 64 stored ones"""
    chunk = math.ceil(16 * arguments.scale)
    x = da.from_zarr(watched(folder / "x", 16 * chunk, chunk, 0.01), chunks=4 * chunk)
    jobs = {
        "A copy": x + 0,
        "A shift": cann_ops.dask.warp(x, matrix=np.column_stack([np.eye(3), [0.5] * 3])),
        "A turn": cann_ops.dask.warp(x, matrix=transforms.turn(x.shape)[0]),
    }
    best = dict.fromkeys(jobs, math.inf)
    for name in list(jobs) * arguments.rounds:
        best[name] = min(best[name], timed(jobs[name].compute)[0])
    return [f"{name}, s" for name in jobs], [[*map(figure, best.values()), ""]]


def traced(build):
    """The seconds to build and reduce a lazy array, and the peak MiB of a second run."""
    seconds, _ = timed(lambda: build().max().compute())
    tracemalloc.start()
    build().max().compute()
    peak = tracemalloc.get_traced_memory()[1] / MI
    tracemalloc.stop()
    return seconds, peak


def growth(folder, arguments):
    """Ten times the chunks, linear, on Dask's threads"""
    lines, chunk = [], math.ceil(64 * arguments.scale)
    for count in 5, 11:
        x = da.from_zarr(watched(folder / f"x{count}", count * chunk, chunk))
        turn = {"matrix": transforms.turn(x.shape)[0]}
        field = {"displacement": da.full((3, *x.shape), 2.5, "f4", chunks=(3, *x.chunksize))}
        for title, source, where in [
            ("stored", x, turn),
            ("computed", x + 1, turn),
            ("computed, with a field", x + 1, field),
        ]:
            WatchedStore.fetched = 0
            seconds, peak = traced(partial(cann_ops.dask.warp, source, **where))
            cells = seconds, peak, WatchedStore.fetched / x.npartitions / 2
            lines.append([title, f"{x.npartitions}", *map(figure, cells), ""])
    header = ["Input", "Chunks", "Time, s", "Peak, MiB", "Reads of a chunk"]
    return header, sorted(lines, key=lambda line: line[0])


def graph(folder, arguments):
    """Building a graph"""
    lines = []
    for count in MANY_CHUNKS // 100, MANY_CHUNKS // 10, MANY_CHUNKS:
        shape = (CHUNK * math.ceil(count ** (1 / 3) * arguments.scale - 1e-9),) * 3
        layout = {"shape": shape, "chunks": (CHUNK,) * 3, "dtype": np.uint16}
        stored = da.from_zarr(zarr.create_array({}, **layout))
        turn = {"matrix": transforms.turn(shape)[0]}
        field = {"displacement": da.zeros((3, *shape), chunks=(3, *stored.chunksize))}
        for title, x, where in [
            ("stored", stored, turn),
            ("computed", da.ones(**layout), turn),
            ("stored, with a field", stored, field),
        ]:
            seconds, result = timed(partial(cann_ops.dask.warp, x, **where, mode="spline"))
            size = len(pickle.dumps(dict(result.dask.layers[result.name])))
            cells = [title, f"{result.npartitions}", figure(seconds), figure(size / MI)]
            lines.append([*cells, flagged(f"under {BUILD_SECONDS} s", seconds < BUILD_SECONDS)])
    return ["Input", "Chunks", "Time, s", "Pickled, MiB"], sorted(lines, key=lambda line: line[0])


# Each returns a header and rows for `report.print_measured`. Its docstring is the table's title.
CHECKS = {"race": race, "memory": memory, "latency": latency, "growth": growth, "graph": graph}


def main(parser, given):
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {', '.join(CHECKS)}")
    parser.add_argument("--scale", type=float, default=1, help="of every side; 0.125 is a trial")
    parser.add_argument("--rounds", type=report.positive, default=3, metavar="N")
    parser.add_argument("--folder", type=Path, help="for the stores, which take up to 4 GiB")
    parser.add_argument("--ours-only", action="store_true", help="leave out the race")
    report.add_targets_option(parser)
    arguments = parser.parse_args(given)
    print(f"{report.machine()}.\n")
    for name in select(CHECKS, arguments.checks):
        if name == "race" and arguments.ours_only:
            continue
        print(f"### {CHECKS[name].__doc__}\n", flush=True)
        with TemporaryDirectory(dir=arguments.folder) as folder:
            report.print_measured(*CHECKS[name](Path(folder), arguments), arguments.targets)
