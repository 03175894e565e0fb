import json
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np

from tests import reference
from tests.support import assert_close, run_python

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_im2col_program():
    assert run_python(EXAMPLES / "aclnn_im2col.py").splitlines() == [
        "shape: [1, 12, 9]",
        "first row: 0 1 2 4 5 6 8 9 0",
        "sum: 468",
    ]


def test_npu_test_data(tmp_path):
    run_python(EXAMPLES / "npu_test_data.py", tmp_path)
    manifest = json.loads((tmp_path / "manifest.json").read_text())

    def read(case, name):
        entry = manifest[case]["tensors"][name]
        dtype = {"FLOAT16": "<f2", "FLOAT": "<f4"}[entry["dtype"]]
        return np.fromfile(tmp_path / entry["file"], dtype).reshape(entry["storage_shape"])

    def padded_volume(name):
        blocks = read("grid_sampler_3d", name)
        n, d, c1, h, w, c0 = blocks.shape
        return blocks.transpose(0, 2, 5, 1, 3, 4).reshape(n, c1 * c0, d, h, w)

    x, expected = padded_volume("x"), padded_volume("expected")
    assert x.any(axis=(0, 2, 3, 4)).tolist() == [True] * 20 + [False] * 12
    attributes = manifest["grid_sampler_3d"]["attributes"]
    exact = reference.grid_sample(x, read("grid_sampler_3d", "grid"), **attributes)
    assert_close(expected, exact, 1e-12)

    case = manifest["deformable_conv2d"]
    arrays = {name: np.moveaxis(read("deformable_conv2d", name), -1, 1) for name in case["tensors"]}
    expected = arrays.pop("expected")
    assert_close(expected, reference.deform_conv2d(**arrays, **case["attributes"]), 1e-12)


def test_an_npus_files_are_compared(tmp_path):
    script, ours, theirs = EXAMPLES / "npu_test_data.py", tmp_path / "ours", tmp_path / "theirs"
    run_python(script, ours)
    shutil.copytree(ours, theirs)
    blocks = np.memmap(theirs / "grid_sampler_3d_expected.bin", "f2", shape=(1, 4, 2, 5, 6, 16))
    blocks[:, :, 1, ..., 4:] = 7  # padding
    assert run_python(script, ours, "--compare", theirs).count(": ok") == 2

    blocks[0, 3, 1, 4, 5, 2] = np.nan
    (theirs / "deformable_conv2d_expected.bin").write_bytes(b"short")
    done = subprocess.run([sys.executable, script, ours, "--compare", theirs], capture_output=True)
    assert done.returncode == 1 and done.stdout.decode().splitlines() == [
        "grid_sampler_3d: FAILED: 1 of 2400 differ, the first at (0, 18, 3, 4, 5)",
        "deformable_conv2d: FAILED: deformable_conv2d_expected.bin must have 3200 bytes, got 5",
    ]
