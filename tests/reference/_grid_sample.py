"""Sampling on a normalised grid, in 2-D and 3-D.

`precision` is the type in which a grid is scaled to pixels. With float32 the positions are those
of PyTorch, which decides the near-ties of "nearest"; everything after that is still float64.
"""

from collections import namedtuple

import numpy as np

from tests.reference._interpolation import (
    Tap,
    cubic_taps,
    interpolate,
    interpolate_backward,
    linear_taps,
    nearby,
    pad,
)

Gradients = namedtuple("Gradients", "x grid")


@np.errstate(over="ignore", invalid="ignore")
def _axis(coordinate, size, mode, padding_mode, align_corners):
    """Return the taps along one axis, and d(position) / d(coordinate)."""
    if align_corners:
        position, scale = (coordinate + 1) / 2 * (size - 1), (size - 1) / 2
    else:
        position, scale = ((coordinate + 1) * size - 1) / 2, size / 2
    position = position.astype(np.float64)

    if mode == "bicubic":
        # Padding applies to each tap, not to the point.
        finite = np.isfinite(position)
        if padding_mode != "zeros":
            lost = np.isnan(position) if padding_mode == "border" else ~finite
            position = np.where(lost, 0, position)
        if padding_mode != "reflection":
            position = nearby(position, size)
        taps = [
            tap._replace(index=pad(tap.index, size, padding_mode, align_corners)[0])
            for tap in cubic_taps(position)
        ]
        return taps, scale * finite

    position, slope = pad(position, size, padding_mode, align_corners)
    if mode == "nearest":
        return [Tap(np.rint(nearby(position, size)), 1, 0)], 0 * slope
    return linear_taps(position, size), scale * slope


def _stencil(grid, shape, *options):
    """A grid's last axis is (x, y, z), the reverse of the array's axes."""
    axes = [_axis(grid[..., -1 - axis], size, *options) for axis, size in enumerate(shape)]
    return [taps for taps, _ in axes], np.array([slope for _, slope in axes])


def grid_sample(
    x, grid, mode="bilinear", padding_mode="zeros", align_corners=False, *, precision=np.float64
):
    x, grid = np.asarray(x, np.float64), np.asarray(grid, precision)
    result = np.empty(x.shape[:2] + grid.shape[1:-1])
    for n in range(len(x)):
        stencil, _ = _stencil(grid[n], x.shape[2:], mode, padding_mode, align_corners)
        result[n] = interpolate(x[n], stencil)
    return result


def grid_sample_backward(
    grad_output,
    x,
    grid,
    mode="bilinear",
    padding_mode="zeros",
    align_corners=False,
    *,
    precision=np.float64,
):
    x, grid = np.asarray(x, np.float64), np.asarray(grid, precision)
    grad_output = np.asarray(grad_output, np.float64)
    grad_x, grad_grid = np.empty(x.shape), np.empty(grid.shape)
    for n in range(len(x)):
        stencil, slopes = _stencil(grid[n], x.shape[2:], mode, padding_mode, align_corners)
        grad_x[n], grad_position = interpolate_backward(grad_output[n], x[n], stencil)
        with np.errstate(invalid="ignore"):
            chained = np.where(mode == "nearest", 0, grad_position) * slopes
        grad_grid[n] = np.moveaxis(chained[::-1], 0, -1)
    return Gradients(grad_x, grad_grid)
