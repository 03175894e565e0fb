"""warp under each kind of geometry, by every route that serves it, on scenes of several tiles.

A scene is one reference result on four channels of bytes. Scaling the bytes scales the result, so
that one reference checks every type, layout, route and CPU level. Each test draws a few of those,
and more as CANN_OPS_EXAMPLES grows: from 300 every boundary mode, and at 1440 every layout.
"""

import itertools
from typing import NamedTuple

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

import cann_ops
from cann_ops._core import kernels
from tests import reference
from tests.cases import EXAMPLES, EXHAUSTIVE, covering, generator_for
from tests.ops.calls import BLENDS, BYTE_ERROR, EDGES, EDGES_WITH_FILL, PICKS, ROUNDINGS
from tests.routes import expecting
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

pytestmark = pytest.mark.kernels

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
    return generator_for(request)


class Route(NamedTuple):
    engine: str
    preferred: str | None
    by_planes: bool = False  # whether a volume is sliced, and sampled as images


SAMPLER, PLANES = Route("sampler", "sampler"), Route("sampler", "copy", by_planes=True)
NO_SHORTCUT = Route("sampler", "copy")  # by rows, if the types and the layout allow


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
            error = BYTE_ERROR if result.dtype == np.uint8 and mode != "spline" else error
            if not np.abs(result - exact).max() <= error + (result.dtype.kind != "f") / 2:
                assert_close(result, exact, error)
        elif not np.array_equal(result, exact, equal_nan=True):
            if mode != "nearest":
                tied = reference.warp(self.x, fill=self.fill, **self.options, tie=NEAR_TIE)
                exact = np.where(result == exact, exact, tied[kept] * scale + offset)
            np.testing.assert_array_equal(result, exact)

    def verify(self, *routes):
        rng = self.rng
        for dtype in self.types:
            # Bytes and float32 have the most paths of their own.
            count = max(EXAMPLES // (30 if dtype in ("uint8", "float32") else 60), 1)
            for form in rng.permutation(len(FORMS))[:count]:
                kernels.use(rng.choice(LEVELS))
                variant = (dtype, *FORMS[form], bool(rng.random() < 0.3))
                for route in routes:
                    self.verify_variant(variant, route)

    def verify_variant(self, variant, route):
        try:
            with expecting(route.engine, route.preferred) as plans:
                self.check(self.run(*variant))
            assert route.engine != "sampler" or ("slice" in plans[0].axes) == route.by_planes
        except AssertionError as failure:
            edge = self.options["padding_mode"]
            failure.add_note(f"{variant} by {route} at {kernels.level}, {edge}, fill {self.fill}")
            raise


def edges(rng):
    """The default is as likely as all the others."""
    return EDGES if EXHAUSTIVE else [str(rng.choice(["zeros"] * 5 + EDGES))]


def rotation(*degrees):
    """A rotation in the plane, or about each axis of a volume."""
    if len(degrees) == 1:
        return rotation(*degrees, 0, 0)[1:, 1:]
    return Rotation.from_euler("xyz", degrees, degrees=True).as_matrix()


def centred(linear, shape, size, shift=0):
    """The matrix that puts the output's centre on the input's, plus a shift."""
    middle, centre = np.subtract(shape, 1) / 2, np.subtract(size, 1) / 2
    return np.column_stack([linear, middle - np.dot(linear, centre) + shift])


# The sizes of inputs and of results. The sampler's tiles have up to 512 points.
IMAGE, PICTURE = (67, 99), (45, 75)
VOLUME, BLOCK = (17, 21, 41), (9, 15, 35)


def in_image(linear, shift=0):
    return centred(linear, IMAGE, PICTURE, shift)


def in_volume(linear, shift=0):
    return centred(linear, VOLUME, BLOCK, shift)


# Every position is a whole pixel, and each axis follows one of the result's.
WHOLE = {
    "rotate-90": in_image(rotation(90)),
    "rotate-180": in_image(rotation(180), (15, -19)),
    "crop": [[1, 0, 10], [0, 1, 22]],
    "whole-shift": [[1, 0, -9], [0, 1, 40]],
    "subsample": [[2, 0, -5], [0, -3, 150]],
    "3d-whole-shift": in_volume(np.eye(3), (-6, 2, 7)),
    "3d-transpose": in_volume(rotation(90, 0, 90), (0, 5, 0)),
}
# Each axis follows one of the result's.
INDEPENDENT = {
    "zoom-in": in_image(np.diag([0.37, 0.29]), (30.2, 0)),
    "zoom-out": in_image(np.diag([1.7, 2.3])),
    "double": [[0.5, 0, -0.25], [0, 0.5, -0.25]],
    "halve": [[2, 0, 0.5], [0, 2, 0.5]],
    "transposed-zoom": in_image([[0, -1.3], [0.8, 0]]),
    "shift": [[1, 0, -2.3], [0, 1, 30.6]],
    "half-shift": [[1, 0, 30], [0, 1, -3.5]],
    "3d-zoom": in_volume(np.diag([2.3, 0.43, -1.55])),
    "3d-halve": np.column_stack([2 * np.eye(3), [0.5] * 3]),
    "3d-shift": in_volume(np.eye(3), (5.3, -4.5, 5)),
}
# A volume's planes along one axis stay whole planes, and all of them are inside.
IN_PLANES = {
    "3d-still-first": in_volume(rotation(25, 0, 0), (3, 3.2, 0)),
    "3d-still-middle": in_volume(rotation(0, -40, 0) * [1.2, -1, 1.2]),
    "3d-still-last": in_volume(rotation(0, 0, 70), (2.1, 0, -3)),
    "3d-still-moved": in_volume(rotation(25, 0, 0)[:, [1, 0, 2]]),
}
MIXED = {
    "rotate": in_image(1.2 * rotation(17)),
    "slight-rotation": in_image(rotation(0.4), (13.3, -20.1)),
    "steep-rotation": in_image(1.3 * rotation(-98)),
    "inside": in_image(0.6 * rotation(45)),
    "outside": in_image(rotation(10), (-700, 900)),
    "island": in_image(4.3 * rotation(200)),
    "shear-rows": [[1, 0, 3], [0.3, 1, -10.1]],
    "shear-columns": [[1, -0.45, 25.2], [0, 1, 0]],
    "whole-shear": [[1, 1, -25], [0, 1, 30]],
    "one-row": [[0, 0, 17.25], [0.1, 1.2, 3]],
    "perspective": [[1.1, 0.2, -5], [-0.1, 1.4, 2], [0.0031, -0.0019, 1]],
    # No divisor is so near 0 that its rounding would matter.
    "horizon": [[-1.125, 0.25, 5], [-0.125, -0.875, 2], [-1 / 8, 1 / 32, 33 / 64]],
    "3d-rotate": in_volume(1.3 * rotation(11, -17, 23)),
    "3d-inside": in_volume(0.3 * rotation(50, 100, -35)),
    "3d-island": in_volume(3.1 * rotation(5, 85, 10), (10, 0, 0)),
    "3d-still-overhanging": in_volume(rotation(25, 0, 0), (6, 0, 0)),
    "3d-perspective": np.vstack([in_volume(rotation(5, 9, -7)), [0.012, -0.023, 0.006, 0.9]]),
}
MATRICES = WHOLE | INDEPENDENT | IN_PLANES | MIXED


def geometry(name):
    shape, size = (VOLUME, BLOCK) if name.startswith("3d") else (IMAGE, PICTURE)
    return shape, {"matrix": MATRICES[name], "output_shape": size}


def routes_for(name, mode, edge):
    engines = []
    if name in WHOLE:
        engines = ["pick", "copy"] if edge in EDGES_WITH_FILL or name == "crop" else ["pick"]
    elif name in INDEPENDENT and mode not in ("label", "vote"):
        engines = ["pick" if mode == "nearest" else "separable"]
    elif name in IN_PLANES:
        return [SAMPLER, PLANES]
    return [SAMPLER if engines else NO_SHORTCUT, *(Route(engine, engine) for engine in engines)]


@covering(every_mode, name=MATRICES)
def test_matrices(name, mode, rng):
    shape, source = geometry(name)
    for edge in edges(rng):
        Scene(rng, shape, mode, edge, **source).verify(*routes_for(name, mode, edge))


@covering(
    mode=["bilinear", "bicubic", "nearest"],
    name=[
        *("rotate", "zoom-out", "double", "shear-rows", "rotate-180", "half-shift", "perspective"),
        *("3d-rotate", "3d-shift", "3d-still-first", "3d-still-last"),
    ],
)
def test_nan_and_infinity_reach_only_the_points_that_weigh_them(name, mode, rng):
    shape, source = geometry(name)
    for edge in edges(rng):
        Scene(rng, shape, mode, edge, holes=True, **source).verify(*routes_for(name, mode, edge))


@covering(
    every_mode,
    name=["rotate", "perspective", "3d-rotate"],
    source=["displacement", "both", "coordinates"],
)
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
        Scene(rng, shape, mode, edge, **source).verify(NO_SHORTCUT)


@covering(
    mode=[*BLENDS, "nearest", "vote"], width=[15, 16, 17, 31, 32, 33, 63, 64, 65, 511, 512, 513]
)
def test_output_widths(width, mode, rng):
    height = 35 if width < 100 else 7
    shape, size = (height + 5, width + 9), (height, width)
    for name, linear in ("rotate", rotation(3)), ("zoom-in", np.diag([1.3, 0.9])):
        source = {"matrix": centred(linear, shape, size, (0.3, 5.4)), "output_shape": size}
        for edge in edges(rng):
            Scene(rng, shape, mode, edge, **source).verify(*routes_for(name, mode, edge))


@pytest.mark.parametrize(
    ("linear", "shift", "mode", "edge", "route"),
    [
        (1.2 * rotation(17), 0, "bilinear", "zeros", Route("sampler", None)),
        (np.diag([1.7, 0.6]), 0, "bicubic", "zeros", Route("separable", None)),
        (np.diag([0.37, -1.3]), 0, "spline", "reflection", Route("separable", None)),
        (rotation(90), (-30, 9), "spline", "hard", Route("copy", None)),
        (rotation(90, 0, 90), (0, 12, 0), "vote", "wrap", Route("pick", None)),
        (rotation(25, 0, 0), (3, 8.2, 0), "bilinear", "zeros", Route("sampler", None, True)),
        (np.diag([1.8, 0.43, -1.55]), 0, "bilinear", "zeros", Route("separable", None)),
    ],
    ids=["sampler", "bicubic", "spline", "copy", "pick", "planes", "volume"],
)
def test_a_large_call_takes_a_shortcut_by_itself(linear, shift, mode, edge, route, rng):
    """At this size there are several tasks, and an engine may copy an array into another layout."""
    shape, size = ((201, 263), (171, 197)) if len(linear) == 2 else ((47, 49, 53), (39, 41, 43))
    matrix = centred(linear, shape, size, shift)
    Scene(rng, shape, mode, edge, matrix=matrix, output_shape=size).verify(route)


@pytest.mark.parametrize("length", [2047, 2048, 2049, 70_000])
def test_lengths_at_which_displacements_need_float64(length, rng):
    # A triangle wave of slope 1, so that an error in position is the same error in value.
    x = np.float32(np.indices((3, length))[1] % 2)
    field = rng.uniform(-2, 2, (2, *x.shape)).astype(np.float32)
    assert_close(cann_ops.warp(x, displacement=field), reference.warp(x, displacement=field), 2e-4)


@covering(every_mode, shape=[(1, 1), (2, 3), (8, 8), (3, 4, 5)], stacked=[False, True])
def test_tiny_images_in_large_batches(shape, stacked, mode, rng):
    k, batch = len(shape), 20 if stacked else 300
    matrices = np.eye(k, k + 1) + rng.normal(scale=0.2, size=(batch, k, k + 1))
    for edge in edges(rng):
        scene = Scene(rng, shape, mode, edge, (batch,), matrix=matrices if stacked else matrices[0])
        scene.verify(NO_SHORTCUT)


@covering(every_mode, count=[4, 5])
def test_a_stack_of_unlike_matrices(mode, count, rng):
    names = ["rotate", "crop", "outside", "zoom-in", "perspective"]
    stack = [np.vstack([MATRICES[name], [0, 0, 1]])[:3] for name in names[:count]]
    for edge in edges(rng):
        Scene(rng, (40, 60), mode, edge, (count,), matrix=stack).verify(NO_SHORTCUT)
