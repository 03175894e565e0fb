"""The Dask example, on a local cluster of threads and of processes."""

from pathlib import Path

import pytest

from tests.support import run_python

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_warp.py"


@pytest.mark.parametrize(("flags", "workers"), [([], "threads"), (["--processes"], "processes")])
def test_the_cluster_gives_the_local_result(flags, workers):
    assert f"7 volumes warped on {workers} equal the local result" in run_python(EXAMPLE, *flags)
