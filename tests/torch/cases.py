"""Small calls of every operator, and ways to differentiate them."""

from dataclasses import dataclass, field

import pytest
import torch
import torch.nn.functional as F
import torchvision
from torch.autograd import forward_ad

import cann_ops.torch
from cann_ops.torch import affine_grid, deform_attention, warp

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
class DropIn:
    """A call that can be made through us or through PyTorch."""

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

    def inputs(self):
        return self.tensors(torch.float32, False)

    def ours(self, *tensors):
        return getattr(cann_ops.torch, self.name)(**self._arguments(tensors))

    def theirs(self, *tensors):
        return THEIRS[self.name](**self._arguments(tensors))

    reference = theirs

    def _arguments(self, tensors):
        return {**dict(zip(self.shapes, tensors, strict=True)), **self.settings}


def _sampler(input, grid, mode, padding_mode, align_corners):
    settings = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    return DropIn("grid_sample", {"input": input, "grid": grid}, settings)


_WINDOW = {"kernel_size": (2, 3), "dilation": (2, 1), "padding": (1, 0), "stride": (1, 2)}
DROP_INS = {
    "image": _sampler((2, 3, 4, 5), (2, 3, 2, 2), "bilinear", "zeros", False),
    "bicubic": _sampler((1, 2, 4, 5), (1, 3, 2, 2), "bicubic", "reflection", True),
    "volume": _sampler((2, 2, 3, 4, 5), (2, 2, 1, 3, 3), "bilinear", "border", True),
    "nearest": _sampler((1, 2, 3, 4, 5), (1, 2, 2, 3, 3), "nearest", "reflection", False),
    "unfold": DropIn("unfold", {"input": (2, 2, 4, 5)}, _WINDOW),
    "unfold-unbatched": DropIn("unfold", {"input": (2, 4, 5)}, {"kernel_size": 2}),
    "fold": DropIn("fold", {"input": (2, 12, 8)}, {"output_size": (4, 5), **_WINDOW}),
    "fold-unbatched": DropIn("fold", {"input": (8, 9)}, {"output_size": 4, "kernel_size": 2}),
    "deform": DropIn(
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
    "deform-plain": DropIn(
        "deform_conv2d", {"input": (1, 2, 4, 4), "offset": (1, 8, 3, 3), "weight": (3, 2, 2, 2)}
    ),
}


@dataclass
class Direct:
    """A call of affine_grid, deform_attention or warp, whose own files check its values."""

    name: str
    shapes: list
    ours: object

    def tensors(self, dtype=torch.float64, requires_grad=True, batch=2):
        """None in a shape stands for the batch size."""
        generator = torch.Generator().manual_seed(0)
        return tuple(
            (torch.rand([n or batch for n in shape], generator=generator) * 1.4 - 0.2)
            .to(dtype)
            .requires_grad_(requires_grad)
            for shape in self.shapes
        )

    def reference(self, *tensors):
        return self.ours(*tensors)

    def inputs(self, batch=2):
        return self.tensors(torch.float32, False, batch)


SIZES = [(3, 4), (2, 1)]
SIZES_TENSOR = torch.tensor(SIZES)
DIRECT = {
    "attention": Direct(
        "deform_attention",
        [(None, 14, 2, 3), (None, 3, 2, 2, 2, 2), (None, 3, 2, 2, 2)],
        lambda value, *rest: deform_attention(value, SIZES, *rest),
    ),
    "attention-counts": Direct(
        "deform_attention",
        [(None, 14, 1, 2), (None, 3, 1, 4, 2), (None, 3, 1, 4)],
        lambda value, *rest: deform_attention(value, SIZES_TENSOR, *rest, points=[3, 1]),
    ),
    "grid-image": Direct(
        "affine_grid", [(None, 2, 3)], lambda t: affine_grid(t, (t.shape[0], 1, 3, 4), False)
    ),
    "grid-volume": Direct(
        "affine_grid", [(None, 3, 4)], lambda t: affine_grid(t, (t.shape[0], 1, 2, 1, 4), True)
    ),
    "warp-stack": Direct(
        "warp",
        [(None, 3, 4, 5), (None, 2, 3)],
        lambda x, matrix: warp(x, matrix=matrix, output_shape=(3, 6), fill=[1, 2, -3.5]),
    ),
    "warp-both": Direct(
        "warp",
        [(3, 4, 5), (3, 4), (3, 2, 4, 3)],
        lambda x, matrix, field: warp(
            x, matrix=matrix, displacement=field, padding_mode="reflection"
        ),
    ),
    "warp-field": Direct(
        "warp",
        [(2, 4, 5), (2, 4, 5)],
        lambda x, field: warp(x, displacement=field, padding_mode="border"),
    ),
    "warp-constant": Direct(
        "warp", [(None, 4, 5)], lambda x: warp(x, matrix=[[0.9, 0.2, 0.3], [0, 1, -0.7]], fill=2.0)
    ),
}
CASES = DROP_INS | DIRECT


def cases(*names):
    """Parametrize `case` over the named cases."""
    return pytest.mark.parametrize("case", [CASES[name] for name in names], ids=names)


ATEN_NAMES = "image", "volume", "unfold", "fold"
DIRECT_NAMES = "attention", "grid-image", "warp-stack"
aten_operators = cases(*ATEN_NAMES)
each_drop_in = cases(*ATEN_NAMES, "deform")
each_direct = cases(*DIRECT_NAMES)
each_operator = cases(*ATEN_NAMES, "deform", *DIRECT_NAMES)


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


def by_dual_tensors(function, tensors):
    with forward_ad.dual_level():
        dual = forward_ad.make_dual(tensors[0], tensors[0].cos())
        return forward_ad.unpack_dual(function(dual, *tensors[1:])).tangent


def by_jvp(function, tensors):
    return torch.func.jvp(lambda x: function(x, *tensors[1:]), tensors[:1], (tensors[0].cos(),))[1]


def by_jacfwd(function, tensors):
    return torch.func.jacfwd(function)(*tensors)


def assert_same_outcome(derive, case):
    """Releases of PyTorch differ in which derivatives they have: where it raises, so must we."""
    try:
        expected = derive(case.theirs)
    except RuntimeError as error:
        with pytest.raises(type(error), match=r"not implemented|forward AD"):
            derive(case.ours)
    else:
        torch.testing.assert_close(derive(case.ours), expected)
