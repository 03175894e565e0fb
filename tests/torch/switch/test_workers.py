"""The switch in DataLoader's workers."""

from unittest import mock

import pytest
import torch
import torch.nn.functional as F
from torch.utils.data import DataLoader, Dataset

from cann_ops.ops import _grid_sample
from cann_ops.torch import accelerate, grid_sample
from tests.switch.commands import reported

pytestmark = pytest.mark.torch


class Warped(Dataset):
    """Volumes large enough for the parent to have used its threads on them before it forks."""

    def __len__(self):
        return 2

    def __getitem__(self, index):
        generator = torch.Generator().manual_seed(index)
        volume = torch.rand(1, 2, 40, 40, 40, generator=generator)
        grid = torch.rand(1, 40, 40, 40, 3, generator=generator) * 2 - 1
        F.grid_sample(volume, grid, align_corners=False)  # The first call runs a probe.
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


PROGRAM = """
    import sys
    import torch
    import torch.nn.functional as F

    def augment(items):
        x = items[0][None]
        grid = F.affine_grid(torch.eye(2, 3)[None].requires_grad_(), x.shape, False)
        F.grid_sample(x, grid, align_corners=False).sum().backward()
        return F.unfold(x[..., :2, :2], 2)

    if __name__ == "__main__":
        data = [torch.ones(8, 256, 256)]
        augment(data)
        others = "scipy", "torchvision", "torch._dynamo", "transformers"
        print([name for name in others if name in sys.modules])
        for start in "fork", "spawn":
            settings = {"num_workers": 1, "multiprocessing_context": start, "timeout": 300}
            list(torch.utils.data.DataLoader(data, collate_fn=augment, **settings))
"""


def test_the_command_reaches_dataloader_workers_and_imports_nothing_more(tmp_path):
    output, calls = reported(tmp_path, PROGRAM)
    assert output == "[]\n"
    names = [f"torch.{f}{end}" for f in ("affine_grid", "grid_sample") for end in ("", " backward")]
    assert calls == {(name, "served"): 3 for name in names} | {("torch.unfold", "small call"): 3}
