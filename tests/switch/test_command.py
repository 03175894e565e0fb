"""python -m cann_ops is Python, but for the kernels."""

import os
import signal
import sys
import textwrap

import pytest

import cann_ops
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
        "-m fail",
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


@pytest.mark.parametrize("arguments", [[], ["--report"], ["--"], ["--fast", "look.py"], ["-x"]])
def test_bad_usage_has_pythons_status(folder, arguments):
    status, output, errors = python("-m", "cann_ops", *arguments, cwd=folder)
    assert (status, output) == (2, "")
    assert "usage: python -m cann_ops" in errors


def test_help(folder):
    status, output, _ = python("-m", "cann_ops", "-h", cwd=folder)
    assert status == 0 and "--report" in output


@pytest.mark.parametrize("option", ["--version", "-V"])
def test_version(folder, option):
    expected = 0, f"cann_ops {cann_ops.__version__}\n", ""
    assert python("-m", "cann_ops", option, cwd=folder) == expected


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


@pytest.mark.parametrize(
    ("ending", "status", "message"),
    [
        ("os.kill(os.getpid(), 15)", -signal.SIGTERM, ""),
        ("shutil.rmtree(os.environ['TMPDIR']); os.mkdir(os.environ['TMPDIR'])", 0, ZOOM),
        ("os.closerange(3, 99); files = [open('mine', 'w') for _ in range(9)]", 0, "no report"),
    ],
)
def test_the_report_leaves_no_trace_however_a_program_ends(folder, ending, status, message):
    temporary = folder / "temporary"
    temporary.mkdir()
    zoom = "scipy.ndimage.zoom(numpy.ones((200, 200)), 2)"
    source = f"import os, shutil, numpy, scipy.ndimage; {zoom}; {ending}; {zoom}"
    command = "-m", "cann_ops", "--report", "-c", source
    ended = python(*command, cwd=folder, env={"TMPDIR": str(temporary)})
    assert ended[0] == status
    assert message in ended[2] and "Traceback" not in ended[2]
    assert not list(temporary.iterdir())


SERVED = """
import numpy, sys
from scipy.ndimage import zoom
seen = set()
sys.setprofile(lambda frame, *_: seen.add(frame.f_globals["__name__"]))
zoom(numpy.ones((200, 200)), 2)
sys.setprofile(None)
print("cann_ops.ndimage._geometry" in seen)
"""


def test_install_outlasts_blocks(folder):
    first = "import cann_ops\nwith cann_ops.accelerate():\n    cann_ops.install()\n"
    assert python("-c", first + SERVED, cwd=folder)[1:] == ("True\n", "")
    assert python("-c", "import cann_ops" + SERVED, cwd=folder)[1:] == ("False\n", "")


def test_load_ext_in_a_kernel(tmp_path, monkeypatch):
    from jupyter_client.manager import run_kernel

    for name in "IPYTHONDIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR":
        monkeypatch.setenv(name, str(tmp_path))
    printed = []
    with run_kernel(startup_timeout=300) as client:
        for cell in SERVED, "%load_ext cann_ops", SERVED:
            reply = client.execute_interactive(
                cell,
                timeout=300,
                output_hook=lambda message: printed.append(message["content"].get("text", "")),
            )
            assert reply["content"]["status"] == "ok"
    assert "".join(printed).split() == ["False", "True"]


def test_subpackages_load_on_first_use(folder):
    source = """if True:
        import sys, cann_ops
        assert "cann_ops.acl" not in sys.modules and not hasattr(cann_ops, "absent")
        print(cann_ops.ndimage.__name__, cann_ops.acl.__name__, cann_ops.dask.__name__)
    """
    assert python("-c", source, cwd=folder)[1] == "cann_ops.ndimage cann_ops.acl cann_ops.dask\n"


@pytest.mark.parametrize("library", ["torch", "torchvision", "scipy/ndimage"])
def test_a_library_that_we_cannot_serve_imports_quietly(tmp_path, library):
    (tmp_path / library).mkdir(parents=True)
    for part in library, library.split("/")[0]:
        (tmp_path / part / "__init__.py").write_text("__version__ = '0.1'")
    source = f"import {library.replace('/', '.')}; print('imported')"
    expected = 0, "imported\n", ""
    assert python("-Werror", "-m", "cann_ops", "-c", source, cwd=tmp_path) == expected


