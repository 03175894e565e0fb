"""Dask's own schedulers: threads, processes, and a cluster on the loopback address."""

import time

import dask.array as da
import numpy as np
import pytest
import zarr
from distributed import Client, Event, LocalCluster, wait

import cann_ops
import cann_ops.dask
from tests.dask.support import Counted, assert_same, turn

SHAPE, CHUNK = (32, 48, 48), (16, 16, 16)
VOLUME = np.random.default_rng(0).random(SHAPE, np.float32)
FIELD = np.random.default_rng(1).normal(size=(3, *SHAPE))
OPTIONS = {"matrix": turn(SHAPE), "mode": "spline", "padding_mode": "wrap"}


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return zarr.create_array(tmp_path_factory.mktemp("x"), data=VOLUME, chunks=CHUNK)


@pytest.fixture(scope="module")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


def test_each_task_keeps_to_one_thread():
    counts = set()

    class Spy(Counted):
        def __getitem__(self, box):
            counts.add(cann_ops.get_num_threads())
            return self.array[box]

    before = cann_ops.get_num_threads()
    cann_ops.dask.warp(Spy(VOLUME), **OPTIONS, chunks=CHUNK).compute(scheduler="threads")
    cann_ops.dask.resize(Spy(VOLUME), (9, 9, 9)).compute(scheduler="synchronous")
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
    ]
    expected = [
        cann_ops.warp(VOLUME, **OPTIONS),
        cann_ops.warp(VOLUME, displacement=FIELD),
        cann_ops.resize(VOLUME, (40, 20, 5), antialias=True),
    ]
    for result, wanted in zip(client.compute(lazy, sync=True), expected, strict=True):
        assert_same(result, wanted, "blend", VOLUME)


def test_a_worker_is_lost_midway(client, store, tmp_path):
    def gate(block, block_id=None):
        if block_id[0] == 1:
            Event("reached").set()
            assert Event("lost").wait(120)
        return block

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
