"""Check memory, growth with size, fixed overheads, and the gain from threads."""

import argparse
import subprocess
import sys
from functools import partial

import numpy as np

import cann_ops
from benchmarks import cases, peers, report
from benchmarks.memory import extra_memory
from benchmarks.report import figure, flagged, milliseconds
from benchmarks.timing import Race, best_times
from benchmarks.workloads import ARRAY_ROWS, MI, select
from benchmarks.yardsticks import plain_copy

TEN_TIMES = {
    "portrait-warp": {"shape": (1, 32, 40, 128, 128)},
    "flow-field": {"shape": (1, 3, 200, 192, 224)},
    "centernet": {"shape": (1, 64, 320, 512)},
    "im2col-3x3": {"shape": (80, 64, 56, 56)},
    "pack-rgba": {"shapes": [(40 * MI, 3), (40 * MI, 1)]},
    "sample3d-backward": {"shape": (1, 3, 200, 192, 224)},
    "affine": {"shape": (400, 384, 448)},
}
NOISE = 1.15  # the margin within which two growth factors count as equal
TINY_CALL_LIMIT = 2  # times PyTorch's grid_sample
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
    extra, allowed = extra_memory(name, **overrides)
    return [flagged(f"{extra / MI:.1f}", extra <= allowed), f"{allowed / MI:.1f}"]


def memory():
    """Memory that a call takes beyond its result"""
    lines = [[name, *memory_cells(name)] for name in each(ARRAY_ROWS)]
    report.print_table(["Row", "Extra, MiB", "Bound, MiB"], lines)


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
        verdict = flagged(f"{ours:.1f}x", ours <= NOISE * max(10, copy))
        lines.append([name, verdict, f"{copy:.1f}x", *memory_cells(name, **TEN_TIMES[name])])
    report.print_table(["Row", "Our time", "A copy's time", "Extra, MiB", "Bound, MiB"], lines)


def tiny_calls():
    """A tiny call, against PyTorch's grid_sample on a 4x4x4 volume"""
    volume, image = (1, 1, 4, 4, 4), (1, 1, 4, 4)
    sample, step = cases.GridSample(volume), cases.DeformStep(image)
    layer = step.forward
    operands = (layer.x, layer.offset, layer.weight, layer.bias, 1, layer.padding, 1, layer.mask)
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
        "warp, matrix": cases.Warp(volume[2:]).run,
        "warp, displacement": cases.Warp(volume[2:], field=True).run,
    }
    times = best_times(calls.values(), turn=0.01)
    lines = [
        [name, figure(time * 1e6), flagged(f"{share:.2f}", share <= TINY_CALL_LIMIT)]
        for name, time, share in zip(calls, times, np.divide(times, times[0]), strict=True)
    ]
    report.print_table(
        ["Call", "Microseconds", f"Times PyTorch's (at most {TINY_CALL_LIMIT})"], lines
    )


def import_time():
    """Import time"""
    outputs = [subprocess.check_output([sys.executable, "-c", IMPORT_SCRIPT]) for _ in range(9)]
    numpy_time, ours = np.array([output.split() for output in outputs], float).min(axis=0)
    share = flagged(f"{ours / numpy_time:.2f}", ours <= IMPORT_LIMIT * numpy_time)
    header = ["NumPy, ms", "cann_ops adds, ms", f"Share (at most {IMPORT_LIMIT})"]
    report.print_table(header, [[milliseconds(numpy_time), milliseconds(ours), share]])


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
    report.print_table(["Row", "One thread, ms", f"{ALL_THREADS} threads, ms", "Gain"], lines)


ALL_THREADS = cann_ops.get_num_threads()
CHECKS = {
    "memory": memory,
    "growth": growth,
    "tiny": tiny_calls,
    "import": import_time,
    "threads": threads,
}


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.limits", description=__doc__)
    parser.add_argument("checks", nargs="*", metavar="CHECK", help=f"of: {', '.join(CHECKS)}")
    names = select(CHECKS, parser.parse_args().checks)
    print(f"{report.machine()}.\n")
    for name in names:
        print(f"### {CHECKS[name].__doc__}\n", flush=True)
        CHECKS[name]()


if __name__ == "__main__":
    main()
