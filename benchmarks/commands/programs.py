"""Time whole programs with and without the switch, and check that their results agree."""

import math
import subprocess
import sys
import tempfile
import timeit
from contextlib import nullcontext

import numpy as np

import cann_ops
from benchmarks.cases.programs import PROGRAMS
from benchmarks.helpers import report
from benchmarks.helpers.report import figure, flagged, milliseconds

GAINS = {"nnunet": 20, "nilearn": 8, "monai": 3, "deformable-detr": 1.8}
GAINS |= {"nnunet-preprocessing": 12, "nnunet-export": 20, "monai-resized": 4, "skimage-resize": 3}
GAINS |= {"pillow-crops": 2, "segformer": 1.4, "lanczos": 4, "trilinear": 4, "gaussian": 6}
TOLERANCE = 1e-4  # of the largest value, for floats
SMALL_CALL_LIMIT = 10  # microseconds more


def error_between(name, ours, theirs):
    ours, theirs = np.asarray(ours), np.asarray(theirs)
    if (ours.shape, ours.dtype) != (theirs.shape, theirs.dtype):
        sys.exit(f"{name}: {ours.dtype}{ours.shape} in place of {theirs.dtype}{theirs.shape}")
    error = np.abs(ours.astype(float) - theirs).max() / np.abs(theirs).max()
    if not error <= TOLERANCE * (ours.dtype.kind == "f"):
        sys.exit(f"{name}: the results differ by {error:.1e} of the largest value")
    return error


def run(name, switch, repeats):
    """Return the results and best time of a program in a process of its own."""
    with tempfile.NamedTemporaryFile(suffix=".npz") as file:
        program = "-m", "benchmarks.cases.programs", name, str(repeats), file.name
        subprocess.run([sys.executable, *switch, *program], stdout=sys.stderr, check=True)
        with np.load(file.name) as saved:
            return [saved[key] for key in saved if key != "seconds"], float(saved["seconds"])


def whole_row(name, options):
    plain = switched = math.inf
    for _ in range(options.rounds):
        theirs, seconds = run(name, [], options.repeats)
        plain = min(plain, seconds)
        ours, seconds = run(name, ["-m", "cann_ops", "--report"], options.repeats)
        switched = min(switched, seconds)
    error = max(error_between(name, *pair) for pair in zip(ours, theirs, strict=True))
    gain = plain / switched
    cells = [PROGRAMS[name].__doc__, milliseconds(plain), milliseconds(switched)]
    cells += [f"{figure(gain)}x", f"{error:.0e}"]
    target = flagged(f"{GAINS[name]}x", gain >= GAINS[name]) if name in GAINS else ""
    return cells + options.targets * [target]


def small_cell(name, call, options):
    """The library's own microseconds, and what the switch adds to them."""
    best, results = [math.inf, math.inf], [None, None]
    for _ in range(options.rounds):
        for index, context in enumerate([nullcontext(), cann_ops.accelerate()]):
            with context:
                results[index] = call()
                times = timeit.repeat(call, number=1, repeat=20 * options.repeats)
            best[index] = min(best[index], 1e6 * min(times))
    error_between(name, results[1], results[0])
    more = best[1] - best[0]
    return flagged(f"{best[0]:.0f} {more:+.0f}", more <= SMALL_CALL_LIMIT or not options.targets)


def small_rows(options):
    from benchmarks.cases import small_calls as small

    calls = {side: small.calls(side) for side in small.SIDES}
    yield ["Call: own microseconds, and the change", *[f"{side}x{side}" for side in calls]]
    for name in calls[small.SIDES[0]]:
        yield [name, *[small_cell(name, calls[side][name], options) for side in calls]]


def main(parser, given):
    known = [*PROGRAMS, "small"]
    parser.add_argument("names", nargs="*", default=known, help=f"any of {', '.join(known)}")
    parser.add_argument("--rounds", type=report.positive, default=2, help="turns of each side")
    parser.add_argument("--repeats", type=report.positive, default=5, help="runs in each turn")
    report.add_targets_option(parser)
    options = parser.parse_args(given)
    if unknown := set(options.names) - set(known):
        parser.error(f"no such program: {', '.join(sorted(unknown))}")
    if rows := [whole_row(name, options) for name in options.names if name in PROGRAMS]:
        header = ["Program", "Plain, ms", "Under the switch, ms", "Gain", "Largest difference"]
        report.print_table(header + options.targets * ["Target"], rows)
    if "small" in options.names:
        header, *rows = small_rows(options)
        report.print_table(header, rows)
