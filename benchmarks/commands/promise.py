"""Time random calls with and without the switch, and list those that it slows.

The calls are those of the differential tests, at sizes round each threshold. Each time is the best
of several interleaved rounds. A call counts as slowed if it loses a fifth, and 10 microseconds an
operator, even over four times as many rounds.
"""

import importlib
import time
import warnings
from collections import defaultdict

import numpy as np

import cann_ops
from benchmarks.helpers import report
from tests.switch.promise import outcome, switched

DRAWS = {name: f"tests.switch.{name}_draws" for name in ("scipy", "pillow")}
DRAWS["torch"] = "tests.torch.switch.draws"
ALLOWED, SHARE = 10e-6, 1.2
WARMING = 0.015  # seconds. Opening a block leaves caches cold and threads asleep.


def best_time(call):
    times = []
    while len(times) < 3 or sum(times) < WARMING:
        start = time.perf_counter()
        call.run()
        times.append(time.perf_counter() - start)
    return min(times)


def timed(call, rounds):
    """Its time without the switch and with it, whether it loses, and what the switch did."""
    with switched() as offers:
        call.run()
    theirs = ours = np.inf
    for turn in range(4 * rounds):
        theirs = min(theirs, best_time(call))
        with cann_ops.accelerate():
            ours = min(ours, best_time(call))
        loses = ours > max(theirs + ALLOWED * len(offers), theirs * SHARE)
        if turn + 1 >= rounds and not loses:
            break
    return theirs, ours, loses, ", ".join(dict.fromkeys(reason or "served" for _, reason in offers))


def main(parser, given):
    parser.add_argument("library", choices=DRAWS)
    parser.add_argument("--calls", type=report.positive, default=1200)
    parser.add_argument("--rounds", type=report.positive, default=2)
    parser.add_argument("--function", default="", help="only those whose name has this")
    options = parser.parse_args(given)
    warnings.simplefilter("ignore")
    draw = importlib.import_module(DRAWS[options.library]).draw
    by_function, slowed = defaultdict(list), []
    for seed in range(options.calls):
        call = draw(seed, bad_share=0)
        if options.function in call.function and outcome(call.run)[1] is None:
            theirs, ours, loses, verdict = timed(call, options.rounds)
            by_function[call.function].append((theirs, ours, "served" in verdict, loses))
            if loses:
                times = map(report.milliseconds, (theirs, ours))
                slowed.append([call.function, *times, verdict, call.text])
    rows = []
    for function, each in sorted(by_function.items()):
        theirs, ours, served, losses = np.sum(each, 0)
        rows.append(
            [function, str(len(each)), f"{served:.0f}", f"{losses:.0f}", f"{theirs / ours:.1f}"]
        )
    print(f"{report.machine()}.\n")
    report.print_table(["Function", "Calls", "Served", "Slowed", "Gain of all together"], rows)
    report.print_table(["Slowed", "Plain, ms", "Switched, ms", "Verdict", "Call"], slowed)
