"""DataLoader workers, and whatever depends on the order of imports."""

import subprocess
import sys
import textwrap
from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset

from cann_ops.ops import _grid_sample
from cann_ops.torch import accelerate, grid_sample

pytestmark = pytest.mark.torch


class Warped(Dataset):
    """Volumes large enough for the parent to have used its threads on them before it forks."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(index)
        volume = torch.rand(1, 2, 40, 40, 40, generator=generator)
        grid = torch.rand(1, 40, 40, 40, 3, generator=generator) * 2 - 1
        F.grid_sample(volume, grid, align_corners=False)  # The first has a trial.
        with mock.patch.object(_grid_sample, "run", wraps=_grid_sample.run) as spy:
            results = [f(volume, grid, align_corners=False) for f in (grid_sample, F.grid_sample)]
        assert spy.call_count == 2
        return results


def open_a_block(worker_id):
    accelerate().__enter__()


@pytest.mark.parametrize(
    ("start", "start_worker"), [("fork", None), ("fork", open_a_block), ("spawn", open_a_block)]
)
def test_dataloader_workers(start, start_worker):
    dataset = Warped()
    loader = DataLoader(
        dataset,
        batch_size=None,
        num_workers=1,
        multiprocessing_context=start,
        worker_init_fn=start_worker,
        timeout=120,
    )
    with accelerate():
        expected = [dataset[index] for index in range(len(dataset))]
        torch.testing.assert_close(list(loader), expected, rtol=0, atol=0)


def run(code):
    prelude = "import sys, torch, cann_ops._switch._torch_calls\nfrom unittest import mock\n"
    prelude += "vars(cann_ops._switch._torch_calls).update(SMALL_WINDOWS=0, SMALL_ROWS=0, "
    prelude += "SMALL_LAYERS=0)\n"
    command = [sys.executable, "-c", prelude + textwrap.dedent(code)]
    finished = subprocess.run(command, capture_output=True, text=True, timeout=300)
    assert (finished.returncode, finished.stderr) == (0, "")


def test_torchvision_first_imported_inside_the_block():
    run("""
        assert "torchvision" not in sys.modules
        with mock.patch("cann_ops.deform_conv2d", wraps=cann_ops.deform_conv2d) as spy:
            with cann_ops.torch.accelerate():
                from torchvision.ops import DeformConv2d
                DeformConv2d(1, 1, 1)(torch.ones(1, 1, 2, 2), torch.zeros(1, 2, 2, 2))
        spy.assert_called_once()
    """)


def test_without_torchvision():
    run("""
        sys.modules["torchvision"] = None
        image = torch.ones(1, 1, 2, 2)
        with mock.patch("cann_ops.im2col", wraps=cann_ops.im2col) as spy:
            with cann_ops.torch.accelerate():
                torch.nn.Unfold(1)(image)
        spy.assert_called_once()
        cann_ops.torch.DeformConv2d(1, 1, 1)(image, torch.zeros(1, 2, 2, 2)).sum().backward()
    """)


def test_exit_with_a_block_open():
    run("cann_ops.torch.accelerate().__enter__()")


def test_blocks_open_and_close_while_another_thread_calls():
    run("""
        import threading, time
        image, done = torch.rand(1, 1, 3, 3), threading.Event()

        def call():
            while not done.is_set():
                assert torch.equal(torch.nn.functional.unfold(image, 3).flatten(), image.flatten())

        with cann_ops.torch.accelerate():
            caller = threading.Thread(target=call)
            caller.start()
        for _ in range(300):
            with cann_ops.torch.accelerate():
                time.sleep(0)  # Lets the caller in.
        done.set()
        caller.join()
    """)
