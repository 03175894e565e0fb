"""``python -m cann_ops``: run a program with our kernels under the libraries that it uses.

By now this process has loaded NumPy, which a program may wish to configure first. So it starts a
fresh Python that runs the program itself, with `_switch/startup` on ``PYTHONPATH``.
Arguments, ``__main__``, tracebacks and exit status are then Python's own, and child Pythons follow.
"""

import getopt
import os
import runpy
import shutil
import sys
import sysconfig
import traceback
import zipfile
from typing import NoReturn

from . import __version__
from ._switch.launch import launch
from ._switch.report import create_file
from ._switch.startup import cann_ops_report

USAGE = """\
usage: python -m cann_ops [--report] (script.py | -m module | -c code | command) [arguments]
"""
HELP = f"""{USAGE}
Run a program with cann_ops's kernels under SciPy, Pillow, PyTorch, torchvision, transformers
and nnU-Net. A command is a console script on PATH, such as pytest.

  --report       at exit, print to stderr what ran on them, and what was passed on and why
  -V, --version  print the version of cann_ops
  -h, --help     print this help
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
        if argument in ("-V", "--version"):
            print(f"cann_ops {__version__}")
            sys.exit(0)
        if argument == "--report":
            continue
        if argument.startswith("-") and argument[:2] not in ("-", "-m", "-c") and argument != "--":
            _refuse(f"unknown option {argument}")
        if arguments[index:] != ["--"]:
            return index > 0, arguments[index:]
    _refuse("a script, a command, -m and a module, or -c and code is expected")


def _refuse_another_runner() -> None:
    """Refuse to run under a profiler or a debugger, which would not see the program."""
    frames = [frame.f_globals for frame, _ in traceback.walk_stack(sys._getframe())]
    runners = [names for names in frames if names is not globals() and names is not vars(runpy)]
    if not runners:
        return
    print(
        "cann_ops starts a new Python, which would replace the tool that is running it. Put\n"
        "-m cann_ops first, as in `python -m cann_ops -m cProfile script.py', or call\n"
        "cann_ops.install() in the program.",
        file=sys.stderr,
        flush=True,
    )
    # These two would swallow the exit status, and print a profile of this refusal.
    if os.path.basename(runners[-1].get("__file__", "")) in ("cProfile.py", "profile.py"):
        os._exit(2)
    sys.exit(2)


def _console_script(name: str) -> str | None:
    """Find a command on PATH, unless Python itself can run a file or package of that name."""
    if name.startswith("-") or os.path.isfile(name) or os.path.isfile(f"{name}/__main__.py"):
        return None
    return shutil.which(name) or shutil.which(name, path=sysconfig.get_path("scripts"))


def _is_python(script: str) -> bool:
    with open(script, "rb") as file:
        line = file.readline(4096)
    if line.startswith(b"MZ"):  # On Windows a console script is a program that ends in a zip file.
        return zipfile.is_zipfile(script)
    return line.startswith(b"#!") and b"python" in line


def _interpreter_options() -> list[str]:
    """The options that Python itself was given, less those that would hide ``PYTHONPATH``."""
    given = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    pairs, _ = getopt.getopt(given, "bBdEiIm:OPqRsSuvW:xX:", ["check-hash-based-pycs="])
    kept = [pair for pair in pairs if pair[0] not in ("-m", "-E", "-I")]
    options = [word for pair in kept for word in pair if word or pair[0] in ("-W", "-X")]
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
    if report:
        environment[cann_ops_report.SETTING] = create_file()
    return environment


def _main() -> None:
    report, program = _parse(sys.argv[1:])
    if sys.flags.no_site:
        _refuse("the switch needs the site module, so it cannot run under -S")
    _refuse_another_runner()
    options, script = _interpreter_options(), _console_script(program[0])
    # A console script runs by its own shebang line, unless there are interpreter options to apply.
    by_itself = script and not (options and _is_python(script))
    python = [] if by_itself else [sys.executable, *options]
    command = [*python, script or program[0], *program[1:]]
    try:
        launch(command, _environment(report))
    except OSError as error:
        reason = f"[Errno {error.errno}] {error.strerror}"
        print(f"{sys.executable}: can't run {command[0]!r}: {reason}", file=sys.stderr)
        sys.exit(2)


if __name__ == "__main__":
    _main()
