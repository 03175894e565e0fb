"""A data loader's work: bytes with their channels last, and a new result from every call."""

import numpy as np

import cann_ops
from benchmarks.cases.base import TIES, Case
from benchmarks.helpers import inputs, transforms

KEPT = 30  # One result in this many is kept to be checked. A loader would not hold them all.


class Items(Case):
    """One call for each of `items`. Results have their channels last, for peers too."""

    takes_out = False
    tolerance = 0.02  # Peers round between the axes, or round positions to 1/32 pixel.
    yardstick = None

    def each(self, function, items=None):
        results = map(function, self.items if items is None else items)
        return [result for number, result in enumerate(results) if number % KEPT == 0]

    def scratch_allowed(self, result):
        return result[0].nbytes * 2

    def work(self, result):
        return len(self.items) * result[0].size


def smooth_image(rng, shape, channels):
    """Noise, but not at the scale of a pixel, where peers that round positions would disagree."""
    waves = np.sin(inputs.smooth_noise(rng, channels, shape) * min(shape) / 40)
    image = np.moveaxis((127.5 + 127.5 * waves).astype(np.uint8), 0, -1).copy()
    return image if channels > 1 else image[..., 0].copy()


class Resizes(Items):
    """The whole image, or that many `crops` of it, no two of one size."""

    def __init__(self, shape, output_shape, crops=0, channels=3, mode="bilinear", antialias=False):
        rng = np.random.default_rng(0)
        self.x, self.output_shape = smooth_image(rng, shape, channels), output_shape
        self.mode, self.antialias, self.items = mode, antialias, [] if crops else [self.x]
        # From 0.3 of each side to all of it, much as RandomResizedCrop draws them.
        sizes = np.stack(np.meshgrid(*[np.arange(3 * n // 10, n + 1) for n in shape]), -1)
        for height, width in rng.choice(sizes.reshape(-1, 2), crops, replace=False):
            top, left = rng.integers(shape[0] - height + 1), rng.integers(shape[1] - width + 1)
            self.items.append(self.x[top : top + height, left : left + width])

    def run(self):
        size, mode, antialias, last = self.output_shape, self.mode, self.antialias, self.x.ndim == 3
        return self.each(
            lambda x: cann_ops.resize(x, size, mode, antialias=antialias, channels_last=last)
        )


class Rotations(Items):
    """A square image under `count` different rotations and zooms about its centre."""

    outliers = TIES

    def __init__(self, side, count, channels=3):
        rng = np.random.default_rng(0)
        self.x, self.items = smooth_image(rng, (side, side), channels), []
        self.x[[0, -1]] = self.x[:, [0, -1]] = 0  # Libraries treat the outermost pixel differently.
        centre = np.full(2, (side - 1) / 2)
        for degrees, zoom in rng.uniform([-30, 0.8], [30, 1.25], (count, 2)):
            linear = transforms.turn((side, side), degrees)[0][:, :2] / zoom
            self.items.append(np.column_stack([linear, centre - linear @ centre]))

    def run(self):
        x, last = self.x, self.x.ndim == 3
        return self.each(lambda matrix: cann_ops.warp(x, matrix=matrix, channels_last=last))


class Halving(Case):
    """The next level of a volume's pyramid: the mean of eight voxels, or their commonest label."""

    takes_out = False

    def __init__(self, shape, dtype, labels=0):
        rng = np.random.default_rng(0)
        x = inputs.label_map(rng, shape, labels) if labels else inputs.values(rng, shape, "uint8")
        self.x, self.labels, self.output_shape = x.astype(dtype), labels, [n // 2 for n in shape]
        self.tolerance = 0 if labels else 0.005  # A peer may truncate a mean.

    def run(self):
        mode = "vote" if self.labels else "area"
        return cann_ops.resize(self.x, self.output_shape, mode, antialias=bool(self.labels))

    def scratch_allowed(self, result):
        return 0
