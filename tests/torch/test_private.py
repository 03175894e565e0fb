import pytest

from tests.torch.forks import ForkServer

pytestmark = pytest.mark.torch

# PyTorch's own code uses these names, so each is put back once we have been imported.
PROGRAM = """
import warnings
import torch, torchvision

kept = {api}
del {api}
import cann_ops.torch
{api} = kept

from tests.torch.cases import CASES, assert_same, step

cann_ops.im2col = cann_ops.col2im = cann_ops.ops._grid_sample.run = cann_ops.deform_conv2d = None
for name in "image", "unfold", "fold", "deform":
    case = CASES[name]
    expected = step(case.theirs, case.tensors())
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        assert_same(step(case.ours, case.tensors()), expected)
        with cann_ops.torch.accelerate():
            assert_same(step(case.theirs, case.tensors()), expected)
    assert all("lacks {api}," in str(warning.message) for warning in shown)
    print(*(warning.filename.split("/")[-1] for warning in shown))
"""
APIS = [
    "torch.library.Library._destroy",
    "torch._C._dynamo.eval_frame.set_code_exec_strategy",
    "torch.autograd.forward_ad._current_level",
    "torch._C._are_functorch_transforms_active",
    "torch._C._len_torch_dispatch_stack",
    "torch._C._autograd._top_saved_tensors_default_hooks",
]


def test_without_any_one_pytorchs_kernels_run_with_a_warning():
    # One test, so that parallel workers do not each pay for the imports.
    with ForkServer("import torch, torchvision, pytest") as server:
        for api in APIS:
            assert server.run(PROGRAM.format(api=api)).splitlines() == 4 * ["cases.py <string>"], (
                api
            )
