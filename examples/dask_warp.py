"""Rotate a Zarr volume into another, chunk by chunk, with a progress bar.

    python examples/dask_warp.py [source.zarr] [--target rotated.zarr] [--workers N]

Without a source, it makes a small volume. Dask's threads do the work, or with --workers a cluster
on this machine. For several machines, give `Client` the address of their scheduler.
"""

import argparse
from pathlib import Path
from tempfile import TemporaryDirectory

import dask.array as da
import numpy as np
from dask.diagnostics import ProgressBar

import cann_ops.dask


def rotation(shape, degrees):
    """The matrix that rotates each plane of a volume about its centre."""
    cos, sin = np.cos(np.radians(degrees)), np.sin(np.radians(degrees))
    linear = np.array([[1, 0, 0], [0, cos, -sin], [0, sin, cos]])
    centre = (np.array(shape) - 1) / 2
    return np.column_stack([linear, centre - linear @ centre])


def run_on_cluster(writing, workers):
    from dask.distributed import Client, progress  # not part of the `dask` extra

    with Client(
        n_workers=workers, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    ) as client:
        running = client.compute(writing)
        progress(running)
        client.gather(running)


def main(scratch):
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", nargs="?", help="a 3-D Zarr array")
    parser.add_argument("--target", default=scratch / "rotated.zarr", help="default: not kept")
    parser.add_argument("--degrees", type=float, default=15)
    parser.add_argument("--workers", type=int, help="the number of worker processes")
    arguments = parser.parse_args()

    source = arguments.source or scratch / "noise.zarr"
    if not arguments.source:
        noise = da.random.default_rng(0).integers(0, 1000, (64, 192, 192), np.uint16, chunks=64)
        noise.to_zarr(source)

    volume = da.from_zarr(source)
    rotated = cann_ops.dask.warp(
        volume, matrix=rotation(volume.shape, arguments.degrees), mode="spline"
    )
    writing = rotated.to_zarr(arguments.target, compute=False)
    if arguments.workers:
        run_on_cluster(writing, arguments.workers)
    else:
        with ProgressBar():
            writing.compute()
    print(f"Wrote {rotated.npartitions} chunks to {arguments.target}")


if __name__ == "__main__":
    with TemporaryDirectory() as folder:
        main(Path(folder))
