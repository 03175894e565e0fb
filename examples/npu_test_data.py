"""Write raw inputs and expected results for testing NPU kernels, or check an NPU's results.

Each result is computed in float64 from the very values in the input files, and rounded once.
manifest.json gives the type, format and shapes of every file, and each case's attributes.
With --compare, each expected file is set against the NPU's file of the same name in that folder.
"""

import argparse
import json
import math
import sys
from pathlib import Path

import numpy as np

import cann_ops
from cann_ops import acl
from cann_ops.tensor import DataType, Format, Tensor

TOLERANCE = {"FLOAT": 1e-4, "FLOAT16": 2e-3}  # of the largest value


def exact(tensor):
    return tensor.cast(DataType.DOUBLE)


def grid_sampler_case(rng):
    """A float16 volume in NDC1HWC0, whose 20 channels leave the second block padded."""
    x = Tensor.from_numpy(rng.normal(size=(1, 20, 6, 8, 8)), Format.NCDHW).cast(DataType.FLOAT16)
    grid = Tensor.from_numpy(rng.uniform(-1.1, 1.1, (1, 4, 5, 6, 3))).cast(DataType.FLOAT16)
    attributes = {"mode": "bilinear", "padding_mode": "zeros", "align_corners": False}
    expected = cann_ops.grid_sample(exact(x), exact(grid), **attributes).cast(DataType.FLOAT16)
    return attributes, {
        "x": x.to_format(Format.NDC1HWC0),
        "grid": grid,
        "expected": expected.to_format(Format.NDC1HWC0),
    }


def deformable_conv_case(rng):
    """A modulated 3x3 convolution in float32, channels last as in DeformableConv2dV2."""
    values = {
        "x": rng.normal(size=(1, 10, 10, 16)),
        "offset": rng.normal(size=(1, 10, 10, 18)),
        "mask": rng.uniform(size=(1, 10, 10, 9)),
        "weight": rng.normal(size=(8, 3, 3, 16)),
    }
    inputs = {name: Tensor.from_numpy(array).cast(DataType.FLOAT) for name, array in values.items()}
    attributes = {"stride": 1, "padding": 1, "dilation": 1}
    widened = {name: exact(tensor) for name, tensor in inputs.items()}
    expected = cann_ops.deform_conv2d(**widened, **attributes, channels_last=True)
    return attributes, inputs | {"expected": expected.cast(DataType.FLOAT)}


def write(path, tensor):
    """Write a tensor's storage, and return what a reader needs to know about it."""
    tensor.numpy().tofile(path)
    print(path, tensor)
    return {
        "file": path.name,
        "dtype": tensor.dtype.name,
        "format": tensor.storage_format.name,
        "view_format": tensor.view_format.name,
        "view_shape": tensor.view_shape,
        "storage_shape": tensor.storage_shape,
        "groups": tensor.groups,
    }


def read(folder, entry):
    """Return the logical values in a file that an entry of the manifest describes."""
    raw, dtype = (folder / entry["file"]).read_bytes(), DataType[entry["dtype"]]
    size = math.prod(entry["storage_shape"]) * acl.aclDataTypeSize(dtype)
    if len(raw) != size:
        raise ValueError(f"{entry['file']} must have {size} bytes, got {len(raw)}")
    label = Format[entry.get("view_format", "ND")]
    layout = {"storage_shape": entry["storage_shape"], "groups": entry.get("groups", 1)}
    tensor = Tensor(
        raw, entry["view_shape"], dtype, format=Format[entry["format"]], view_format=label, **layout
    )
    return exact(tensor.to_format(label)).numpy()


def compare(folder, npu_folder):
    """Print a verdict for each case, and return whether all pass. Padding is not compared."""
    failures = 0
    for case, record in json.loads((folder / "manifest.json").read_text()).items():
        entry = record["tensors"]["expected"]
        try:
            expected, got = read(folder, entry), read(npu_folder, entry)
        except (OSError, ValueError) as error:
            verdict = f"FAILED: {error}"
        else:
            tolerance = TOLERANCE[entry["dtype"]]
            wrong = ~np.isclose(got, expected, 0, tolerance * np.abs(expected).max())
            verdict = f"ok, largest difference {np.abs(got - expected).max():.2g}"
            if wrong.any():
                first = tuple(np.argwhere(wrong)[0].tolist())
                verdict = f"FAILED: {wrong.sum()} of {wrong.size} differ, the first at {first}"
        failures += verdict.startswith("FAILED")
        print(f"{case}: {verdict}")
    return not failures


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, nargs="?", default=Path("npu_test_data"))
    parser.add_argument("--compare", type=Path, metavar="NPU_FOLDER", help="exit 1 if any differ")
    arguments = parser.parse_args()
    folder = arguments.folder
    if arguments.compare:
        sys.exit(not compare(folder, arguments.compare))
    folder.mkdir(parents=True, exist_ok=True)

    rng = np.random.default_rng(0)
    cases = {"grid_sampler_3d": grid_sampler_case, "deformable_conv2d": deformable_conv_case}
    manifest = {}
    for case, make in cases.items():
        attributes, tensors = make(rng)
        files = {name: write(folder / f"{case}_{name}.bin", t) for name, t in tensors.items()}
        manifest[case] = {"attributes": attributes, "tensors": files}
    (folder / "manifest.json").write_text(json.dumps(manifest, indent=2) + "\n")


if __name__ == "__main__":
    main()
