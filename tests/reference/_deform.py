"""Deformable convolution: sample every tap, weigh it by the mask, multiply by the weights.

Subscripts: n batch, g group, o output channel, c input channel, t tap, p output pixel.
"""

from collections import namedtuple

import numpy as np

from tests.reference._interpolation import interpolate, interpolate_backward, linear_taps
from tests.reference._movement import window_positions

Gradients = namedtuple("Gradients", "x offset weight bias mask")


def _float64(*arrays):
    return [None if array is None else np.asarray(array, np.float64) for array in arrays]


def _offset_groups(x, offset, mask, kernel_size, *geometry):
    """Yield (n, offset group), its channels, its stencil and its mask [taps, Ho, Wo]."""
    regular = window_positions(x.shape[2:], kernel_size, *geometry)
    taps = regular.shape[1]
    count = offset.shape[1] // (2 * taps)
    width = x.shape[1] // count
    offset = offset.reshape(len(x), count, taps, 2, *regular.shape[2:])
    for n, group in np.ndindex(len(x), count):
        stencil = [
            linear_taps(regular[axis] + offset[n, group, :, axis], x.shape[2 + axis])
            for axis in (0, 1)
        ]
        scale = 1 if mask is None else mask[n, group * taps : (group + 1) * taps]
        yield (n, group), (n, slice(group * width, (group + 1) * width)), stencil, scale


def _samples(x, offset, mask, kernel_size, *geometry):
    """Return the masked samples, [N, Cin, taps, Ho, Wo]."""
    samples = np.empty((*x.shape[:2], np.prod(kernel_size), *offset.shape[2:]))
    for _, channels, stencil, scale in _offset_groups(x, offset, mask, kernel_size, *geometry):
        samples[channels] = scale * interpolate(x[channels], stencil)
    return samples


def _by_group(samples, weight):
    """Return the samples as [n, g, c*t, p] and the weight as [g, o, c*t]."""
    groups, depth = samples.shape[1] // weight.shape[1], weight[0].size
    pixels = np.prod(samples.shape[3:])
    return samples.reshape(len(samples), groups, depth, pixels), weight.reshape(groups, -1, depth)


@np.errstate(invalid="ignore")
def deform_columns(x, offset, kernel_size, stride=1, padding=0, dilation=1, mask=None):
    """Return what `columns_out` receives, [N, Ho*Wo, kh*kw, Cin]; `kernel_size` is a pair."""
    samples = _samples(*_float64(x, offset, mask), kernel_size, stride, padding, dilation)
    return samples.reshape(*samples.shape[:3], np.prod(samples.shape[3:])).transpose(0, 3, 2, 1)


@np.errstate(invalid="ignore")
def deform_conv2d(x, offset, weight, bias=None, stride=1, padding=0, dilation=1, mask=None):
    x, offset, weight, bias, mask = _float64(x, offset, weight, bias, mask)
    samples = _samples(x, offset, mask, weight.shape[2:], stride, padding, dilation)
    result = np.einsum("ngcp,goc->ngop", *_by_group(samples, weight))
    result = result.reshape(len(x), len(weight), *offset.shape[2:])
    return result if bias is None else result + bias[:, None, None]


@np.errstate(invalid="ignore")
def deform_conv2d_backward(
    grad_output, x, offset, weight, bias=None, stride=1, padding=0, dilation=1, mask=None
):
    grad_output, x, offset, weight, mask = _float64(grad_output, x, offset, weight, mask)
    geometry = weight.shape[2:], stride, padding, dilation
    samples = _samples(x, offset, mask, *geometry)
    columns, matrices = _by_group(samples, weight)
    grad = grad_output.reshape(len(x), *matrices.shape[:2], columns.shape[-1])
    grad_weight = np.einsum("ngop,ngcp->goc", grad, columns).reshape(weight.shape)
    grad_samples = np.einsum("ngop,goc->ngcp", grad, matrices).reshape(samples.shape)

    taps = samples.shape[2]
    per_group = (len(x), offset.shape[1] // (2 * taps), taps, *offset.shape[2:])
    grad_x, grad_mask = np.empty(x.shape), np.empty(per_group)
    grad_position = np.empty((2, *per_group))
    for group, channels, stencil, scale in _offset_groups(x, offset, mask, *geometry):
        grad_x[channels], grad_position[:, *group] = interpolate_backward(
            scale * grad_samples[channels], x[channels], stencil
        )
        grad_mask[group] = (grad_samples[channels] * interpolate(x[channels], stencil)).sum(axis=0)

    return Gradients(
        grad_x,
        np.moveaxis(grad_position, 0, 3).reshape(offset.shape),
        grad_weight,
        None if bias is None else grad_output.sum(axis=(0, 2, 3)),
        None if mask is None else grad_mask.reshape(mask.shape),
    )
