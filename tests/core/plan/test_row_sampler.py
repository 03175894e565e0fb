"""The row sampler gives the sampler's own bits, which other tests hold to the reference."""

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from cann_ops import warp
from tests.cases import seeded
from tests.ops.calls import EDGES
from tests.routes import forcing
from tests.support import HUGE, NON_FINITE, guarded, pick, poisoned, random, sprinkle

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

# Round the shortest interior, a vector at each level, and a band's width.
WIDTHS = [2, 15, 16, 17, 18, 31, 33, 47, 64, 100, 511, 513, 530]


def some_matrix(rng, old, new, blends=True):
    """Some rows meet no boundary, and others lie along one, or wholly outside."""
    k = len(old)
    angles = rng.normal(size=3) * pick(rng, [0, 1e-4, 0.02, 0.3, 2]) * [1, k - 2, k - 2]
    linear = Rotation.from_rotvec(angles).as_matrix()[-k:, -k:] * pick(rng, [0.3, 1, 1, -1, 1.7])
    shift = np.subtract(old, 1) / 2 - linear @ (np.subtract(new, 1) / 2)
    matrix = np.column_stack([linear, shift + pick(rng, [1e-6, 0.5, 1e-3, rng.normal(size=k) * 5])])
    if blends and not (matrix % 1).any():
        matrix[0, -1] += 0.5  # A matrix of integers would make any mode nearest.
    return matrix


def check(rng, x, order, matrix, new, flips=False, **options):
    """x is [batch, channel, *spatial], and `order` lays out both it and the result."""
    options |= {"matrix": matrix, "output_shape": new, "padding_mode": pick(rng, EDGES)}
    options["fill"] = pick(rng, [0, 9, rng.integers(99, size=x.shape[1])])
    options["channels_last"] = False
    with forcing("sampler"):
        expected = warp(x, **options)
    for at_end in False, True:
        steps = [1, *rng.choice([1, -1], x.ndim - 1)] if flips else [1] * x.ndim
        index = tuple(slice(None, None, step) for step in steps)
        out = guarded(poisoned(expected.shape, expected.dtype), at_end, order)
        with forcing("row sampler"):
            warp(guarded(x[index], at_end, order)[index], out=out, **options)
        np.testing.assert_array_equal(out, expected)


def some_sizes(rng, k):
    new = (*rng.choice([2, 3, 9, 23, 70][: 7 - k], k - 1), pick(rng, WIDTHS))
    return [int(n + rng.integers(9)) for n in new], new


