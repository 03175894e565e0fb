"""Run a program with and without the command, and read its report."""

import os
import re
import subprocess
import sys
import textwrap


def python(*arguments, cwd, env=None, input=""):
    """Return the status, stdout and stderr. Thread counts are left to the rule under test."""
    inherited = {name: value for name, value in os.environ.items() if name != "OMP_NUM_THREADS"}
    done = subprocess.run(
        [sys.executable, *arguments],
        cwd=cwd,
        env=inherited | (env or {}),
        input=input,
        capture_output=True,
        text=True,
        timeout=900,
    )
    return done.returncode, done.stdout, done.stderr


def reported(folder, source, *arguments, options=(), env=None):
    """Run a script that must succeed. Return its output, and its calls by function and reason."""
    (folder / "program.py").write_text(textwrap.dedent(source))
    command = *options, "-m", "cann_ops", "--report", "program.py", *arguments
    status, output, errors = python(*command, cwd=folder, env=env)
    assert status == 0, errors
    assert errors.count("cann_ops report\n") == 1, errors
    rows = re.findall(r"^  (\S.*?) +(\d+) +(.*)$", errors.partition("cann_ops report")[2], re.M)
    return output, {
        (function, "served" if re.fullmatch(r"[\d.]+", last) else last): int(calls)
        for function, calls, last in rows
    }
