"""warp on images and volumes that are large enough to take every fast path.

A scene is one reference result on four channels of bytes. Scaling the bytes scales the result, so
that one reference checks every type, layout and CPU level. Each test draws a few of those, and more
as CANN_OPS_EXAMPLES grows: from 300 it tries every edge rule, and at 1440 every layout.
"""

import itertools
import math
import zlib

import numpy as np
import pytest
from hypothesis import settings
from scipy.spatial.transform import Rotation

import cann_ops
from cann_ops._core import kernels
from tests import reference
from tests.ops.calls import BLENDS, EDGES, PICKS, ROUNDINGS
from tests.support import (
    NON_FINITE,
    assert_close,
    assert_nothing_written_around,
    epsilon,
    fractions,
    place,
    poisoned,
    sprinkle,
)

EXAMPLES = settings().max_examples
LEVELS = cann_ops.runtime_info()["available_levels"]
FILL = np.array([7, 200, 0, 90])
NEAR_TIE = 4e-6  # Votes are summed in float32.

# The scale and the offset that spread bytes over each type, exactly.
TYPES = {
    "uint8": (1, 0),
    "uint16": (251, 1000),
    "int16": (253, -32000),
    "float16": (1 / 16, -5),
    "float32": (4099 / 2**14, -30),
    "float64": (1 + 2**-40, -100),
}
# Whether the channels are last in the shape, and how to lay an array out.
LAYOUTS = {
    "planar": (False, place),
    "interleaved": (True, place),
    "fortran": (True, lambda a: place(a, range(a.ndim)[::-1])),
    "fortran-interleaved": (False, lambda a: place(a, range(a.ndim)[::-1])),
    "reversed": (False, lambda a: place(a, steps=-1)),
    "upside-down-bgr": (True, lambda a: place(a, steps=[-1] + [1] * (a.ndim - 2) + [-1])),
}
FORMS = list(itertools.product(LAYOUTS, [1, 2, 3, 4]))

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)


@pytest.fixture(autouse=True)
def _keep_the_level():
    before = kernels.level
    yield
    kernels.use(before)


@pytest.fixture
def rng(request):
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


