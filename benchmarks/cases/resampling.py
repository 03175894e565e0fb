"""Images and volumes, resampled in pixel units."""

from functools import partial
from importlib import import_module

import numpy as np

import cann_ops
from benchmarks.cases.base import TIES, TOLERANCE, Case
from benchmarks.helpers import inputs, transforms


class Resampling(Case):
    """`x`, of spatial `shape`, becomes `output_shape`. It has a channel axis only if asked."""

    labels = 0

    def __init__(self, x, shape, output_shape, mode, layout):
        self.x = inputs.arrange(x, layout, channel_axis=0)
        self.shape, self.output_shape, self.mode = shape, output_shape, mode
        self.channels_last = layout == "channels-last"
        if self.labels or mode == "nearest":
            self.outliers = TIES
        else:
            # Peers truncate integers, or blend them in fixed point.
            self.tolerance = TOLERANCE.get(x.dtype.name, 0.02)

    def channels_first(self, result):
        return np.moveaxis(result, -1, 0) if self.channels_last else result

    def as_given(self, array):
        return np.moveaxis(array, 0, -1) if self.channels_last else array

    def computed_bytes(self, array):
        """The size of an array in the type of the computation."""
        return array.size * max(self.x.itemsize, 4)

    def scratch_allowed(self, result):
        return self.computed_bytes(self.x) if self.mode == "spline" else 0


class Warp(Resampling):
    """One of `transforms`, or with `field` a smooth displacement."""

    def __init__(
        self,
        shape,
        channels=None,
        transform=transforms.turn,
        field=False,
        labels=0,
        mode="bilinear",
        padding_mode="zeros",
        dtype="float32",
        layout="contiguous",
    ):
        rng = np.random.default_rng(0)
        if labels:
            x = inputs.label_map(rng, shape, labels)
        else:
            x = inputs.values(rng, (channels, *shape) if channels else shape, dtype)
        # Libraries treat the outermost pixel differently. They agree if it is empty.
        for axis in range(-len(shape), 0):
            np.moveaxis(x, axis, 0)[[0, -1]] = 0
        self.labels, self.padding_mode = labels, padding_mode
        self.matrix, output_shape = (None, shape) if field else transform(shape)
        self.displacement = inputs.smooth_displacement(rng, shape) if field else None
        self.perspective = not field and self.matrix.shape[-2] > len(shape)
        super().__init__(x, shape, output_shape, "label" if labels else mode, layout)
        self.run = partial(
            cann_ops.warp,
            self.as_given(self.x),
            matrix=self.matrix,
            displacement=self.displacement,
            output_shape=None if output_shape == shape else output_shape,
            mode=self.mode,
            padding_mode=padding_mode,
            channels_last=self.channels_last,
        )

    @property
    def is_common(self):
        """Whether this is a job for most libraries: zeros outside, no perspective, one shape."""
        plain = self.padding_mode == "zeros" and self.mode != "spline" and not self.perspective
        return plain and self.output_shape == self.shape

    def bytes_read(self, result):
        return self.x.nbytes + (0 if self.displacement is None else self.displacement.nbytes)


class MapCoordinates(Resampling):
    """`ndimage.map_coordinates` at its defaults, on smooth float64 positions."""

    def __init__(self, shape, dtype="float32"):
        rng = np.random.default_rng(0)
        super().__init__(inputs.values(rng, shape, dtype), shape, shape, "spline", "contiguous")
        self.positions = np.indices(shape, np.float64)
        self.positions += inputs.smooth_displacement(rng, shape)
        # Imported late, so that a build without it still runs the other rows.
        self.function = import_module("cann_ops.ndimage").map_coordinates

    def run(self, out=None):
        return self.function(self.x, self.positions, output=out)

    def bytes_read(self, result):
        return self.x.nbytes + self.positions.nbytes

    def computed_bytes(self, array):
        return array.size * 8  # ndimage's coefficients are float64.


class Resize(Resampling):
    def __init__(
        self,
        shape,
        output_shape,
        channels=None,
        mode="bilinear",
        align_corners=False,
        antialias=False,
        dtype="float32",
        layout="contiguous",
    ):
        x = inputs.values(
            np.random.default_rng(0), (channels, *shape) if channels else shape, dtype
        )
        super().__init__(x, shape, output_shape, mode, layout)
        self.align_corners, self.antialias = align_corners, antialias
        self.run = partial(
            cann_ops.resize,
            self.as_given(self.x),
            output_shape,
            mode,
            align_corners=align_corners,
            antialias=antialias,
            channels_last=self.channels_last,
        )

    def corner_steps(self):
        """Input pixels to each output pixel, along each axis, when the corners are aligned."""
        return np.subtract(self.shape, 1) / np.subtract(self.output_shape, 1)

    def scratch_allowed(self, result):
        return super().scratch_allowed(result) + max(map(self.computed_bytes, (self.x, result)))


class ResizeArgmax(Case):
    outliers = TIES

    def __init__(self, shape, output_shape):
        self.x = inputs.values(np.random.default_rng(0), shape, "float32")
        self.output_shape = output_shape
        self.run = partial(cann_ops.resize_argmax, self.x, output_shape)


class Gaussian(Case):
    tolerance = TOLERANCE["float32"]

    def __init__(self, shape, sigma):
        self.x, self.sigma = inputs.values(np.random.default_rng(0), shape, "float32"), sigma
        self.function = import_module("cann_ops.ndimage").gaussian_filter

    def run(self, out=None):
        return self.function(self.x, self.sigma, output=out)
