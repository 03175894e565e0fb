"""PyTorch and torchvision."""

from functools import partial

import numpy as np
import torch
import torchvision
from torch.nn import functional

import cann_ops
from benchmarks import cases
from benchmarks.cases.models import Model
from benchmarks.helpers import inputs
from benchmarks.helpers.timing import Contender

use_threads = torch.set_num_threads
use_threads(cann_ops.get_num_threads())

HALF_TYPES = (torch.float16, torch.bfloat16)
MODES = {"bilinear": 0, "nearest": 1, "bicubic": 2}
PADDINGS = {"zeros": 0, "border": 1, "reflection": 2}


def tensor(array):
    if array.dtype.name == "bfloat16":
        return torch.from_numpy(array.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(array)


def arrays(result):
    tensors = [item.detach() for item in cases.as_arrays(result)]
    return [(item.float() if item.dtype == torch.bfloat16 else item).numpy() for item in tensors]


def contender(name, call, reuses=False):
    return Contender(name, call, reuses, arrays)


def bind(name, function, *operands):
    """Bind `function` to arrays. Half types go through float32, as PyTorch's own are inaccurate."""
    tensors = [tensor(operand) for operand in operands]
    dtype = tensors[0].dtype
    if dtype not in HALF_TYPES:
        return contender(name, partial(function, *tensors))

    def call():
        results = cases.as_arrays(function(*(item.float() for item in tensors)))
        return [result.to(dtype) for result in results]

    return contender(f"{name} (via float32)", call)


def copies(pairs):
    """Return a contender that converts each source into its target, on all threads."""
    tensors = [(tensor(target), tensor(source)) for target, source in pairs]
    return Contender("conversions", lambda: [target.copy_(source) for target, source in tensors])


def contenders(case):
    match case:
        case cases.GridSample():
            # The result stays channels first, even where ours must be channels last.
            sample = partial(functional.grid_sample, **case.options)
            yield bind("PyTorch", sample, case.x, case.grid)
        case cases.GridSampleBackward():
            yield sample_backward(case)
        case cases.DeformConv():
            yield bind("torchvision", deform(case), *deform_operands(case))
        case cases.DeformStep():
            step = with_gradients(deform(case.forward))
            yield bind("torchvision", step, case.grad_output, *deform_operands(case.forward))
        case cases.Im2col():
            yield from unfold(case)
        case cases.Col2im():
            window = {"kernel_size": case.forward.kernel, **case.forward.options}
            fold = partial(functional.fold, output_size=case.shape[2:], **window)
            yield bind("PyTorch", fold, case.x)
        case cases.Pack():
            join = partial(torch.cat, [tensor(array) for array in case.arrays], 1)
            yield contender("PyTorch", join)
            yield contender("PyTorch (out=)", partial(join, out=join()), reuses=True)
        case cases.ToFormat():
            yield contender("PyTorch", tensor(case.split).permute(case.order).contiguous)
        case Model():
            yield Contender("PyTorch", case.step)


def sample_backward(case):
    """Call the gradient kernel directly, without the forward pass or autograd."""
    forward = case.forward
    kernel = getattr(torch.ops.aten, f"grid_sampler_{forward.grid.shape[-1]}d_backward")
    options = (MODES[forward.mode], PADDINGS[forward.padding_mode], forward.align_corners)

    def backward(*tensors):
        return kernel(*tensors, *options, [True, True])

    return bind("PyTorch", backward, case.grad_output, forward.x, forward.grid)


def deform_operands(case):
    return case.x, case.offset, case.weight, case.bias, case.mask


def deform(case):
    def call(x, offset, weight, bias, mask):
        return torchvision.ops.deform_conv2d(x, offset, weight, bias, 1, case.padding, 1, mask)

    return call


def with_gradients(function):
    def step(grad_output, *tensors):
        leaves = [item.detach().requires_grad_() for item in tensors]
        y = function(*leaves)
        return (y, *torch.autograd.grad(y, leaves, grad_output))

    return step


def plain_convolution(case):
    """Return a deformable case's yardstick: the same convolution, channels last and undeformed."""

    def channels_last(array):
        return inputs.arrange(array, "channels-last")

    training = isinstance(case, cases.DeformStep)
    layer = case.forward if training else case
    convolve = partial(functional.conv2d, padding=layer.padding, groups=layer.groups)
    operands = (channels_last(layer.x), channels_last(layer.weight), layer.bias)
    if training:
        return bind("conv2d", with_gradients(convolve), channels_last(case.grad_output), *operands)
    return bind("conv2d", convolve, *operands)


def plain_fill(result):
    """Return the yardstick of a job that only writes: a new tensor like `result`, filled."""
    return contender("fill", partial(torch.ones_like, tensor(result)))


def unfold(case):
    x = tensor(case.x)
    if x.is_floating_point():
        yield contender("PyTorch", partial(functional.unfold, x, case.kernel, **case.options))

    # Copying a view of the windows is often faster than PyTorch's own operator.
    def windows():
        padded = functional.pad(x, [case.padding] * 4) if case.padding else x
        view = padded.unfold(2, case.span, case.stride).unfold(3, case.span, case.stride)
        return view[..., :: case.dilation, :: case.dilation].permute(0, 1, 4, 5, 2, 3)

    def columns(windows):
        return windows.flatten(4).flatten(1, 3)

    def fresh():
        return columns(windows().clone(memory_format=torch.contiguous_format))

    out = torch.empty(windows().shape, dtype=x.dtype)
    yield contender("PyTorch (view)", fresh)
    yield contender("PyTorch (view, out=)", lambda: columns(out.copy_(windows())), reuses=True)
