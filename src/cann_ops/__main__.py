"""``python -m cann_ops``: run a program with our kernels under the libraries that it uses.

By now this process has loaded NumPy and OpenMP, which a program may wish to configure first. So it
turns into a fresh Python that runs the program itself, with `_switch/startup` on ``PYTHONPATH``.
Arguments, ``__main__``, tracebacks and exit status are then Python's own, and child Pythons follow.
"""

import getopt
import os
import sys
import tempfile
from typing import NoReturn

from ._switch._workers import MAIN_PROCESS
from ._switch.startup import cann_ops_report

USAGE = """\
usage: python -m cann_ops [--report] script.py [arguments]
       python -m cann_ops [--report] -m module [arguments]
"""
HELP = f"""{USAGE}
Run a program with cann_ops's kernels under scipy.ndimage, PyTorch, torchvision and transformers.

  --report    at exit, print to stderr what ran on them, and what was passed on and why
  -h, --help  print this help
"""


def _refuse(message: str) -> NoReturn:
    sys.stderr.write(f"{message}\n{USAGE}Try `python -m cann_ops -h' for more information.\n")
    sys.exit(2)


def _parse(arguments: list[str]) -> tuple[bool, list[str]]:
    """Return whether to report, and the arguments that name the program to Python."""
    for index, argument in enumerate(arguments):
        if argument in ("-h", "--help"):
            print(HELP, end="")
            sys.exit(0)
        if argument == "--report":
            continue
        if argument.startswith("-") and argument[:2] not in ("-", "-m", "-c") and argument != "--":
            _refuse(f"unknown option {argument}")
        if arguments[index:] != ["--"]:
            return index > 0, arguments[index:]
    _refuse("a script, or -m and a module, is expected")


def _interpreter_options() -> list[str]:
    """The options that Python itself was given, less those that would hide ``PYTHONPATH``."""
    given = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    pairs, _ = getopt.getopt(given, "bBdEiIm:OPqRsSuvW:xX:", ["check-hash-based-pycs="])
    options = [word for pair in pairs if pair[0] not in ("-m", "-E", "-I") for word in pair if word]
    return [*options, "-s", "-P"] if sys.flags.isolated else options


def _environment(report: bool) -> dict[str, str]:
    environment = {
        name: value
        for name, value in os.environ.items()
        if not (sys.flags.ignore_environment and name.startswith("PYTHON"))
    }
    startup, path = os.path.dirname(cann_ops_report.__file__), environment.get("PYTHONPATH")
    others = [entry for entry in path.split(os.pathsep) if entry != startup] if path else []
    environment["PYTHONPATH"] = os.pathsep.join([startup, *others])
    environment[MAIN_PROCESS] = str(os.getpid())
    if report:
        folder = tempfile.mkdtemp(prefix="cann_ops-report-")
        environment[cann_ops_report.SETTING] = f"{os.getpid()}:{folder}"
    return environment


def _main() -> None:
    report, program = _parse(sys.argv[1:])
    if sys.flags.no_site:
        _refuse("the switch needs the site module, so it cannot run under -S")
    command = [sys.executable, *_interpreter_options(), *program]
    os.execve(sys.executable, command, _environment(report))


if __name__ == "__main__":
    _main()
