"""Time each array row in two builds of cann_ops, which take turns in one run.

This build is the one that Python imports. The other is in a folder made by
`pip install --no-deps --target OTHER <checkout>`. Both get this environment, CANN_OPS_ISA
included. The call with out= is timed where a row has one.
"""

import argparse
import json
import subprocess
import sys
from pathlib import Path

from benchmarks import report
from benchmarks.report import milliseconds
from benchmarks.workloads import ARRAY_ROWS, select

TURN = 0.05  # seconds


class BuildError(Exception):
    """Its arguments are the build and what went wrong."""


class Build:
    """A worker process, which sleeps unless it is asked something."""

    def __init__(self, name, *folder):
        self.name, self.process = name, None
        self.command = [sys.executable, "-m", "benchmarks.worker", *folder]

    def ask(self, *request):
        pipe = subprocess.PIPE
        self.process = self.process or subprocess.Popen(
            self.command, stdin=pipe, stdout=pipe, text=True
        )
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        reply = json.loads(line) if line else {"error": f"exit status {self.close()}"}
        if "error" in reply:
            raise BuildError(self, reply["error"])
        return reply["value"]

    def close(self):
        """End the worker, if there is one, and return its exit status."""
        process, self.process = self.process, None
        if process:
            process.communicate()
        return process and process.returncode


def times(builds, name, rounds):
    for build in builds:
        build.ask("load", name)
    for _ in range(rounds):
        other, this = (build.ask("turn", TURN) for build in builds)
    return [milliseconds(other), milliseconds(this), f"{other / this:.2f}"]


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
        report.progress(f"[{number}/{len(names)}] {name}: {', '.join(cells)}")
    print()
    header = (
        ["Other", "This", "Bits"] if arguments.bits else ["Other, ms", "This, ms", "Other / this"]
    )
    report.print_table(["Row", *header], lines)
    for note in notes:
        print(f"- {note}")
    if differing := [line[0] for line in lines if line[-1] == "differ"]:
        raise SystemExit(f"Results differ: {', '.join(differing)}")


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.compare", description=__doc__)
    parser.add_argument("other", type=Path, metavar="OTHER", help="the other build's folder")
    parser.add_argument("rows", nargs="*", metavar="ROW", help="a name or a glob; default: all")
    parser.add_argument("--rounds", type=report.positive, default=12, metavar="N")
    parser.add_argument(
        "--bits", action="store_true", help="compare hashes of the results; exit 1 if any differ"
    )
    arguments = parser.parse_intermixed_args()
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


if __name__ == "__main__":
    main()
