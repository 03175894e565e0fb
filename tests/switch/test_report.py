"""What --report prints, and that it leaves no file behind."""

import signal

import pytest

from tests.support import IS_LINUX, IS_WINDOWS
from tests.switch.commands import python, reported

ZOOM = "scipy.ndimage.zoom"
KILL = "os.kill(os.getpid(), 15)"
REMOVE = "shutil.rmtree(os.environ['TMPDIR']); os.mkdir(os.environ['TMPDIR'])"
CLOSE = "os.closerange(3, 99); files = [open('mine', 'w') for _ in range(9)]"
# On Linux the file has only a descriptor, and elsewhere only a name. Windows deletes no open file.
if IS_LINUX:
    ENDINGS = [(KILL, -signal.SIGTERM, ""), (REMOVE, 0, ZOOM), (CLOSE, 0, "no report")]
elif IS_WINDOWS:
    ENDINGS = [(KILL, 15, ZOOM), (CLOSE, 0, ZOOM)]
else:
    ENDINGS = [(REMOVE, 0, "no report"), (CLOSE, 0, ZOOM)]


@pytest.mark.parametrize(("ending", "status", "message"), ENDINGS)
def test_the_report_leaves_no_trace_however_a_program_ends(tmp_path, ending, status, message):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    zoom = "scipy.ndimage.zoom(numpy.ones((200, 200)), 2)"
    source = f"import os, shutil, numpy, scipy.ndimage; {zoom}; {ending}; {zoom}"
    command = "-m", "cann_ops", "--report", "-c", source
    ended = python(*command, cwd=tmp_path, env={"TMPDIR": str(temporary)})
    assert ended[0] == status
    assert message in ended[2] and "Traceback" not in ended[2]
    assert not list(temporary.iterdir())


def test_the_report_follows_a_failure_and_leaves_no_file(tmp_path):
    temporary = tmp_path / "temporary"
    temporary.mkdir()
    source = """if True:
        import numpy, scipy.ndimage
        scipy.ndimage.zoom(numpy.ones((190, 190)), 2, grid_mode=True)
        scipy.ndimage.zoom(numpy.ones((190, 190)), 2, mode="none")
    """
    command = "-m", "cann_ops", "--report", "-c", source
    status, _, errors = python(*command, cwd=tmp_path, env={"TMPDIR": str(temporary)})
    assert status == 1
    assert errors.index("Traceback") < errors.index("cann_ops report") < errors.index("warning\n")
    assert not list(temporary.iterdir())


@pytest.mark.skipif(IS_WINDOWS, reason="Windows has no limit on a file's size")
def test_a_process_that_cannot_store_its_counts_says_so_and_carries_on(tmp_path):
    source = """if True:
        import resource, numpy, scipy.ndimage
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        print(scipy.ndimage.zoom(numpy.ones((200, 200)), 2).shape)
    """
    status, output, errors = python("-B", "-m", "cann_ops", "--report", "-c", source, cwd=tmp_path)
    assert (status, output) == (0, "(400, 400)\n")
    assert "the report leaves out process" in errors and "File too large" in errors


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
