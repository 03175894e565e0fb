"""Synthetic inputs: values, memory layouts, grids and fields."""

import ml_dtypes
import numpy as np

KNOTS = 6
FIELD_DEVIATION = 0.1  # in grid units, where an axis spans 2
FLOAT_TYPES = ("float32", "float64", "float16", "bfloat16")


def as_dtype(name):
    return np.dtype(ml_dtypes.bfloat16 if name == "bfloat16" else name)


def values(rng, shape, dtype="float32"):
    """Uniform noise: floats in [-1, 1), integers in [0, 256)."""
    dtype = as_dtype(dtype)
    if dtype.kind in "iu":
        return rng.integers(256, size=shape, dtype=np.uint8).astype(dtype, copy=False)
    # In place, so that making an input does not set the peak memory that asv records.
    array = rng.random(shape, dtype=np.float32)
    array *= 2
    array -= 1
    return array.astype(dtype, copy=False)


def arrange(array, layout, channel_axis=1):
    """Return the same shape and values, laid out in memory as `layout` says."""
    match layout:
        case "contiguous":
            return np.ascontiguousarray(array)
        case "channels-last" | "channels-last memory":
            return np.moveaxis(np.moveaxis(array, channel_axis, -1).copy(), -1, channel_axis)
        case "fortran":
            return np.asfortranarray(array)
        case "permuted":
            return array.swapaxes(-1, -2).copy().swapaxes(-1, -2)
        case "strided":
            return np.repeat(array, 2, axis=-1)[..., ::2]
    raise ValueError(f"unknown layout {layout!r}")


def smooth_noise(rng, count, shape):
    """Return `count` float32 fields of `shape`: normal noise at the knots, linear between them."""
    field = rng.standard_normal((count, *[KNOTS] * len(shape)), dtype=np.float32)
    for size in shape:
        distance = np.linspace(0, KNOTS - 1, size) - np.arange(KNOTS)[:, None]
        hats = np.maximum(1 - np.abs(distance), 0).astype(np.float32)
        field = np.einsum(
            "ik...,kj->i...j", field, hats, order="C"
        )  # BLAS would leave threads spinning.
    return field


def pixel_centres(shape):
    """Return, for each axis, the grid coordinates of its pixels, ready to broadcast."""
    axes = [((2 * np.arange(size) + 1) / size - 1).astype(np.float32) for size in shape]
    return np.meshgrid(*axes, indexing="ij", sparse=True)


def smooth_grid(rng, batch, shape):
    """Return the identity grid plus smooth noise."""
    grid = np.empty((batch, *shape, len(shape)), np.float32)
    for component, centres in enumerate(reversed(pixel_centres(shape))):
        grid[..., component] = smooth_noise(rng, batch, shape) * FIELD_DEVIATION + centres
    return grid


def smooth_displacement(rng, shape):
    """Return the noise of a smooth grid as a displacement in pixels."""
    field = smooth_noise(rng, len(shape), shape)
    for component, size in zip(field, shape, strict=True):
        component *= FIELD_DEVIATION * size / 2
    return field


def label_map(rng, shape, count):
    """Return `count` labels of equal volume, in smooth regions."""
    field = smooth_noise(rng, 1, shape)[0]
    edges = np.quantile(field, np.arange(1, count) / count)
    return np.digitize(field, edges).astype(np.uint8)
