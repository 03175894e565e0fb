"""Print each operator's error against its float64 definition, for each float type.

Both sides get the same inputs, already rounded to the type. im2col and pack only move bits.
"""

import argparse

import numpy as np

import cann_ops
from benchmarks import cases, report
from benchmarks.inputs import FLOAT_TYPES
from tests import reference

VOLUME, IMAGE = (1, 4, 32, 48, 64), (1, 4, 192, 256)
KINK_WIDTH = 1e-4  # pixels


def away_from_kinks(case):
    """Return `grad_output` with zeros at the points that lie almost on a whole pixel.

    The grid's gradient jumps there, so rounding may rightly give the value from either side.
    """
    positions = ((case.forward.grid.astype(float) + 1) * case.x.shape[:1:-1] - 1) / 2
    clear = (np.abs(positions - positions.round()) > KINK_WIDTH).all(axis=-1)
    return case.grad_output * clear[:, None].astype(case.x.dtype)


def calls(dtype):
    """Yield a title, an operator's name, and its positional and keyword arguments."""
    for title, shape, mode in [
        ("3-D", VOLUME, "bilinear"),
        ("2-D", IMAGE, "bilinear"),
        ("bicubic", IMAGE, "bicubic"),
    ]:
        case = cases.GridSampleBackward(shape, dtype=dtype, mode=mode)
        operands = (case.x, case.forward.grid, mode)
        yield f", {title}", "grid_sample", operands, {}
        yield f", {title}", "grid_sample_backward", (away_from_kinks(case), *operands), {}

    step = cases.DeformStep((1, 64, 32, 32), dtype=dtype)
    layer = step.forward
    operands = (layer.x, layer.offset, layer.weight, layer.bias, 1, layer.padding, 1, layer.mask)
    yield "", "deform_conv2d", operands, {}
    yield "", "deform_conv2d_backward", (step.grad_output, *operands), {}

    case = cases.Col2im(IMAGE, dtype=dtype)
    yield "", "col2im", (case.x, IMAGE[2:], case.forward.kernel), case.forward.options

    case = cases.Warp(VOLUME[2:], dtype=dtype)
    yield ", matrix", "warp", (case.x,), {"matrix": case.matrix}
    case = cases.Warp(VOLUME[2:], dtype=dtype, field=True)
    yield ", displacement", "warp", (case.x,), {"displacement": case.displacement}


def error(result, expected):
    """Return the largest difference as a share of the largest value, over all the arrays."""
    pairs = zip(cases.as_arrays(result), cases.as_arrays(expected), strict=True)
    return max(
        np.abs(got.astype(float) - exact).max() / np.abs(exact).max() for got, exact in pairs
    )


def main():
    argparse.ArgumentParser(prog="python -m benchmarks.accuracy", description=__doc__).parse_args()
    table = {}
    for dtype in FLOAT_TYPES:
        report.progress(dtype)
        for title, name, operands, options in calls(dtype):
            result = getattr(cann_ops, name)(*operands, **options)
            expected = getattr(reference, name)(*operands, **options)
            table.setdefault(f"`{name}`{title}", []).append(f"{error(result, expected):.1e}")
    print(f"{report.machine()}.")
    print("Largest error against float64, as a share of the largest value, on white noise.\n")
    report.print_table(["Operator", *FLOAT_TYPES], [[name, *row] for name, row in table.items()])


if __name__ == "__main__":
    main()
