"""Sliding windows and concatenation."""

import numpy as np


def pair(value):
    return np.broadcast_to(value, 2).astype(np.int64)


def window_counts(size, kernel_size, stride=1, padding=0, dilation=1):
    """Return (Ho, Wo) for an image of `size`."""
    extent = pair(dilation) * (pair(kernel_size) - 1) + 1
    return tuple(((pair(size) + 2 * pair(padding) - extent) // pair(stride) + 1).tolist())


def window_positions(size, kernel_size, stride, padding, dilation):
    """Return the (row, column) that each tap of each window reads, as [2, kh*kw, Ho, Wo]."""
    counts = window_counts(size, kernel_size, stride, padding, dilation)
    taps = np.indices(pair(kernel_size)).reshape(2, -1).T * pair(dilation)
    starts = np.moveaxis(np.indices(counts), 0, -1) * pair(stride) - pair(padding)
    return np.moveaxis(taps[:, None, None] + starts, -1, 0)


def _sources(size, *geometry):
    """Return the flat pixel behind each [tap, window]; H*W, one past the end, is the padding."""
    row, column = window_positions(size, *geometry)
    height, width = size
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return np.where(inside, row * width + column, height * width).reshape(len(row), -1)


def im2col(x, kernel_size, *, stride=1, padding=0, dilation=1):
    x = np.asarray(x)
    *batch, channels, height, width = x.shape
    sources = _sources((height, width), kernel_size, stride, padding, dilation)
    pixels = np.zeros((*batch, channels, height * width + 1), x.dtype)
    pixels[..., :-1] = x.reshape(*batch, channels, height * width)
    taps, windows = sources.shape
    return pixels[..., sources].reshape(*batch, channels * taps, windows)


@np.errstate(invalid="ignore")
def col2im(columns, output_size, kernel_size, *, stride=1, padding=0, dilation=1):
    columns = np.asarray(columns, np.float64)
    height, width = pair(output_size)
    sources = _sources((height, width), kernel_size, stride, padding, dilation)
    planes = (*columns.shape[:-2], columns.shape[-2] // len(sources))
    pixels = np.zeros((*planes, height * width + 1))
    np.add.at(pixels, (..., sources), columns.reshape(*planes, *sources.shape))
    return pixels[..., :-1].reshape(*planes, height, width)


def pack(arrays, axis=0, *, new_axis=False):
    return (np.stack if new_axis else np.concatenate)(arrays, axis)
