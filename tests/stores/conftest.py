import asyncio
from collections import Counter
from pathlib import Path

import pytest
from distributed import Client, LocalCluster
from zarr.storage import LocalStore


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == Path(__file__).parent:
            item.add_marker("stores")


@pytest.fixture(scope="session")
def client():
    with (
        LocalCluster(
            n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


class Requests(Counter):
    """How often each chunk's file is read from a Zarr store, and how many were at once."""

    under_way = most_at_once = 0


@pytest.fixture
def fetched(monkeypatch):
    counts, get = Requests(), LocalStore.get

    async def spy(self, key, *arguments, **options):
        counts.update([key] * ("c" in key.split("/")))
        counts.under_way += 1
        await asyncio.sleep(0)
        counts.most_at_once = max(counts.most_at_once, counts.under_way)
        counts.under_way -= 1
        return await get(self, key, *arguments, **options)

    monkeypatch.setattr(LocalStore, "get", spy)
    return counts
