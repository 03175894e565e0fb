"""The Dask example, on threads and on a local cluster."""

from pathlib import Path

import numpy as np
import pytest
import zarr

from tests.support import run_python

EXAMPLE = Path(__file__).parents[2] / "examples" / "dask_warp.py"


def test_it_runs_without_arguments():
    assert "Wrote 9 chunks" in run_python(EXAMPLE)


@pytest.mark.parametrize("flags", [[], ["--workers", "1"]], ids=["threads", "cluster"])
def test_it_rotates_a_store(flags, tmp_path):
    volume = np.random.default_rng(0).integers(0, 1000, (4, 40, 40), np.uint16)
    source, target = tmp_path / "source.zarr", tmp_path / "target.zarr"
    zarr.create_array(source, data=volume, chunks=(4, 16, 16))
    printed = run_python(EXAMPLE, source, "--target", target, "--degrees", "90", *flags)
    assert "100% Completed" in printed
    np.testing.assert_array_equal(zarr.open_array(target), np.rot90(volume, -1, (1, 2)))
