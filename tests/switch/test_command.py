"""A program runs under python -m cann_ops exactly as it does under python."""

import os
import sys

import pytest

import cann_ops
from cann_ops.__main__ import _main
from tests.switch.commands import python, reported

ZOOM = "scipy.ndimage.zoom"
INTROSPECTION = """
import sys
print(sys.argv, sys.path, sys.flags, sys.warnoptions, sys._xoptions, sys.stdout.write_through)
print(__name__, globals().get("__file__"), __spec__ and __spec__.name, sorted(globals()))
print(vars(sys.modules["__main__"]) is globals(), sys._getframe().f_back is None, sys.stdin.read())
print([name for name in ("numpy", "scipy", "torch", "sitecustomize") if name in sys.modules])
"""
FILES = {
    "look.py": INTROSPECTION,
    "package/__main__.py": INTROSPECTION,
    "fail.py": "def f():\n    raise KeyError(1)\nf()",
    "leave.py": "import sys; print('out'); sys.exit(7)",
    "interrupt.py": "raise KeyboardInterrupt",
    "syntax.py": "1 +",
    "scipy_fails.py": "from scipy.ndimage import zoom; import numpy as np\n"
    "zoom(np.ones((190, 190)), 2, grid_mode=True); zoom(np.ones((190, 190)), 2, mode='none')",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "package").mkdir()
    for name, source in FILES.items():
        (tmp_path / name).write_text(source)
    return tmp_path


@pytest.mark.parametrize(
    "program",
    [
        "look.py a --report -m -h",
        "-- look.py",
        "-m look -x",
        "-mpackage",
        "package",
        "-c print(__name__)",
        "-",
        "-m absent",
        "-m",
        "absent.py",
        *list(FILES)[2:],
    ],
)
def test_a_program_sees_and_does_what_it_would_under_python(folder, program):
    expected = python(*program.split(), cwd=folder, input="print(5)")
    assert python("-m", "cann_ops", *program.split(), cwd=folder, input="print(5)") == expected


def test_pythons_own_options_are_kept(folder):
    options = ["-OB", "-Wignore", "-W", "", "-X", "utf8", "--check-hash-based-pycs", "never"]
    expected = python(*options, "-u", "look.py", cwd=folder)
    assert python(*options, "-umcann_ops", "look.py", cwd=folder) == expected


@pytest.fixture
def run_main(monkeypatch, capsys):
    """Runs the command in this process, for arguments with which it starts no program."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["cann_ops", *arguments])
        with pytest.raises(SystemExit) as exit:
            _main()
        return exit.value.code, *capsys.readouterr()

    return run


@pytest.mark.parametrize("arguments", [[], ["--report"], ["--"], ["--fast", "look.py"], ["-x"]])
def test_bad_usage_has_pythons_status(run_main, arguments):
    status, output, errors = run_main(*arguments)
    assert (status, output) == (2, "")
    assert "usage: python -m cann_ops" in errors


def test_help(run_main):
    status, output, _ = run_main("-h")
    assert status == 0 and "--report" in output


@pytest.mark.parametrize("option", ["--version", "-V"])
def test_version(run_main, option):
    assert run_main(option) == (0, f"cann_ops {cann_ops.__version__}\n", "")


def with_tool(folder, text):
    (folder / "bin").mkdir()
    (folder / "bin/tool").write_text(text)
    (folder / "bin/tool").chmod(0o755)
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


@pytest.mark.parametrize("options", [[], ["-O"]])
def test_a_console_script(folder, options):
    source = f"""#!{sys.executable}
import sys, numpy, scipy.ndimage
scipy.ndimage.zoom(numpy.ones((200, 200)), 2)
print(*sys.argv, __debug__)
sys.exit(3)
"""
    env = with_tool(folder, source)
    (folder / "tool").mkdir()  # Python could not run this.
    command = *options, "-m", "cann_ops", "--report", "tool", "a b", "--version"
    status, output, errors = python(*command, cwd=folder, env=env)
    assert (status, output) == (3, f"{folder}/bin/tool a b --version {not options}\n")
    assert f"seconds\n  {ZOOM}" in errors


def test_a_file_comes_before_a_command(folder):
    env = with_tool(folder, "#!/bin/sh\nexit 3")
    (folder / "tool").write_text("exit(4)")
    assert python("-m", "cann_ops", "tool", cwd=folder, env=env)[0] == 4


def test_a_wrapper_in_another_language(folder):
    env = with_tool(folder, "#!/bin/sh\nyes | head -1")
    assert python("-u", "-m", "cann_ops", "tool", cwd=folder, env=env) == (0, "y\n", "")


def test_a_command_that_cannot_run(folder):
    env = with_tool(folder, "#!/absent/python\n")
    status, _, errors = python("-m", "cann_ops", "tool", cwd=folder, env=env)
    assert status == 2
    assert "can't run" in errors and "Traceback" not in errors


def test_a_profiler_must_come_after_the_switch(folder):
    status, output, errors = python("-m", "cProfile", "-m", "cann_ops", "leave.py", cwd=folder)
    assert (status, output) == (2, "")
    assert "-m cann_ops first" in errors
    assert "function calls" in python("-m", "cann_ops", "-m", "cProfile", "leave.py", cwd=folder)[1]


def test_the_users_sitecustomize_still_runs(folder):
    (folder / "package/sitecustomize.py").write_text("mine = True")
    path = os.pathsep.join(filter(None, [str(folder / "package"), os.environ.get("PYTHONPATH")]))
    source = "import sys; print(sys.modules['sitecustomize'].mine)"
    assert reported(folder, source, env={"PYTHONPATH": path}) == ("True\n", {})
