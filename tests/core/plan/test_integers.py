"""Bytes that are blended in integers: their accuracy, and their sameness everywhere."""

import numpy as np
import pytest

import cann_ops
from cann_ops._core import kernels
from cann_ops._core.plan.explain import tracing
from tests import reference
from tests.cases import seeded
from tests.ops.calls import BYTE_ERROR, EDGES
from tests.support import guarded, in_any_layout, pick

pytestmark = pytest.mark.kernels

LEVELS = cann_ops.runtime_info()["available_levels"]
FILTERS = [
    (mode, antialias) for mode in ("linear", "bicubic", "area") for antialias in (False, True)
]


def some_warp(rng):
    k = pick(rng, [2, 2, 3])
    old, new = rng.integers(1, 140 if k == 2 else 12, (2, k)).tolist()
    matrix = np.eye(k + 1) + rng.normal(size=(k + 1, k + 1)) * ([0.2] * k + [3])
    matrix[k] = *rng.normal(size=k) / 500, 1
    field = rng.normal(size=(k, *new)).astype(pick(rng, ["f4", "f8"]))
    source = pick(
        rng,
        [
            {"matrix": matrix[:k], "output_shape": new},
            {"matrix": matrix, "output_shape": new},
            {"displacement": field},
            {"coordinates": field * 5 + 5},
        ],
    )
    return "warp", old, source | {"padding_mode": pick(rng, EDGES)}


def some_resize(rng):
    """Up to 64 taps, and rows that cross a tile's end."""
    old = [rng.integers(1, 60), pick(rng, [1, 2, 9, 31, 33, 130, 1400, 4100])]
    new = [max(int(n * np.exp(rng.uniform(-2.7, 1.2))), 1 + n // 16) + 1 for n in old]
    new[0] = max(new[0] + (new[0] == old[0]), 4 + (old[0] == 4))
    mode, antialias = pick(rng, FILTERS)
    if mode == "area" and not np.mod(new, old).any():
        mode = "linear"  # Each area would lie within one pixel, and blend nothing.
    return "resize", old, {"output_shape": new, "mode": mode, "antialias": antialias}


def run(name, x, options, channels_last=False):
    x = np.moveaxis(x, 0, -1) if channels_last else x
    with tracing(engine="byte separable") as plans:
        result = getattr(cann_ops, name)(x, channels_last=channels_last, **options)
    assert [plan.arithmetic for plan in plans] == ["integers"]
    return np.moveaxis(result, -1, 0) if channels_last else result


@pytest.mark.parametrize("draw", [some_warp, some_resize])
@seeded(60)
def test_the_same_bytes_near_the_exact_ones_in_any_circumstances(draw, threads, rng):
    name, old, options = draw(rng)
    channels = pick(rng, [1, 2, 3, 3, 4, 5, 17] if max(old) < 1000 else [1, 3])
    # Black and white make the most of each weight's rounding.
    x = rng.choice(pick(rng, [[0, 255], range(256)]), (channels, *old)).astype(np.uint8)
    if name == "warp":
        options["fill"] = pick(rng, [0, 255, rng.integers(256, size=channels)])
    expected = run(name, x, options)
    exact = getattr(reference, name)(x.astype(float), **options).clip(0, 255)
    assert abs(expected - exact).max() <= 0.5 + BYTE_ERROR
    before, last = kernels.level, [*range(1, x.ndim), 0]
    try:
        for level in LEVELS:
            kernels.use(level)
            threads(pick(rng, [1, 2, 3]))
            for given in in_any_layout(rng, x), guarded(x, True, last), guarded(x, False, last):
                result = run(name, given, options, channels_last=rng.random() < 0.7)
                np.testing.assert_array_equal(result, expected)
    finally:
        kernels.use(before)


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("draw", [some_warp, some_resize])
@seeded(40)
def test_a_flat_image_stays_flat(draw, rng):
    name, old, options = draw(rng)
    colour = np.array([0, 1, rng.integers(256), 255], np.uint8)
    x = np.broadcast_to(colour.reshape(4, *[1] * len(old)), (4, *old))
    options |= {"fill": colour} if name == "warp" else {}
    for given in x, x.copy():
        assert (colour == run(name, given, options).T).all()


@pytest.mark.usefixtures("level")
@pytest.mark.parametrize("channels_last", [False, True])
def test_a_half_rounds_up(channels_last):
    x = np.tile(np.uint8([[0, 1, 254, 255]]), (3, 4, 30))
    shift = {"matrix": [[1, 0, 0], [0, 2, 0.5]], "output_shape": (4, 60)}
    for name, options in ("warp", shift), ("resize", {"output_shape": (4, 60), "mode": "area"}):
        assert (run(name, x, options, channels_last) == np.tile([1, 255], 30)).all()


@pytest.mark.parametrize(
    ("old", "new", "options", "arithmetic"),
    [
        ((8, 640), (4, 10), {"mode": "area"}, "integers"),
        ((8, 650), (4, 10), {"mode": "area"}, "float32"),
        ((8, 50), (4, 4096), {}, "integers"),
        ((8, 50), (3, 4095), {}, "integers"),
        ((8, 50), (3, 4096), {}, "float32"),
        ((8, 90), (4, 5), {"mode": "bicubic", "antialias": True, "align_corners": True}, "float32"),
    ],
)
def test_the_limits_of_resizing_in_integers(old, new, options, arithmetic, rng):
    x = rng.integers(256, size=old, dtype=np.uint8)
    with tracing() as plans:
        result = cann_ops.resize(x, new, **options)
    assert plans[0].arithmetic == arithmetic
    exact = reference.resize(x.astype(float), new, **options).clip(0, 255)
    assert abs(result - exact).max() <= 0.5 + BYTE_ERROR
