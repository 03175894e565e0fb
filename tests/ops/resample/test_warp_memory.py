"""What warp allocates, and what it reads."""

import tracemalloc

import numpy as np
import pytest

import cann_ops
from tests.cases import covering
from tests.ops.calls import PICKS
from tests.routes import forcing
from tests.support import assert_close, assert_same_bits, run_python


@covering(
    pytest.mark.parametrize(
        ("source", "engine"), [("matrix", "copy"), ("matrix", "sampler"), ("both", "sampler")]
    ),
    mode=["bilinear", "bicubic", *PICKS],
    order="CF",
)
def test_no_copy_and_no_grid_is_allocated(mode, order, source, engine):
    x = np.ones((64, 96, 128), np.int16, order)
    field = np.zeros((3, *x.shape), np.float32) if source == "both" else None
    out = np.empty_like(x)
    tracemalloc.start()
    try:
        with forcing(engine):
            cann_ops.warp(x, matrix=np.eye(3, 4), displacement=field, mode=mode, out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert_same_bits(out, x)


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest"])
def test_int16_gives_float32_without_a_copy(mode):
    x = np.ones((64, 96, 128), np.int16)
    out, matrix = np.empty(x.shape, np.float32), np.eye(3, 4) + 0.01
    tracemalloc.start()
    try:
        cann_ops.warp(x, matrix=matrix, mode=mode, fill=1, dtype=np.float32, out=out)
        _, peak = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert peak < x.nbytes / 4
    assert_close(out, np.ones(x.shape), 1e-6)


# Touching a mapped page past the end of its file kills the process.
CROP_OF_A_TRUNCATED_FILE = """
import os, sys
import numpy as np
import cann_ops

for order in "CF":
    x = np.memmap(sys.argv[1] + order, np.int16, "w+", shape=(256, 256, 256), order=order)
    x[:9, :9, :9] = 7
    os.truncate(x.filename, x.nbytes // 16)
    for mode in ("bilinear", "bicubic", "nearest", "label", "vote"):
        print(cann_ops.warp(x, matrix=np.eye(3, 4), output_shape=(8, 8, 8), mode=mode).min())
"""


def test_only_the_pages_needed_are_read(tmp_path):
    assert run_python("-c", CROP_OF_A_TRUNCATED_FILE, tmp_path / "volume").split() == ["7"] * 10