def test_the_users_sitecustomize_still_runs(folder):
    (folder / "package/sitecustomize.py").write_text("mine = True")
    path = os.pathsep.join(filter(None, [str(folder / "package"), os.environ.get("PYTHONPATH")]))
    source = "import sys; print(sys.modules['sitecustomize'].mine)"
    assert reported(folder, source, env={"PYTHONPATH": path}) == ("True\n", {})


def test_the_report_follows_a_failure_and_leaves_no_file(folder):
    temporary = folder / "temporary"
    temporary.mkdir()
    command = "-m", "cann_ops", "--report", "scipy_fails.py"
    status, _, errors = python(*command, cwd=folder, env={"TMPDIR": str(temporary)})
    assert status == 1
    assert errors.index("Traceback") < errors.index("cann_ops report") < errors.index("warning\n")
    assert not list(temporary.iterdir())


def test_the_report_gives_calls_and_reasons(tmp_path):
    source = """
        import sys
        import numpy as np
        from scipy import ndimage
        import cann_ops

        x = np.ones((200, 200))
        with cann_ops.accelerate():
            ndimage.zoom(x, 2)
        ndimage.zoom(x, 2)
        ndimage.zoom(x[:4, :4], 2)
        ndimage.rotate(np.ma.array(x), 10)
        ndimage.affine_transform(np.ones((12, 12, 12, 12)), np.eye(4) + 0.1)
        print([name for name in ("torch", "transformers") if name in sys.modules])
    """
    assert reported(tmp_path, source) == (
        "[]\n",
        {
            (ZOOM, "served"): 2,
            (ZOOM, "small call"): 1,
            ("scipy.ndimage.rotate", "input of type numpy.ma.MaskedArray"): 1,
            ("scipy.ndimage.affine_transform", "a matrix that mixes more than three axes"): 1,
        },
    )


WORKERS = """
    import multiprocessing, os, subprocess, sys

    def work():
        import numpy as np
        from scipy.ndimage import zoom
        import cann_ops

        assert zoom(np.ones((200, 200)), 2).shape == (400, 400)
        return cann_ops.get_num_threads()

    if __name__ == "__main__":
        if sys.argv[1] == "child":
            sys.exit(print(work()))
        threads = [work()]
        for method in sys.argv[1:]:
            # Leaving the block kills the worker.
            with multiprocessing.get_context(method).Pool(1) as pool:
                threads.append(pool.apply(work))
        command = f'"{sys.executable}" program.py child'
        threads.append(int(subprocess.check_output(command, shell=True)))
        print(*threads)
"""


def default_threads(folder):
    return int(python("-c", "import cann_ops; print(cann_ops.get_num_threads())", cwd=folder)[1])


def test_children_are_served_counted_and_keep_to_one_thread(tmp_path):
    output, calls = reported(tmp_path, WORKERS, "fork", "spawn", "forkserver")
    assert output == f"{default_threads(tmp_path)} 1 1 1 1\n"
    assert calls == {(ZOOM, "served"): 5}


def test_children_take_the_threads_that_the_user_asks_for(tmp_path):
    output, _ = reported(tmp_path, WORKERS, "fork", env={"OMP_NUM_THREADS": "2"})
    assert len(set(output.split())) == 1


def test_a_block_serves_scipy_imported_inside_it_and_forked_workers(tmp_path):
    source = """
        import os, sys
        import numpy as np
        import cann_ops

        finders = list(sys.meta_path)
        with cann_ops.accelerate():
            assert "scipy" not in sys.modules and "torch" not in sys.modules
            from scipy import ndimage
            inside = ndimage.zoom.__code__
            if not os.fork():
                os._exit(cann_ops.get_num_threads())
            assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
        assert ndimage.zoom.__code__ is not inside and sys.meta_path == finders
        assert ndimage.__loader__ is ndimage.__spec__.loader
        assert type(ndimage.__loader__) is type(np.__loader__)
    """
    status, _, errors = python("-c", textwrap.dedent(source), cwd=tmp_path)
    assert status == 0, errors
