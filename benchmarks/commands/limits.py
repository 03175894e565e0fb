"""Measure memory, growth with size, fixed overheads, and the gain from threads."""

import subprocess
import sys
from functools import partial

import numpy as np

import cann_ops
from benchmarks import cases, peers
from benchmarks.helpers import report, transforms
from benchmarks.helpers.memory import extra_memory
from benchmarks.helpers.report import figure, flagged, milliseconds
from benchmarks.helpers.timing import ALL_THREADS, Race, best_times
from benchmarks.helpers.yardsticks import plain_copy
from benchmarks.workloads import ARRAY_ROWS, MI, select

TEN_TIMES = {
    "portrait-warp": {"shape": (1, 32, 40, 128, 128)},
    "flow-field": {"shape": (1, 3, 200, 192, 224)},
    "centernet": {"shape": (1, 64, 320, 512)},
    "im2col-3x3": {"shape": (80, 64, 56, 56)},
    "pack-rgba": {"shapes": [(40 * MI, 3), (40 * MI, 1)]},
    "sample3d-backward": {"shape": (1, 3, 200, 192, 224)},
    "affine": {"shape": (400, 384, 448)},
    "affine-spline": {"shape": (400, 384, 448)},
    "zoom-spline": {"shape": (400, 384, 448), "output_shape": (500, 480, 560)},
    "zoom-linear": {"shape": (400, 384, 448), "output_shape": (500, 480, 560)},
    "resize-photo": {"shape": (8640, 9600), "output_shape": (2160, 2400)},
    "attention-encoder": {"levels": (202, 102, 50)},
}
NOISE = 1.15  # the margin within which two growth factors count as equal
LONG_AXIS_LIMIT = 2  # times the peer
HOLES_LIMIT = 3  # times the same job on clean data
IMPORT_LIMIT = 0.5  # times NumPy's import
IMPORT_SCRIPT = """
from time import perf_counter
start = perf_counter()
import numpy
middle = perf_counter()
import cann_ops
print(middle - start, perf_counter() - middle)
"""


def each(names):
    for name in names:
        report.progress(f"  {name}")
        yield name


def memory_cells(name, **overrides):
    """Return the extra memory, its bound, and the target."""
    extra, allowed = extra_memory(name, **overrides)
    return f"{extra / MI:.1f}", f"{allowed / MI:.1f}", flagged("within the bound", extra <= allowed)


def at_most(limit, value):
    return flagged(f"at most {figure(limit)}x", value <= limit)


def memory():
    """Memory that a call takes beyond its result"""
    lines = [[name, *memory_cells(name)] for name in each(ARRAY_ROWS)]
    return ["Row", "Extra, MiB", "Bound, MiB"], lines


def growth():
    """Growth at ten times the size"""
    lines = []
    for name in each(TEN_TIMES):
        calls = []
        for overrides in ({}, TEN_TIMES[name]):
            case = ARRAY_ROWS[name].make(**overrides)
            race = Race(case)
            calls += [race.reusing.call, plain_copy(case, race.result, ALL_THREADS).call]
        small, small_copy, large, large_copy = best_times(calls, rounds=3)
        # A copy grows by more than ten times when its data no longer fits in the cache.
        ours, copy = large / small, large_copy / small_copy
        extra, bound, memory_target = memory_cells(name, **TEN_TIMES[name])
        target = f"{at_most(NOISE * max(10, copy), ours)}; {memory_target}"
        lines.append([name, f"{ours:.1f}x", f"{copy:.1f}x", extra, bound, target])
    return ["Row", "Our time", "A copy's time", "Extra, MiB", "Bound, MiB"], lines


def tiny_call_limit(name):
    """Times PyTorch's grid_sample."""
    return 2.5 if "spline" in name else 1 if name in ("warp, matrix", "resize") else 2


def tiny_calls():
    """A tiny call, against PyTorch's grid_sample on a 4x4x4 volume"""
    volume, image = (1, 1, 4, 4, 4), (1, 1, 4, 4)
    sample, step = cases.GridSample(volume), cases.DeformStep(image)
    layer = step.forward
    operands = (layer.x, layer.offset, layer.weight, layer.bias, 1, layer.padding, 1, layer.mask)
    rng = np.random.default_rng(0)
    x, matrices = rng.random(volume[2:], np.float32), np.eye(3, 4) + rng.normal(0, 0.1, (99, 3, 4))
    matrices, sizes = list(matrices), list(map(tuple, rng.integers(2, 7, (99, 3)).tolist()))
    # These take a new matrix or size in each call, so that nothing could be remembered.
    series = {
        "warp, matrix": lambda: [cann_ops.warp(x, matrix=m) for m in matrices],
        "warp, spline": lambda: [cann_ops.warp(x, matrix=m, mode="spline") for m in matrices],
        "resize": lambda: [cann_ops.resize(x, size) for size in sizes],
        "resize, spline": lambda: [cann_ops.resize(x, size, "spline") for size in sizes],
    }
    calls = {
        "PyTorch's grid_sample": peers.contenders(peers.load(["pytorch"]), sample)[0].call,
        "grid_sample, 3-D": sample.run,
        "grid_sample, 2-D": cases.GridSample(image).run,
        "grid_sample_backward": cases.GridSampleBackward(volume).run,
        "deform_conv2d": partial(cann_ops.deform_conv2d, *operands),
        "DeformConv2d": layer.run,
        "deform_conv2d_backward": partial(
            cann_ops.deform_conv2d_backward, step.grad_output, *operands
        ),
        "im2col": cases.Im2col(image).run,
        "col2im": cases.Col2im(image).run,
        "pack": cases.Pack([image] * 2).run,
        **series,
        "warp, displacement": cases.Warp(volume[2:], field=True).run,
        "deform_attention": cases.Attention((4,), queries=1, heads=1).run,
    }
    times = best_times(calls.values(), turn=0.01)
    times = np.divide(times, [len(sizes) if name in series else 1 for name in calls])
    lines = [
        [name, figure(time * 1e6), f"{share:.2f}", at_most(tiny_call_limit(name), share)]
        for name, time, share in zip(calls, times, np.divide(times, times[0]), strict=True)
    ]
    return ["Call", "Microseconds", "Times PyTorch's"], lines


