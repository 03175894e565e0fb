"""When the switch is on, and what it imports."""

import textwrap

import pytest

from tests.switch.commands import python

# Prints whether a call is served, that is, whether SciPy's own loop stays unused.
SERVED = """
import numpy, sys
from scipy.ndimage import zoom
zoom(numpy.ones((200, 200)), 2)  # The first call runs a probe.
seen = set()
sys.setprofile(lambda frame, event, function: event == "c_call" and seen.add(function.__name__))
zoom(numpy.ones((200, 200)), 2)
sys.setprofile(None)
print("zoom_shift" not in seen)
"""


def test_install_outlasts_blocks(tmp_path):
    install = "with cann_ops.accelerate():\n    cann_ops.install()"
    source = "import cann_ops" + SERVED + install + SERVED
    assert python("-c", source, cwd=tmp_path) == (0, "False\nTrue\n", "")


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


def test_subpackages_load_on_first_use(tmp_path):
    source = """if True:
        import sys, cann_ops
        assert "cann_ops.acl" not in sys.modules and not hasattr(cann_ops, "absent")
        print(cann_ops.ndimage.__name__, cann_ops.acl.__name__, cann_ops.dask.__name__)
    """
    assert python("-c", source, cwd=tmp_path)[1] == "cann_ops.ndimage cann_ops.acl cann_ops.dask\n"


@pytest.mark.parametrize("library", ["torch", "torchvision", "scipy/ndimage"])
def test_a_library_that_we_cannot_serve_imports_quietly(tmp_path, library):
    (tmp_path / library).mkdir(parents=True)
    (tmp_path / "torch").mkdir(exist_ok=True)  # The real one would take seconds to import.
    for part in library, library.split("/")[0], "torch":
        (tmp_path / part / "__init__.py").write_text("__version__ = '0.1'")
    source = f"import {library.replace('/', '.')}; print('imported')"
    expected = 0, "imported\n", ""
    assert python("-Werror", "-m", "cann_ops", "-c", source, cwd=tmp_path) == expected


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
            if hasattr(os, "fork"):
                if not os.fork():
                    os._exit(cann_ops.get_num_threads())
                assert os.waitstatus_to_exitcode(os.wait()[1]) == 1
        assert ndimage.zoom.__code__ is not inside and sys.meta_path == finders
        assert ndimage.__loader__ is ndimage.__spec__.loader
        assert type(ndimage.__loader__) is type(np.__loader__)
    """
    status, _, errors = python("-c", textwrap.dedent(source), cwd=tmp_path)
    assert status == 0, errors
