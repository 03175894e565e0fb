"""Time each array row in two builds of cann_ops, which take turns in one run.

This build is the one that Python imports. The other is in a folder made by
`pip install --no-deps --target OTHER <checkout>`. Both get this environment, CANN_OPS_ISA
included. The call with out= is timed where a row has one.
"""

import statistics
from pathlib import Path

from benchmarks.helpers import report
from benchmarks.helpers.builds import Build, BuildError
from benchmarks.helpers.report import milliseconds
from benchmarks.workloads import ARRAY_ROWS, select

TURN = 0.03  # seconds
# Where a process happens to get its pages can change a row's time for as long as it lives. So a row
# that looks slower is timed again in new processes, until it is cleared or has had all its trials.
SLOWER, SUSPECT, TRIALS = 1.1, 1.05, 7


def trial(builds, name, rounds):
    """The best times of the other build and of this one, and the median of their turns' ratios."""
    for build in builds:
        build.tell("load", name)
    try:
        builds[1].answer()
    finally:
        builds[0].answer()
    turns = []
    for number in range(rounds):
        step = -1 if number % 2 else 1
        turns.append([build.ask("turn", TURN) for build in builds[::step]][::step])
    return *map(min, zip(*turns, strict=True)), statistics.median(b / a for a, b in turns)


def times(builds, name, rounds):
    trials = [trial(builds, name, rounds)]
    while len(trials) < TRIALS and statistics.median(ratio for *_, ratio in trials) > SUSPECT:
        for build in builds:
            build.close()
        trials.append(trial(builds, name, rounds))
    others, these, ratios = zip(*trials, strict=True)
    ratio = statistics.median(ratios)
    is_slower = ratio > SLOWER and sum(each > SUSPECT for each in ratios) >= TRIALS - 1
    return [
        milliseconds(min(others)),
        milliseconds(min(these)),
        f"{ratio:.2f}",
        "slower" * is_slower,
    ]


def bits(builds, name):
    other, this = (build.ask("digest", name) for build in builds)
    return [other, this, "same" if other == this else "differ"]


def compare(builds, names, arguments):
    for build in builds:
        print(f"- {build.name} build, {build.ask('describe')}.", flush=True)
    lines, notes = [], []
    for number, name in enumerate(names, 1):
        try:
            cells = bits(builds, name) if arguments.bits else times(builds, name, arguments.rounds)
            lines.append([name, *cells])
        except BuildError as error:
            build, reason = error.args
            if build is not builds[0]:
                raise BuildError(build, f"{name}: {reason}") from None
            notes.append(f"Skipped {name}, which the other build cannot run: {reason}")
            cells = ["skipped"]
        report.progress(f"[{number}/{len(names)}] {name}: {', '.join(filter(None, cells))}")
    print()
    timed = ["Other, ms", "This, ms", "This / other", ""]
    report.print_table(["Row", *(["Other", "This", "Bits"] if arguments.bits else timed)], lines)
    for note in notes:
        print(f"- {note}")
    if not lines:
        raise SystemExit("No row could be compared")
    if failed := [line[0] for line in lines if line[-1] in ("differ", "slower")]:
        raise SystemExit(f"{'Results differ' if arguments.bits else 'Slower'}: {', '.join(failed)}")


def main(parser, given):
    parser.add_argument("other", type=Path, metavar="OTHER", help="the other build's folder")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name or a glob; default: all")
    parser.add_argument("--rounds", type=report.positive, default=6, metavar="N")
    parser.add_argument("--bits", action="store_true", help="compare hashes of the results instead")
    parser.epilog = "The exit status is 1 if a row is over a tenth slower, or has other bits."
    arguments = parser.parse_intermixed_args(given)
    if not (arguments.other / "cann_ops" / "__init__.py").is_file():
        parser.error(f"{arguments.other} holds no cann_ops package")
    names = select(ARRAY_ROWS, arguments.rows)
    builds = [Build("Other", arguments.other.resolve()), Build("This")]
    try:
        compare(builds, names, arguments)
    except BuildError as error:
        build, reason = error.args
        raise SystemExit(f"{build.name} build failed: {reason}") from None
    finally:
        for build in builds:
            build.close()
