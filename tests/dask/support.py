"""Inputs that count what is read, and comparison with the functions on arrays in memory."""

import math

import dask.array as da
import numpy as np

MODES = ["bilinear", "nearest", "spline", "bicubic", "vote", "label"]
PADDINGS = ["zeros", "border", "reflection", "mirror", "wrap", "hard", "extent"]
PICKING = ("nearest", "vote", "label")


class Counted:
    """An array that can only be sliced, and notes each box that is not empty."""

    def __init__(self, array):
        self.array, self.boxes = array, []
        self.shape, self.dtype, self.ndim = array.shape, array.dtype, len(array.shape)

    def __getitem__(self, box):
        part = self.array[box]
        if part.size:
            self.boxes.append([s.indices(n)[:2] for s, n in zip(box, self.shape, strict=True)])
        return part

    @property
    def sizes(self):
        return [math.prod(stop - start for start, stop in box) for box in self.boxes]


def stored(array, chunks):
    """A Dask array whose tasks may read its store themselves."""
    return da.from_array(
        array if isinstance(array, Counted) else Counted(array), chunks, name=False
    )


def computed(array, chunks):
    """A Dask array whose blocks have to be computed."""
    return stored(array, chunks).map_blocks(np.copy, meta=np.empty((0,) * array.ndim, array.dtype))


SOURCES = [stored, computed]


def rotation(shape, degrees=20, scale=1.0, output_shape=None):
    """A matrix that rotates about the centre, in every plane, and shrinks by `scale`."""
    dims, angle = len(shape), np.radians(degrees)
    linear = np.eye(dims) * scale
    for axis in range(dims - 1):
        step = np.eye(dims)
        cos, sin = np.cos(angle), np.sin(angle)
        step[axis : axis + 2, axis : axis + 2] = [[cos, -sin], [sin, cos]]
        linear = linear @ step
    centre, output_centre = (np.array([shape, output_shape or shape]) - 1) / 2
    return np.column_stack([linear, centre - linear @ output_centre])


def shift(*pixels):
    return np.column_stack([np.eye(len(pixels)), pixels])


def assert_same(result, expected, mode, x):
    """Exactly if the mode picks. Else to one level, or to the rounding of the type computed in."""
    if isinstance(result, da.Array):
        assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
        result = result.compute(scheduler="synchronous")
    assert (result.shape, result.dtype) == (expected.shape, expected.dtype)
    if mode in PICKING:
        np.testing.assert_array_equal(result, expected)
        return
    doubles = {x.dtype.name, expected.dtype.name} <= {"float64", "complex128"}
    tolerance = (1e-11 if doubles else 4e-6) * max(np.abs(x.astype(complex)).max(initial=0), 1)
    if expected.dtype.kind in "iu":
        tolerance = 1
    np.testing.assert_allclose(result.astype(complex), expected.astype(complex), 0, tolerance)
