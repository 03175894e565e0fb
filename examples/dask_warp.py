"""Warp a chunked stack of volumes on a Dask cluster, and compare with one local call.

    python examples/dask_warp.py [--processes]

For several machines, give `Client` the address of their scheduler; `warp_stack` stays as it is.
"""

import argparse

import dask.array as da
import numpy as np
from dask.distributed import Client, LocalCluster

import cann_ops


def warp_stack(stack, matrix, output_shape):
    """Lazily warp each volume of a Dask array of shape [T, D, H, W]."""
    # An output voxel may read any input voxel, so a chunk must hold whole volumes.
    stack = stack.rechunk({1: -1, 2: -1, 3: -1})
    return stack.map_blocks(
        cann_ops.warp,
        matrix=matrix,
        output_shape=output_shape,
        chunks=(stack.chunks[0], *output_shape),
        meta=np.empty((0, 0, 0, 0), stack.dtype),
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--processes", action="store_true", help="run each worker in a process")
    processes = parser.parse_args().processes

    volumes = np.random.default_rng(0).integers(0, 1000, (7, 48, 56, 64), np.int16)
    matrix = np.array([[1.2, 0, 0, 0], [0, 1.15, -0.3, 9], [0, 0.3, 1.15, -6]])
    output_shape = (40, 48, 52)
    local = cann_ops.warp(volumes, matrix=matrix, output_shape=output_shape)

    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            processes=processes,
            host="127.0.0.1",
            protocol="tcp://",
            dashboard_address=None,
        ) as cluster,
        Client(cluster) as client,
    ):
        # Dask already runs one task a core, so each task keeps to one thread.
        client.run(cann_ops.set_num_threads, 1)
        stack = da.from_array(volumes, chunks=(2, 24, 56, 64))
        warped = warp_stack(stack, matrix, output_shape).compute()

    np.testing.assert_array_equal(warped, local, strict=True)
    workers = "processes" if processes else "threads"
    print(f"{len(warped)} volumes warped on {workers} equal the local result")


if __name__ == "__main__":
    main()
