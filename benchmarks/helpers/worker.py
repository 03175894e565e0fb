"""A process of `compare` or `sharing`, with one build and one row at a time.

Its argument, if any, is the folder of the build. Each line of input is a JSON list of a command
and its arguments, and each line of output a JSON object with a "value" or an "error".
"""

import hashlib
import json
import math
import sys
from importlib.machinery import PathFinder


class Commands:
    """Imports come late, so that a build that fails to load is reported like any other error."""

    def describe(self):
        import cann_ops
        from benchmarks.helpers import report

        return f"`{cann_ops.__path__[0]}`: {report.machine()}"

    def load(self, name):
        import cann_ops
        from benchmarks.helpers.timing import Race, rest
        from benchmarks.workloads import ARRAY_ROWS

        cann_ops.set_num_threads(ARRAY_ROWS[name].threads)
        self.contender = None  # frees the last row before the next is made
        self.contender = Race(ARRAY_ROWS[name].make()).reusing
        rest()

    def turn(self, seconds):
        """Take a turn, and return its best time."""
        from benchmarks.helpers.timing import rest, take_turn

        self.contender.best = math.inf
        take_turn(self.contender, seconds)
        rest()  # the other worker cannot tell whether our threads still spin
        return self.contender.best

    def load_job(self, name):
        from benchmarks.commands.sharing import JOBS

        self.job = JOBS[name]()

    def loop(self, *settings):
        from benchmarks.commands.sharing import mean_time
        from benchmarks.helpers.timing import rest

        seconds = mean_time(self.job, *settings)
        rest()
        return seconds

    def digest(self, name):
        from benchmarks.cases import as_arrays
        from benchmarks.workloads import ARRAY_ROWS

        digest = hashlib.sha256()
        for array in as_arrays(ARRAY_ROWS[name].make().run()):
            digest.update(f"{array.dtype}{array.shape}".encode() + array.tobytes())
        return digest.hexdigest()[:12]


def main(folder=None):
    if folder:
        sys.path.insert(0, folder)
        sys.meta_path.insert(0, PathFinder)  # an editable install's finder would come first
    commands = Commands()
    for line in sys.stdin:
        name, *arguments = json.loads(line)
        try:
            reply = {"value": getattr(commands, name)(*arguments)}
        except Exception as error:
            reply = {"error": f"{type(error).__name__}: {error}"}
        print(json.dumps(reply), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