@pytest.mark.parametrize("dtype", ["u1", "i2", "u2", "f4"])
@seeded(40)
def test_planes(dtype, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    k = pick(rng, [2, 3])
    old, new = some_sizes(rng, k)
    x = random(rng, (2, pick(rng, [1, 1, 3, 5]), *old), dtype)
    if dtype == "f4":
        x = sprinkle(rng, x, NON_FINITE, pick(rng, [0, 0.002]))
    matrices = np.array([some_matrix(rng, old, new) for _ in x])
    order = range(x.ndim) if rng.random() < 0.6 else [0, 1, *range(k + 1, 1, -1)]
    new = new if order[-1] == k + 1 else new[::-1]
    result = pick(rng, [None, "f4"]) if dtype != "u1" else None
    flips = dtype == "u1" and k == 2
    check(rng, x, order, pick(rng, [matrices, matrices[0]]), new, flips, dtype=result)


@pytest.mark.parametrize("channels", [2, 3, 4])
@seeded(24)
def test_interleaved_bytes(channels, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    old, new = some_sizes(rng, 2)
    x, order = random(rng, (1, channels, *old), "u1"), pick(rng, [[0, 2, 3, 1], [0, 3, 2, 1]])
    check(rng, x, order, some_matrix(rng, old, new), new, flips=True)


@pytest.mark.parametrize(
    ("dtype", "channels"), [("i1", 1), ("f2", 1), ("u1", 3), ("u1", 4), ("i4", 1), ("f4", 2)]
)
@seeded(16)
def test_nearest(dtype, channels, rng):
    k = pick(rng, [2, 3])
    old, new = some_sizes(rng, k)
    x = random(rng, (1, channels, *old), dtype)
    matrix = some_matrix(rng, old, new, blends=False)
    check(rng, x, [0, *range(2, k + 2), 1], matrix, new, mode="nearest")


@pytest.mark.parametrize("dtype", ["u1", "f4"])
@seeded(40)
def test_perspective(dtype, rng):
    """The two samplers may round a position differently, by 2^-31 pixel, so use a gentle slope."""
    old, new = some_sizes(rng, 2)
    last = [*rng.normal(size=2) / new * pick(rng, [0, 0.2, 3]), pick(rng, [1, 1, 0.01, -1])]
    matrix = np.vstack([some_matrix(rng, old, new), last]) * pick(rng, [1, 1e-9, 1e12])
    x = (np.indices(old).sum(axis=0) % 50 + 100).astype(dtype)
    options = {"matrix": matrix, "output_shape": new, "padding_mode": pick(rng, EDGES), "fill": 99}
    with forcing("sampler"):
        expected = warp(x, **options)
    for at_end in False, True:
        with forcing("row sampler"):
            result = warp(guarded(x, at_end, [0, 1]), **options)
        np.testing.assert_allclose(result, expected, atol=1e-4)


@pytest.mark.parametrize("mode", ["bicubic", "spline"])
@seeded(40)
def test_cubics(mode, threads, rng):
    """Their interior is in fixed point and the sampler's is not, so they agree to rounding."""
    threads(pick(rng, [1, 2, 3]))
    k, channels = pick(rng, [2, 2, 3]), pick(rng, [1, 3, 4, 6])
    old, new = some_sizes(rng, k)
    x = rng.integers(100, size=(channels, *old)).astype(pick(rng, ["u1", "i2", "f2", "f4"]))
    x = sprinkle(rng, x, NON_FINITE, 0.001) if x.dtype == "f4" and mode == "bicubic" else x
    matrix = some_matrix(rng, old, new)
    if k == 2 and rng.random() < 0.3:
        matrix = np.vstack([matrix, [*rng.normal(size=2) / new / 5, 1]])
    options = {"matrix": matrix, "output_shape": new, "mode": mode, "dtype": "f4"}
    options |= {"padding_mode": pick(rng, EDGES), "fill": pick(rng, [0, 9]), "channels_last": False}
    with forcing("sampler"):
        expected = warp(x, **options)
    order = [*range(1, k + 1), 0] if channels <= 4 and rng.random() < 0.5 else range(k + 1)
    for at_end in False, True:
        out = guarded(poisoned(expected.shape, "f4"), at_end, order)
        with forcing("row sampler"):
            warp(guarded(x, at_end, order), out=out, **options)
        np.testing.assert_allclose(out, expected, atol=2e-4)


@pytest.mark.parametrize("mode", ["bilinear", "nearest", "bicubic"])
@seeded(150)
def test_wild_matrices_stay_within_the_input(mode, rng):
    wild = [*NON_FINITE, *HUGE, 1e308, 2.0**18, -(2.0**20), 2.0**52, 1e-320, 1e-17, -1e-7, 0]
    k = pick(rng, [2, 3])
    rows = k + (k == 2 and mode != "nearest" and rng.random() < 0.7)
    matrix = sprinkle(rng, np.eye(k + 1) + 2**-9, wild, 0.2)[:rows]
    x = guarded(np.full((6, 9, 40)[-k:], 7, np.uint8), rng.random() < 0.5, range(k))
    with forcing("row sampler"):
        assert (warp(x, matrix=matrix, mode=mode, padding_mode=pick(rng, EDGES), fill=7) == 7).all()
