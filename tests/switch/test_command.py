"""A program runs under python -m cann_ops exactly as it does under python."""

import os
import subprocess
import sys

import pytest
from distlib.scripts import ScriptMaker

import cann_ops
from cann_ops.__main__ import _main
from tests.support import IS_WINDOWS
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


def with_tool(folder, text, suffix=""):
    (folder / "bin").mkdir(exist_ok=True)
    (folder / f"bin/tool{suffix}").write_text(text)
    (folder / f"bin/tool{suffix}").chmod(0o755)
    return {"PATH": f"{folder / 'bin'}{os.pathsep}{os.environ['PATH']}"}


def with_shell_tool(folder, posix, windows):
    if IS_WINDOWS:
        return with_tool(folder, f"@{windows}", ".bat")
    return with_tool(folder, f"#!/bin/sh\n{posix}")


@pytest.mark.parametrize("options", [[], ["-O"]])
def test_a_console_script(folder, options):
    """It is made as an installer makes one, which on Windows gives a program."""
    (folder / "mine.py").write_text("""
import pathlib, sys, numpy, scipy.ndimage
def main():
    scipy.ndimage.zoom(numpy.ones((200, 200)), 2)
    print(pathlib.Path(sys.argv[0]).with_suffix(""), sys.argv[1:], __debug__)
    return 3
""")
    env = with_tool(folder, "", ".txt")
    env["PYTHONPATH"] = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    ScriptMaker(None, str(folder / "bin")).make("tool = mine:main")
    (folder / "tool").mkdir()  # Python could not run this.
    command = *options, "-m", "cann_ops", "--report", "tool", "a b", "--version"
    status, output, errors = python(*command, cwd=folder, env=env)
    assert (status, output) == (3, f"{folder / 'bin/tool'} ['a b', '--version'] {not options}\n")
    assert f"seconds\n  {ZOOM}" in errors


def test_a_file_comes_before_a_command(folder):
    env = with_shell_tool(folder, "exit 3", "exit 3")
    assert python("-m", "cann_ops", "tool", cwd=folder, env=env)[0] == 3
    (folder / "tool").write_text("exit(4)")
    assert python("-m", "cann_ops", "tool", cwd=folder, env=env)[0] == 4


def test_a_wrapper_in_another_language(folder):
    env = with_shell_tool(folder, "yes | head -1", "echo y")
    assert python("-u", "-m", "cann_ops", "tool", cwd=folder, env=env) == (0, "y\n", "")


def test_a_command_that_cannot_run(folder):
    env = with_tool(folder, "#!/absent/python\n", ".exe" if IS_WINDOWS else "")
    status, _, errors = python("-m", "cann_ops", "tool", cwd=folder, env=env)
    assert status == 2
    assert "can't run" in errors and "Traceback" not in errors


def test_arguments_arrive_as_they_were_given(folder):
    script = folder / "my programs" / "look here.py"
    script.parent.mkdir()
    script.write_text("import sys; print(ascii(sys.argv[1:]))")
    given = ["a b", "", " ", 'say "x"', "C:\\a b\\", "%PATH% $PATH", "*", "a&b|c^", "\u00e9\u4e2d"]
    assert python("-m", "cann_ops", script, *given, cwd=folder) == (0, f"{given!a}\n", "")


@pytest.mark.parametrize("status", [0, 255, 256, -1, -1073741819])
def test_any_exit_status(folder, status):
    program = "-c", f"import os; os._exit({status})"
    assert python("-m", "cann_ops", *program, cwd=folder) == python(*program, cwd=folder)


def test_killing_the_command_ends_the_program(folder):
    source = "import time; print('started', flush=True); time.sleep(100); print('survived')"
    command = [sys.executable, "-m", "cann_ops", "-c", source]
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout.readline() == "started\n"
        process.kill()
        assert process.stdout.read() == ""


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
