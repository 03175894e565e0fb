import pytest

from tests.support import run_python

pytestmark = pytest.mark.torch

COMPARE = """
x, grid = torch.rand(1, 2, 32, 32, 32), torch.rand(1, 32, 32, 32, 3)
def agrees():
    return abs(cann_ops.grid_sample(x, grid) - expected).max() < 1e-5
"""
THEIRS = "expected = torch.nn.functional.grid_sample(x, grid, align_corners=False).numpy()\n"


@pytest.mark.parametrize("imports", ["torch, cann_ops", "cann_ops, torch"])
def test_either_import_order(imports):
    program = f"import {imports}\n{COMPARE}{THEIRS}print(agrees(), (x + x).sum() > 0, agrees())"
    assert run_python("-c", program).split() == ["True", "tensor(True)", "True"]


def test_first_import_in_a_child_forked_after_pytorch_ran_its_threads():
    program = f"""import os, signal, torch\n{COMPARE}{THEIRS}
torch.set_num_threads(2)
torch.ones(2**22).exp()
if not os.fork():
    signal.alarm(60)
    import cann_ops
    os._exit(int(not agrees()))
print(os.wait()[1])
"""
    assert run_python("-c", program).strip() == "0"
