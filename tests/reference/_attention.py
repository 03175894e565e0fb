"""Multi-scale deformable attention, and the grid of an affine map."""

import itertools
from collections import namedtuple

import numpy as np

Gradients = namedtuple("Gradients", "value locations weights")


def _corners(shape, spatial_shapes, locations, points, starts):
    """For each corner of all points: its index into value, whether it is inside, its bilinear
    weight, and that weight's derivatives by the location. The points' axes are [B, Q, heads, K]."""
    sizes = np.array(spatial_shapes, np.int64).reshape(-1, 2)
    if starts is None:
        starts = np.cumsum(sizes.prod(1)) - sizes.prod(1)
    counts = [locations.shape[4]] * len(sizes) if points is None else points
    level = np.repeat(np.arange(len(sizes)), np.array(counts, int))
    extent = sizes[level, ::-1]  # (width, height), as a location is (x, y)
    position = locations.astype(np.float64).reshape(*locations.shape[:3], len(level), 2)
    position = position * extent - 0.5
    position = np.where(np.abs(position) < 2.0**60, position, -5)
    low = np.floor(position)
    batch, head = np.arange(shape[0])[:, None, None, None], np.arange(shape[2])[:, None]
    for corner in itertools.product((0, 1), repeat=2):
        pixel = (low + corner).astype(np.int64)
        inside = ((pixel >= 0) & (pixel < extent)).all(-1)
        row = np.array(starts, np.int64)[level] + pixel[..., 1] * extent[:, 0] + pixel[..., 0]
        taps = np.where(corner, position - low, 1 - (position - low))
        slopes = np.where(corner, 1, -1) * extent * taps[..., ::-1]
        yield (batch, np.where(inside, row, shape[1]), head), inside, taps.prod(-1), slopes


def _with_zero_pixel(value):
    return np.pad(value.astype(np.float64), [(0, 0), (0, 1), (0, 0), (0, 0)])


@np.errstate(all="ignore")
def deform_attention(value, spatial_shapes, locations, weights, points=None, starts=None):
    pixels = _with_zero_pixel(value)
    batch, queries, heads = weights.shape[:3]
    out = np.zeros((batch, queries, heads, value.shape[3]))
    for index, inside, tap, _ in _corners(value.shape, spatial_shapes, locations, points, starts):
        share = np.where(inside, weights.astype(np.float64).reshape(tap.shape) * tap, 0)
        out += (share[..., None] * pixels[index]).sum(3)
    return out.reshape(batch, queries, heads * value.shape[3])


@np.errstate(all="ignore")
def deform_attention_backward(
    grad_output, value, spatial_shapes, locations, weights, points=None, starts=None
):
    pixels = _with_zero_pixel(value)
    incoming = grad_output.astype(np.float64).reshape(*weights.shape[:3], 1, value.shape[3])
    by_pixel, by_location, by_weight = np.zeros_like(pixels), 0, 0
    corners = _corners(value.shape, spatial_shapes, locations, points, starts)
    for index, inside, tap, slopes in corners:
        weight = np.where(inside, weights.astype(np.float64).reshape(tap.shape), 0)
        np.add.at(by_pixel, index, (weight * tap)[..., None] * incoming)
        dot = np.where(inside, (pixels[index] * incoming).sum(-1), 0)
        by_location = by_location + (weight * dot)[..., None] * slopes
        by_weight = by_weight + dot * tap
    return Gradients(
        by_pixel[:, :-1], by_location.reshape(locations.shape), by_weight.reshape(weights.shape)
    )


def _homogeneous_centres(size, align_corners):
    """[*spatial, dims + 1]: each pixel's (x, y[, z], 1)."""
    axes = [
        np.linspace(-1, 1, n) * (1 if align_corners else (n - 1) / n) if n > 1 else np.zeros(1)
        for n in size[2:]
    ]
    return np.stack([*np.meshgrid(*axes, indexing="ij")[::-1], np.ones(size[2:])], -1)


def affine_grid(theta, size, align_corners):
    centres = _homogeneous_centres(size, align_corners)
    return np.einsum("nij,...j->n...i", theta.astype(np.float64), centres)


def affine_grid_backward(grad_output, size, align_corners):
    dims = len(size) - 2
    centres = _homogeneous_centres(size, align_corners).reshape(-1, dims + 1).T
    points = grad_output.astype(np.float64).reshape(size[0], -1, dims).swapaxes(1, 2)
    # Along a dense last axis NumPy adds in pairs, which rounds far less than a matrix product.
    return np.multiply(points[:, :, None], centres, order="C").sum(-1)
