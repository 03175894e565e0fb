"""Our threads beside PyTorch's, whichever is imported first, and in forked children."""

import pytest

from tests.support import run_python

pytestmark = pytest.mark.torch

COMPARE = """
x, grid = torch.rand(1, 2, 32, 32, 32), torch.rand(1, 32, 32, 32, 3)
expected = torch.nn.functional.grid_sample(x, grid, align_corners=False).numpy()
def agrees():
    return abs(cann_ops.grid_sample(x, grid) - expected).max() < 1e-5
"""
ALTERNATE = "print(agrees(), bool((x + x).sum() > 0), agrees())"


def test_cann_ops_before_pytorch():
    assert run_python("-c", f"import cann_ops, torch{COMPARE}{ALTERNATE}") == "True True True\n"


def test_pytorch_first_in_a_child_forked_after_it_ran_its_threads_and_in_the_parent():
    program = f"""import os, signal, torch{COMPARE}
torch.set_num_threads(2)
torch.ones(2**22).exp()
if not os.fork():
    signal.alarm(60)
    import cann_ops
    os._exit(int(not agrees()))
print(os.wait()[1])
import cann_ops
{ALTERNATE}
"""
    assert run_python("-c", program) == "0\nTrue True True\n"


ORPHAN = """
import os, signal, time, torch
torch.set_num_threads(2)
torch.rand(2**20).exp()
parent = os.getpid()
if os.fork():
    os._exit(0)
signal.alarm(100)
while os.getppid() == parent:
    time.sleep(0.01)
import numpy as np
import cann_ops
cann_ops.set_num_threads(2)
print((cann_ops.warp(np.ones((999, 999), "f"), matrix=np.eye(2, 3) / 3) == 1).all())
"""


def test_a_first_import_after_the_parent_has_gone():
    assert run_python("-c", ORPHAN).strip() == "True"