def long_axes():
    """An axis of four million samples, and a fill for each of 5,000 channels"""
    import torch
    from scipy import ndimage

    rng = np.random.default_rng(0)
    line, stack = rng.random(4_000_000, np.float32), rng.random((5000, 32, 32), np.float32)
    tensor, interpolate = torch.from_numpy(line)[None, None], torch.nn.functional.interpolate
    spline = partial(
        cann_ops.warp, stack, matrix=transforms.turn(stack.shape[1:])[0], mode="spline"
    )
    jobs = {
        f"resize by 3/4, {mode}": (
            partial(cann_ops.resize, line, (3_000_001,), mode.removesuffix("-exact")),
            "PyTorch",
            partial(interpolate, tensor, 3_000_001, mode=mode),
        )
        for mode in ("linear", "nearest-exact", "area")
    }
    jobs["ndimage.zoom by 3/2, order 1"] = (
        partial(cann_ops.ndimage.zoom, line, 1.5, order=1),
        "SciPy",
        partial(ndimage.zoom, line, 1.5, order=1),
    )
    jobs["warp, spline"] = (
        partial(spline, fill=rng.random(5000)),
        "one fill",
        partial(spline, fill=1),
    )
    lines = []
    for name, (ours, peer, theirs) in jobs.items():
        time, other = best_times([ours, theirs], rounds=3)
        share = time / other
        lines.append(
            [name, milliseconds(time), peer, f"{share:.2f}", at_most(LONG_AXIS_LIMIT, share)]
        )
    return ["Job", "Ours, ms", "Against", "Times its time"], lines


def holes():
    """Linear work on a 2048x2048 float32 image with a tenth of its pixels missing"""
    rng = np.random.default_rng(0)
    clean = rng.random((2048, 2048), np.float32)
    masked = np.ma.array(clean, mask=rng.random(clean.shape) < 0.1)
    with_nan = masked.filled(np.nan)
    jobs = {
        "warp, turning": partial(cann_ops.warp, matrix=transforms.turn(clean.shape)[0]),
        "resize by 3/2": partial(cann_ops.resize, output_shape=(3072, 3072)),
        "resize by 3/4": partial(cann_ops.resize, output_shape=(1536, 1536)),
        "resize by 1/4, area": partial(cann_ops.resize, output_shape=(512, 512), mode="area"),
    }
    lines = []
    for name, job in jobs.items():
        calls = partial(job, clean), partial(job, masked), partial(job, with_nan, skipna=True)
        plain, *others = best_times(calls)
        shares = [time / plain for time in others]
        target = at_most(HOLES_LIMIT, max(shares))
        lines.append([name, milliseconds(plain), *[f"{share:.1f}x" for share in shares], target])
    return ["Job", "Clean, ms", "Masked", "skipna"], lines


def import_time():
    """Import time"""
    outputs = [subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT]) for _ in range(9)]
    numpy_time, ours = np.array([output.split() for output in outputs], float).min(axis=0)
    share = ours / numpy_time
    line = [milliseconds(numpy_time), milliseconds(ours), f"{share:.2f}"]
    return ["NumPy, ms", "cann_ops adds, ms", "Share"], [[*line, at_most(IMPORT_LIMIT, share)]]


def threads():
    """One thread against all"""

    def with_threads(count, call):
        cann_ops.set_num_threads(count)
        call()

    lines = []
    for name in each(ARRAY_ROWS):
        call = Race(ARRAY_ROWS[name].make()).reusing.call
        one, every = best_times(
            [partial(with_threads, n, call) for n in (1, ALL_THREADS)], rounds=3
        )
        lines.append([name, milliseconds(one), milliseconds(every), f"{one / every:.2f}"])
    return ["Row", "One thread, ms", f"{ALL_THREADS} threads, ms", "Gain"], lines


# Each returns a header and rows for `report.print_measured`. Its docstring is the table's title.
CHECKS = {
    "memory": memory,
    "growth": growth,
    "tiny": tiny_calls,
    "long": long_axes,
    "holes": holes,
    "import": import_time,
    "threads": threads,
}


def main(parser, given):
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {', '.join(CHECKS)}")
    report.add_targets_option(parser)
    arguments = parser.parse_args(given)
    names = select(CHECKS, arguments.checks)
    print(f"{report.machine()}.\n")
    for name in names:
        print(f"### {CHECKS[name].__doc__}\n", flush=True)
        report.print_measured(*CHECKS[name](), arguments.targets)
