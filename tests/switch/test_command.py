"""python -m cann_ops is Python, but for the kernels."""

import os
import textwrap

import pytest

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
    "zoom(np.ones((90, 90)), 2, grid_mode=True); zoom(np.ones((90, 90)), 2, mode='none')",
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
    options = ["-OB", "-Wignore", "-X", "utf8", "--check-hash-based-pycs", "never"]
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

        x = np.ones((64, 64))
        with cann_ops.accelerate():
            ndimage.zoom(x, 2)
        ndimage.zoom(x, 2)
        ndimage.zoom(x[:4, :4], 2)
        ndimage.rotate(np.ma.array(x), 10)
        ndimage.affine_transform(np.ones((6, 6, 6, 6)), np.eye(4) + 0.1)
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

        assert zoom(np.ones((64, 64)), 2).shape == (128, 128)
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
