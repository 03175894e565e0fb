"""Time two programs that run at once on two cores, each calling one operator in a loop.

Figures are the mean time of a call, since the best one would hide every wait; of those, the median
over interleaved rounds. Our own threads are set against one thread in each program. Calls on
PyTorch's threads are set against the same two programs without the switch.
"""

import os
import statistics
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import nullcontext
from functools import partial

import numpy as np

import cann_ops
from benchmarks import cases
from benchmarks.helpers import report
from benchmarks.helpers.builds import Build
from benchmarks.helpers.report import flagged, milliseconds
from benchmarks.workloads import select

TURN = 0.4  # seconds: many time slices
MOST_SHARED, MOST_ALONE = 1.5, 1.05


def direct(kind, **arguments):
    return kind(**arguments).run


def scipy_call(name, *arguments, **options):
    from scipy import ndimage

    image = np.random.default_rng(0).random((400, 400), np.float32)
    return partial(getattr(ndimage, name), image, *arguments, **options)


def pytorch_call(name):
    import torch
    import torchvision
    from torch.nn import functional

    torch.manual_seed(0)
    x, weight = torch.rand(1, 8, 192, 192), torch.rand(8, 8, 3, 3)
    grid = functional.affine_grid(0.9 * torch.eye(2, 3)[None], x.shape, False)
    sample = partial(functional.grid_sample, grid=grid, align_corners=False)
    offset = torch.rand(1, 18, 190, 190)
    return {
        "grid_sample": partial(sample, x),
        "layers": lambda: sample(functional.conv2d(x, weight).relu()),
        "unfold": partial(functional.unfold, x, 3),
        "deform_conv2d": partial(torchvision.ops.deform_conv2d, x, offset, weight),
    }[name]


# Calls of a millisecond or less, which a wait for another program's time slice hurts most.
JOBS = {
    "warp-700": partial(direct, cases.Warp, shape=(700, 700)),
    "warp-224": partial(direct, cases.Warp, shape=(224, 224), channels=3),
    "warp-spline": partial(direct, cases.Warp, shape=(300, 300), mode="spline"),
    "resize": partial(direct, cases.Resize, shape=(500, 500), output_shape=(700, 700)),
    "grid_sample": partial(direct, cases.GridSample, shape=(1, 3, 32, 32, 32)),
    "grid_sample_backward": partial(direct, cases.GridSampleBackward, shape=(1, 3, 24, 24, 24)),
    "deform_conv2d": partial(direct, cases.DeformConv, shape=(1, 32, 32, 32)),
    "deform-step": partial(direct, cases.DeformStep, shape=(1, 16, 32, 32)),
    "deform_attention": partial(direct, cases.Attention, levels=(32, 16), queries=300),
    "im2col": partial(direct, cases.Im2col, shape=(1, 32, 56, 56)),
    "col2im": partial(direct, cases.Col2im, shape=(1, 32, 56, 56)),
    "pack": partial(direct, cases.Pack, shapes=[(200_000, 3), (200_000, 1)]),
    "to_format": partial(direct, cases.ToFormat, shape=(1, 32, 16, 32, 32), format="NDHWC"),
    "scipy-zoom": partial(scipy_call, "zoom", 1.5),
    "scipy-rotate": partial(scipy_call, "rotate", 20, order=1),
    **{
        f"torch-{name}": partial(pytorch_call, name)
        for name in ("grid_sample", "layers", "unfold", "deform_conv2d")
    },
}


def mean_time(call, seconds, threads, switched):
    cann_ops.set_num_threads(threads)
    with cann_ops.accelerate() if switched else nullcontext():
        call()
        calls, start = 0, time.perf_counter()
        while (elapsed := time.perf_counter() - start) < seconds:
            call()
            calls += 1
    return elapsed / calls


def at_once(programs, threads, switched):
    with ThreadPoolExecutor() as pool:
        times = pool.map(lambda program: program.ask("loop", TURN, threads, switched), programs)
        return statistics.mean(times)


def row(name, pair, lone, options):
    on_pytorch, switched = name.startswith("torch"), name.startswith(("torch", "scipy"))
    trials = [
        partial(at_once, pair, None, switched),
        partial(at_once, pair, 1, switched and not on_pytorch),
        *[partial(at_once, [program], None, switched) for program in lone],
    ]
    for program in *pair, *lone:
        program.ask("load_job", name)
    rounds = [[trial() for trial in trials] for _ in range(options.rounds)]
    shared, baseline, alone, *before = map(statistics.median, zip(*rounds, strict=True))

    def ratio(value, most):
        return flagged(f"{value:.2f}", value <= most or not options.targets)

    cells = [name, milliseconds(shared), milliseconds(baseline)]
    cells += [ratio(shared / baseline, 1 if on_pytorch else MOST_SHARED), milliseconds(alone)]
    return cells + [ratio(alone / seconds, MOST_ALONE) for seconds in before]


def main(parser, given):
    parser.add_argument("jobs", nargs="*", help="names or patterns; all by default")
    parser.add_argument("--rounds", type=report.positive, default=5)
    parser.add_argument("--other", help="the folder of a build to set a lone program against")
    report.add_targets_option(parser)
    options = parser.parse_args(given)
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    pair = [Build("This"), Build("This")]
    # One of the pair would remember for a while that it had to share.
    lone = [Build("This"), *([Build("Other", options.other)] if options.other else [])]
    rows = []
    for name in select(JOBS, options.jobs):
        rows.append(row(name, pair, lone, options))
        report.progress(", ".join(rows[-1]))
    for program in *pair, *lone:
        program.close()
    print(f"{report.machine()}.\n")
    header = ["Job", "Two at once, ms", "Baseline, ms", "Ratio", "Alone, ms"]
    report.print_table(header + ["Alone, over the other build"] * (len(lone) - 1), rows)
