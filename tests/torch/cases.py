"""Small calls of every operator, which can be made through us or through PyTorch."""

from dataclasses import dataclass, field

import pytest
import torch
import torch.nn.functional as F
import torchvision

import cann_ops.torch

OLDEST = torch.__version__.startswith("2.9.")
THEIRS = {
    "grid_sample": F.grid_sample,
    "unfold": F.unfold,
    "fold": F.fold,
    "deform_conv2d": torchvision.ops.deform_conv2d,
}
# The array functions behind each operator's forward and backward pass.
KERNELS = {
    "grid_sample": ["grid_sample", "grid_sample_backward"],
    "unfold": ["im2col", "col2im"],
    "fold": ["col2im", "im2col"],
    "deform_conv2d": ["deform_conv2d", "deform_conv2d_backward"],
}


@dataclass
class Case:
    name: str
    shapes: dict
    settings: dict = field(default_factory=dict)

    @property
    def kernels(self):
        return KERNELS[self.name]

    def tensors(self, dtype=torch.float64, requires_grad=True):
        """The same values at each call, a little beyond [-1, 1] so that grids leave the input."""
        generator = torch.Generator().manual_seed(0)
        return tuple(
            (torch.rand(shape, generator=generator) * 2.4 - 1.2)
            .to(dtype)
            .requires_grad_(requires_grad)
            for shape in self.shapes.values()
        )

    def ours(self, *tensors):
        return getattr(cann_ops.torch, self.name)(**self._arguments(tensors))

    def theirs(self, *tensors):
        return THEIRS[self.name](**self._arguments(tensors))

    def _arguments(self, tensors):
        return {**dict(zip(self.shapes, tensors, strict=True)), **self.settings}


def _sampler(input, grid, mode, padding_mode, align_corners):
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return Case("grid_sample", {"input": input, "grid": grid}, settings)


_WINDOW = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 0), "stride": (1, 2)}
CASES = {
    "image": _sampler((2, 3, 4, 5), (2, 3, 2, 2), "bilinear", "zeros", False),
    "bicubic": _sampler((1, 2, 4, 5), (1, 3, 2, 2), "bicubic", "reflection", True),
    "volume": _sampler((2, 2, 3, 4, 5), (2, 2, 1, 3, 3), "bilinear", "border", True),
    "nearest": _sampler((1, 2, 3, 4, 5), (1, 2, 2, 3, 3), "nearest", "reflection", False),
    "unfold": Case("unfold", {"input": (2, 2, 4, 5)}, _WINDOW),
    "unfold-unbatched": Case("unfold", {"input": (2, 4, 5)}, {"kernel_size": 2}),
    "fold": Case("fold", {"input": (2, 12, 8)}, {"output_size": (4, 5), **_WINDOW}),
    "fold-unbatched": Case("fold", {"input": (8, 9)}, {"output_size": 4, "kernel_size": 2}),
    "deform": Case(
        "deform_conv2d",
        {
            "input": (2, 4, 4, 5),
            "offset": (2, 24, 4, 2),
            "weight": (6, 2, 2, 3),
            "bias": (6,),
            "mask": (2, 12, 4, 2),
        },
        {"stride": (1, 2), "padding": (1, 0), "dilation": (2, 1)},
    ),
    "deform-plain": Case(
        "deform_conv2d", {"input": (1, 2, 4, 4), "offset": (1, 8, 3, 3), "weight": (3, 2, 2, 2)}
    ),
}


def cases(*names):
    """Parametrize `case` over the named cases, or over all."""
    names = names or tuple(CASES)
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


each_operator = cases("image", "volume", "unfold", "fold", "deform")
aten_operators = cases("image", "volume", "unfold", "fold")


def step(function, tensors):
    """The result, then each tensor's gradient under an upstream gradient that is not uniform."""
    result = function(*tensors)
    upstream = (torch.arange(result.numel()) % 7 - 3).reshape(result.shape).to(result.dtype)
    return result, *torch.autograd.grad(result, tensors, upstream)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, check_stride=True)


def channels_last(tensor):
    if tensor.dim() < 3:
        return tensor
    moved = tensor.detach().movedim(1, -1).contiguous().movedim(-1, 1)
    return moved.requires_grad_(tensor.requires_grad)
