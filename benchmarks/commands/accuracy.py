"""Print each operator's error against its float64 definition, for each float type.

Both sides get the same inputs, already rounded to the type. im2col and pack only move bits.
Splines, resizing and attention are defined by SciPy, PyTorch and transformers, run in float64.
"""

from itertools import chain

import numpy as np
import torch
from scipy import ndimage
from torch.nn.functional import interpolate

import cann_ops
from benchmarks import cases
from benchmarks.helpers import report
from benchmarks.helpers.inputs import FLOAT_TYPES
from benchmarks.peers.hugging_face import Attend
from benchmarks.workloads import select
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


def against_references(dtype):
    """Yield a row's title, our result and the exact one, as the functions below do too."""
    for title, name, operands, options in calls(dtype):
        ours, exact = (getattr(side, name)(*operands, **options) for side in (cann_ops, reference))
        yield f"`{name}`{title}", ours, exact


def splines(dtype):
    case = cases.Warp(VOLUME[2:], mode="spline", padding_mode="mirror", dtype=dtype)
    exact = ndimage.affine_transform(case.x.astype(float), case.matrix, mode="mirror")
    yield "`warp`, spline", case.run(), exact

    case = cases.Resize(VOLUME[2:], (41, 60, 50), mode="spline", dtype=dtype)
    factors = np.divide(case.output_shape, case.shape)
    exact = ndimage.zoom(case.x.astype(float), factors, mode="reflect", grid_mode=True)
    yield "`resize`, spline", case.run(), exact


def resizing(dtype):
    for title, shape, size, mode, antialias in [
        ("linear", VOLUME[2:], (41, 60, 50), "trilinear", False),
        ("bicubic", IMAGE[2:], (250, 200), "bicubic", False),
        ("antialiased", IMAGE[2:], (45, 70), "bilinear", True),
        ("area", IMAGE[2:], (45, 70), "area", False),
    ]:
        case = cases.Resize(shape, size, mode=mode, antialias=antialias, dtype=dtype)
        batch = torch.from_numpy(case.x.astype(float))[None, None]
        exact = interpolate(batch, size, mode=mode, antialias=antialias)[0, 0].numpy()
        yield f"`resize`, {title}", case.run(), exact


def attention(dtype):
    step = cases.AttentionStep((40, 20, 10), queries=300, dtype=dtype)
    case = step.forward
    # Without its weight, a point that lies on a kink has no gradient by its location.
    positions = case.locations.astype(float) * np.array(case.levels)[:, None] - 0.5
    case.weights[(np.abs(positions - positions.round()) <= KINK_WIDTH).any(axis=-1)] = 0
    result, *gradients = step.run()

    operands = (case.x, case.locations, case.weights)
    leaves = [torch.from_numpy(array.astype(float)).requires_grad_() for array in operands]
    exact = Attend(case.levels)(*leaves)
    exact.backward(torch.from_numpy(step.grad_output.astype(float)))
    yield "`deform_attention`", result, exact.detach().numpy()
    yield "`deform_attention_backward`", gradients, [leaf.grad.numpy() for leaf in leaves]


def error(result, expected):
    """Return the largest difference as a share of the largest value, over all the arrays."""
    pairs = zip(cases.as_arrays(result), cases.as_arrays(expected), strict=True)
    return max(
        np.abs(got.astype(float) - exact).max() / np.abs(exact).max() for got, exact in pairs
    )


def main(parser, given):
    parser.add_argument("types", nargs="*", metavar="TYPE", help=f"of: {', '.join(FLOAT_TYPES)}")
    table, types = {}, select(FLOAT_TYPES, parser.parse_args(given).types)
    for dtype in types:
        report.progress(dtype)
        kinds = (against_references, splines, resizing, attention)
        for title, result, expected in chain(*(kind(dtype) for kind in kinds)):
            table.setdefault(title, []).append(f"{error(result, expected):.1e}")
    print(f"{report.machine()}.")
    print("Largest error against float64, as a share of the largest value, on white noise.\n")
    report.print_table(["Operator", *types], [[name, *row] for name, row in table.items()])
