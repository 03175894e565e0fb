"""Dask's own schedulers: threads, processes, and a cluster on the loopback address."""

import os
import time

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Event, wait

import cann_ops
import cann_ops.dask
from tests.dask.support import Counted, assert_same, rotation

SHAPE, CHUNK = (32, 48, 48), (16, 16, 16)
VOLUME = np.random.default_rng(0).random(SHAPE, np.float32)
FIELD = np.random.default_rng(1).normal(size=(3, *SHAPE))
OPTIONS = {"matrix": rotation(SHAPE), "mode": "spline", "padding_mode": "wrap"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return zarr.create_array(tmp_path_factory.mktemp("x"), data=VOLUME, chunks=CHUNK)


def test_each_task_keeps_to_one_thread():
    counts = set()

    class Spy(Counted):
        def __getitem__(self, box):
            counts.add(cann_ops.get_num_threads())
            return self.array[box]

    before = cann_ops.get_num_threads()
    warped = cann_ops.dask.warp(Spy(VOLUME), **OPTIONS, chunks=CHUNK)
    resized = cann_ops.dask.resize(Spy(VOLUME), (9, 9, 9))
    counts.clear()  # of the reads that tell the type
    warped.compute(scheduler="threads")
    resized.compute(scheduler="synchronous")
    assert counts == {1} and cann_ops.get_num_threads() == before


def test_processes(store):
    result = cann_ops.dask.warp(store, **OPTIONS, chunks=32)
    result = result.compute(scheduler="processes", num_workers=1)
    assert_same(result, cann_ops.warp(VOLUME, **OPTIONS), "spline", VOLUME)


@pytest.mark.parametrize("kind", ["stored", "computed", "persisted", "shuffled"])
def test_a_cluster_gives_the_local_result(client, store, kind):
    x = da.from_zarr(store)
    if kind == "shuffled":
        x = x.rechunk((32, 8, 48), method="p2p")
    elif kind != "stored":
        x = x + 0 if kind == "computed" else client.persist(x + 0)
    lazy = [
        cann_ops.dask.warp(x, **OPTIONS),
        cann_ops.dask.warp(x, displacement=da.from_array(FIELD, 24)),
        cann_ops.dask.resize(x, (40, 20, 5), antialias=True),
        cann_ops.dask.warp(x.rechunk(8), coordinates=FIELD * 12 + 20, chunks=-1),
    ]
    expected = [
        cann_ops.warp(VOLUME, **OPTIONS),
        cann_ops.warp(VOLUME, displacement=FIELD),
        cann_ops.resize(VOLUME, (40, 20, 5), antialias=True),
        cann_ops.warp(VOLUME, coordinates=FIELD * 12 + 20),
    ]
    for result, wanted in zip(client.compute(lazy, sync=True), expected, strict=True):
        assert_same(result, wanted, "blend", VOLUME)


@pytest.mark.parametrize("source", [da.from_zarr, lambda store: da.from_zarr(store) + 0])
def test_a_task_that_kills_its_worker_is_run_again(client, store, tmp_path, source):
    def fatal_once(block, block_id):
        if block_id == (0, 1, 1, 1) and (tmp_path / "armed").exists():
            (tmp_path / "armed").unlink()
            os._exit(1)
        return block

    client.wait_for_workers(2)
    field = da.from_array(FIELD, (3, *CHUNK)).map_blocks(fatal_once, meta=FIELD[:0])
    lazy = cann_ops.dask.warp(source(store), displacement=field)
    (tmp_path / "armed").touch()
    result = client.compute(lazy).result(timeout=120)
    assert not (tmp_path / "armed").exists()
    assert_same(result, cann_ops.warp(VOLUME, displacement=FIELD), "linear", VOLUME)


def test_a_worker_is_lost_midway(client, store, tmp_path):
    def gate(block, block_id=None):
        if block_id[0] == 1:
            Event("reached").set()
            assert Event("lost").wait(120)
        return block

    client.wait_for_workers(2)
    warped = cann_ops.dask.warp(da.from_zarr(store), **OPTIONS)
    first = client.persist(warped[:16])
    with client.as_current():
        wait(first)
    gated = da.concatenate([first, warped[16:]]).map_blocks(gate, meta=warped._meta)
    target = zarr.create_array(tmp_path, shape=SHAPE, chunks=CHUNK, dtype="f4")
    running = client.compute(da.store(gated, target, lock=False, compute=False))
    assert Event("reached", client).wait(120)

    # The worker dies with results in its memory, and tasks yet to run.
    holder = next(address for held in client.who_has(first).values() for address in held)
    nanny = next(n for n in client.cluster.workers.values() if n.worker_address == holder)
    client.sync(nanny.process.process.kill)
    while holder in client.nthreads():
        time.sleep(0.05)
    Event("lost", client).set()

    running.result(timeout=120)
    assert_same(target[:], cann_ops.warp(VOLUME, **OPTIONS), "spline", VOLUME)
