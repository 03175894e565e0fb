"""A child of a process that has run PyTorch's threads."""

import pytest

from tests.support import run_python

pytestmark = pytest.mark.torch

PROGRAM = """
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
    assert run_python("-c", PROGRAM).strip() == "True"