class Scene:
    def __init__(self, rng, shape, mode, padding_mode, batch=(), holes=False, **source):
        self.rng, self.axis = rng, len(batch)
        self.options = {"mode": mode, "padding_mode": padding_mode, **source}
        self.x = rng.integers(0, 256, (*batch, 4, *shape)).astype(np.float64)
        if mode in ("label", "vote"):
            self.x = np.array([0.0, 7, 130, 255])[self.x.astype(int) % 4]
        # Outside, half of the scenes have a colour, and the others the default.
        self.fill = FILL if rng.random() < 0.5 else np.zeros(4)
        if holes:
            self.x, self.fill = sprinkle(rng, self.x, NON_FINITE, 0.002), np.full(4, np.nan)
        self.types = [name for name in TYPES if "float" in name or not holes]
        self.exact = reference.warp(self.x, fill=self.fill, **self.options)

    def run(self, dtype, layout, channels, own_out):
        scale, offset = self.scaling(dtype)
        is_last, lay_out = LAYOUTS[layout]
        axis = -1 if is_last else self.axis

        def arranged(array):
            return np.moveaxis(array.take(range(channels), self.axis), self.axis, axis)

        x = lay_out((arranged(self.x) * scale + offset).astype(dtype))
        options = self.options | {"channels_last": is_last}
        if self.fill.any():
            options["fill"] = (self.fill[:channels] * scale + offset).astype(dtype)
        if own_out:
            _, lay_out = LAYOUTS[self.rng.choice(list(LAYOUTS))]
            options["out"] = lay_out(poisoned(arranged(self.exact).shape, dtype))
        result = np.moveaxis(cann_ops.warp(x, **options), axis, self.axis).copy()
        if own_out:
            assert_nothing_written_around(options["out"])
        assert result.dtype == dtype
        return result

    def scaling(self, dtype):
        scale, offset = TYPES[dtype]
        # The default fill must stay 0.
        return (scale, offset) if self.fill.any() else (127 if dtype == "int16" else scale, 0)

    @np.errstate(invalid="ignore")
    def check(self, result):
        scale, offset = self.scaling(result.dtype.name)
        kept = (slice(None),) * self.axis + (slice(result.shape[self.axis]),)
        exact, mode = self.exact[kept] * scale + offset, self.options["mode"]
        if mode in BLENDS:
            if result.dtype.kind != "f":
                exact = exact.clip(np.iinfo(result.dtype).min, np.iinfo(result.dtype).max)
            span = 255 * abs(scale)
            # A float64 shows the rounding of its positions, even those of the reference.
            error = epsilon(result.dtype) * ROUNDINGS[mode] * (span + abs(offset)) + 1e-11 * span
            if not np.abs(result - exact).max() <= error + (result.dtype.kind != "f") / 2:
                assert_close(result, exact, error)
        elif not np.array_equal(result, exact, equal_nan=True):
            if mode != "nearest":
                tied = reference.warp(self.x, fill=self.fill, **self.options, tie=NEAR_TIE)
                exact = np.where(result == exact, exact, tied[kept] * scale + offset)
            np.testing.assert_array_equal(result, exact)

    def verify(self):
        rng = self.rng
        for dtype in self.types:
            # Bytes and float32 have the most paths of their own.
            count = max(EXAMPLES // (30 if dtype in ("uint8", "float32") else 60), 1)
            for form in rng.permutation(len(FORMS))[:count]:
                kernels.use(rng.choice(LEVELS))
                variant = (dtype, *FORMS[form], bool(rng.random() < 0.3))
                try:
                    self.check(self.run(*variant))
                except AssertionError as failure:
                    edge = self.options["padding_mode"]
                    failure.add_note(f"{variant} at {kernels.level}, {edge}, fill {self.fill}")
                    raise


def edges(rng):
    """The default is as likely as all the others."""
    return EDGES if EXAMPLES >= 300 else [str(rng.choice(["zeros"] * 5 + EDGES))]


def turn(*degrees):
    """A rotation in the plane, or about each axis of a volume."""
    if len(degrees) == 1:
        return turn(*degrees, 0, 0)[1:, 1:]
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def centred(linear, shape, size, shift=0):
    """The matrix that puts the output's centre on the input's, plus a shift."""
    middle, centre = np.subtract(shape, 1) / 2, np.subtract(size, 1) / 2
    return np.column_stack([linear, middle - np.dot(linear, centre) + shift])


IMAGE, PICTURE = (201, 263), (171, 197)
VOLUME, BLOCK = (45, 49, 53), (29, 33, 37)
assert min(math.prod(PICTURE), math.prod(BLOCK)) > 2**15


def in_image(linear, shift=0):
    return centred(linear, IMAGE, PICTURE, shift)


def in_volume(linear, shift=0):
    return centred(linear, VOLUME, BLOCK, shift)


MATRICES = {
    "turn": in_image(1.2 * turn(17)),
    "slight-turn": in_image(turn(0.4), (20.3, -40.1)),
    "steep-turn": in_image(1.3 * turn(-98)),
    "inside": in_image(0.6 * turn(45)),
    "outside": in_image(turn(10), (-700, 900)),
    "island": in_image(4.3 * turn(200)),
    "zoom-in": in_image(np.diag([0.37, 0.29]), (90.2, 0)),
    "zoom-out": in_image(np.diag([1.7, 2.3])),
    "double": [[0.5, 0, -0.25], [0, 0.5, -0.25]],
    "halve": [[2, 0, 0.5], [0, 2, 0.5]],
    "flipped-zoom": in_image([[0, -1.3], [0.8, 0]]),
    "shear-rows": [[1, 0, 3], [0.3, 1, -20.1]],
    "shear-columns": [[1, -0.45, 50.2], [0, 1, 0]],
    "whole-shear": [[1, 1, -60], [0, 1, 70]],
    "quarter-turn": in_image(turn(90)),
    "half-turn": in_image(turn(180), (25, -45)),
    "crop": [[1, 0, 30], [0, 1, 66]],
    "whole-shift": [[1, 0, -9], [0, 1, 100]],
    "subsample": [[2, 0, -5], [0, -3, 400]],
    "shift": [[1, 0, -2.3], [0, 1, 80.6]],
    "half-shift": [[1, 0, 40], [0, 1, -3.5]],
    "one-row": [[0, 0, 17.25], [0.1, 1.2, 3]],
    "perspective": [[1.1, 0.2, -15], [-0.1, 1.4, 6], [0.0011, -0.0007, 1]],
    # No divisor is so near 0 that its rounding would matter.
    "horizon": [[-1.125, 0.25, 15], [-0.125, -0.875, 6], [-1 / 32, 1 / 128, 65 / 256]],
    "3d-turn": in_volume(1.3 * turn(11, -17, 23)),
    "3d-inside": in_volume(0.7 * turn(50, 100, -35)),
    "3d-island": in_volume(3.1 * turn(5, 85, 10), (30, 0, 0)),
    "3d-zoom": in_volume(np.diag([1.8, 0.43, -1.55])),
    "3d-halve": np.column_stack([2 * np.eye(3), [0.5] * 3]),
    "3d-shift": in_volume(np.eye(3), (9.3, -10.5, 0)),
    "3d-whole-shift": in_volume(np.eye(3), (-11, 2, 13)),
    "3d-quarter-turns": in_volume(turn(90, 0, 90), (0, 12, 0)),
    "3d-still-first": in_volume(turn(25, 0, 0), (3, 8.2, 0)),
    "3d-still-middle": in_volume(turn(0, -40, 0) * [1.2, -1, 1.2]),
    "3d-still-last": in_volume(turn(0, 0, 70), (6.1, 0, -8)),
    "3d-still-overhanging": in_volume(turn(25, 0, 0), (12, 0, 0)),
    "3d-still-moved": in_volume(turn(25, 0, 0)[:, [2, 0, 1]]),
    "3d-perspective": np.vstack([in_volume(turn(5, 9, -7)), [0.004, -0.011, 0.006, 0.9]]),
}


def geometry(name):
    shape, size = (VOLUME, BLOCK) if name.startswith("3d") else (IMAGE, PICTURE)
    return shape, {"matrix": MATRICES[name], "output_shape": size}


@every_mode
@pytest.mark.parametrize("name", MATRICES)
def test_matrices(name, mode, rng):
    shape, source = geometry(name)
    for edge in edges(rng):
        Scene(rng, shape, mode, edge, **source).verify()


@pytest.mark.parametrize("mode", ["bilinear", "bicubic", "nearest"])
@pytest.mark.parametrize(
    "name",
    [
        *("turn", "zoom-out", "double", "shear-rows", "half-turn", "half-shift", "perspective"),
        *("3d-turn", "3d-shift", "3d-still-first", "3d-still-last"),
    ],
)
def test_nan_and_infinity_reach_only_the_points_that_weigh_them(name, mode, rng):
    shape, source = geometry(name)
    for edge in edges(rng):
        Scene(rng, shape, mode, edge, holes=True, **source).verify()


@every_mode
@pytest.mark.parametrize("name", ["turn", "perspective", "3d-turn"])
@pytest.mark.parametrize("source", ["displacement", "both", "coordinates"])
def test_fields(name, source, mode, rng):
    shape, given = geometry(name)
    size = given["output_shape"]
    field = np.float32(fractions(rng, (len(size), *size), -3, 3, 64))
    coordinates = np.float32(reference.warp_positions(size, given["matrix"], field))
    source = {
        "displacement": {"displacement": field},
        "both": {"displacement": field, **given},
        "coordinates": {"coordinates": coordinates},
    }[source]
    for edge in edges(rng):
        Scene(rng, shape, mode, edge, **source).verify()


@pytest.mark.parametrize("mode", [*BLENDS, "nearest", "vote"])
@pytest.mark.parametrize("width", [15, 16, 17, 31, 32, 33, 63, 64, 65, 511, 512, 513])
def test_output_widths(width, mode, rng):
    shape, size = (40, width + 9), (35, width)
    for linear in turn(3), np.diag([1.3, 0.9]):
        matrix = centred(linear, shape, size, (0.3, 5.4))
        for edge in edges(rng):
            Scene(rng, shape, mode, edge, matrix=matrix, output_shape=size).verify()


@pytest.mark.parametrize("mode", ["bilinear", "spline", "vote"])
@pytest.mark.parametrize("last", [31, 32, 33])
@pytest.mark.parametrize("name", ["3d-zoom", "3d-whole-shift", "3d-still-first"])
def test_sizes_at_which_a_shortcut_starts(name, last, mode, rng):
    """That is at 2**15 results, which these reach with one, two or four channels."""
    for first in 8, 32:
        source = {"matrix": MATRICES[name], "output_shape": (first, 32, last)}
        Scene(rng, VOLUME, mode, *edges(rng)[:1], **source).verify()


@pytest.mark.parametrize("length", [2047, 2048, 2049, 70_000])
def test_lengths_at_which_displacements_need_float64(length, rng):
    # A triangle wave of slope 1, so that an error in position is the same error in value.
    x = np.float32(np.indices((3, length))[1] % 2)
    field = rng.uniform(-2, 2, (2, *x.shape)).astype(np.float32)
    assert_close(cann_ops.warp(x, displacement=field), reference.warp(x, displacement=field), 2e-4)


@every_mode
@pytest.mark.parametrize("shape", [(1, 1), (2, 3), (8, 8), (3, 4, 5)], ids=str)
@pytest.mark.parametrize("stacked", [False, True])
def test_tiny_images_in_large_batches(shape, stacked, mode, rng):
    k, batch = len(shape), 60 if stacked else 700
    matrices = np.eye(k, k + 1) + rng.normal(scale=0.2, size=(batch, k, k + 1))
    for edge in edges(rng):
        Scene(
            rng, shape, mode, edge, (batch,), matrix=matrices if stacked else matrices[0]
        ).verify()


@every_mode
def test_a_stack_of_unlike_matrices(mode, rng):
    names = ["turn", "crop", "outside", "zoom-in", "perspective"]
    stack = [np.vstack([MATRICES[name], [0, 0, 1]])[:3] for name in names]
    for count, edge in itertools.product([4, 5], edges(rng)):
        Scene(rng, (90, 140), mode, edge, (count,), matrix=stack[:count]).verify()
