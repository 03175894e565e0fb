"""Images and volumes, resampled in pixel units."""

from functools import partial

import numpy as np

import cann_ops
from benchmarks import inputs
from benchmarks.cases.base import TIES, TOLERANCE, Case


class Warp(Case):
    """A turn, or with `field` a smooth displacement. `x` has a channel axis only if asked."""

    def __init__(
        self, shape, channels=None, field=False, labels=0, dtype="float32", layout="contiguous"
    ):
        rng = np.random.default_rng(0)
        if labels:
            x = inputs.label_map(rng, shape, labels)
        else:
            x = inputs.values(rng, (channels, *shape) if channels else shape, dtype)
        # Libraries treat the outermost pixel differently. They agree if it is empty.
        for axis in range(-len(shape), 0):
            np.moveaxis(x, axis, 0)[[0, -1]] = 0
        self.x = inputs.arrange(x, layout, channel_axis=0)
        self.shape, self.labels = shape, labels
        self.matrix = None if field else inputs.rotation(shape)
        self.displacement = inputs.smooth_displacement(rng, shape) if field else None
        self.channels_last = layout == "channels-last"
        # Peers truncate integers, or blend them in fixed point.
        self.tolerance = 0 if labels else TOLERANCE.get(dtype, 0.02)
        self.outliers = TIES if labels else 0
        self.run = partial(
            cann_ops.warp,
            np.moveaxis(self.x, 0, -1) if self.channels_last else self.x,
            matrix=self.matrix,
            displacement=self.displacement,
            mode="label" if labels else "bilinear",
            channels_last=self.channels_last,
        )

    def channels_first(self, result):
        return np.moveaxis(result, -1, 0) if self.channels_last else result

    def bytes_read(self, result):
        return self.x.nbytes + (0 if self.displacement is None else self.displacement.nbytes)

    def scratch_allowed(self, result):
        return 0
