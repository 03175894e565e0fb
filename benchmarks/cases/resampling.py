"""Images and volumes, resampled in pixel units."""

from functools import partial

import numpy as np

import cann_ops
from benchmarks import inputs, transforms
from benchmarks.cases.base import TIES, TOLERANCE, Case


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

    def scratch_allowed(self, result):
        return 0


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
        self.labels = labels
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
            channels_last=self.channels_last,
        )

    @property
    def is_common(self):
        """Whether this is a job for most libraries: no perspective, and the shape is kept."""
        return self.output_shape == self.shape and not self.perspective

    def bytes_read(self, result):
        return self.x.nbytes + (0 if self.displacement is None else self.displacement.nbytes)
