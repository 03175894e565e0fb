"""The halving kernel, against NumPy's exact sums and against the general vote."""

import numpy as np
import pytest

from cann_ops import resize
from tests.cases import seeded
from tests.routes import expecting, forcing
from tests.support import guarded, pick, poisoned

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

# Round a vector at each level and type, and round a task's share of a row.
WIDTHS = [1, 2, 3, 4, 7, 8, 9, 15, 16, 17, 31, 32, 33, 63, 64, 65, 257, 1025, 2049]


def draw(rng, values, channels):
    """An input of [batch, *spatial, channel], and each axis's factor. The last is always halved."""
    new = (*rng.integers(1, 4, pick(rng, [0, 1, 2])).tolist(), pick(rng, WIDTHS))
    factors = (*rng.choice([1, 2, 2], len(new) - 1), 2)
    return rng.choice(values, (2, *np.multiply(new, factors), pick(rng, channels))), new, factors


def check(rng, x, expected, *arguments, **options):
    for at_end in False, True:
        steps = rng.choice([1, -1], x.ndim) if rng.random() < 0.3 else [1] * x.ndim
        index = tuple(slice(None, None, step) for step in steps)
        given = guarded(x[index], at_end, range(x.ndim))[index]
        out = guarded(poisoned(expected.shape, x.dtype), at_end, range(x.ndim))
        with forcing("halving"):
            resize(given, *arguments, channels_last=True, out=out, **options)
        np.testing.assert_array_equal(out, expected)


@pytest.mark.parametrize("dtype", ["u1", "u2", "i2"])
@seeded(40)
def test_a_mean_is_exact_and_rounds_away_from_zero(dtype, level, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    values = pick(rng, [[low, high], np.arange(max(low, -3), 4), np.arange(low, high + 1)])
    channels = [1, 1, 2, 4] + [3] * (level != "portable")
    x, new, factors = draw(rng, np.array(values, dtype), channels)
    blocks = x.reshape(2, *np.ravel([new, factors], "F"), -1)
    mean = blocks.mean(axis=tuple(range(2, 2 * len(new) + 1, 2)))
    mode, antialias = pick(rng, [("area", False), ("area", True), ("linear", False)])
    check(rng, x, np.trunc(mean + np.sign(mean) / 2), new, mode, antialias=antialias)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8"])
@seeded(20)
def test_a_vote_is_the_general_kernels(dtype, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
    labels = np.array([low, low + 1, 0, 1, 5, high // 2, high // 2 + 1, high], dtype)
    labels = pick(
        rng, [rng.permutation(labels)[: rng.integers(2, 9)], labels.repeat([999, *[1] * 7])]
    )
    x, new, _ = draw(rng, labels, [1, 1, 2, 3, 4])
    with forcing("majority"):
        expected = resize(x, new, "vote", antialias=True, channels_last=True)
    check(rng, x, expected, new, "vote", antialias=True)


@pytest.mark.parametrize(
    ("dtype", "options", "engine"),
    [
        ("u2", {"align_corners": True}, "separable"),
        ("u2", {"antialias": True}, "separable"),
        ("u2", {"mode": "bicubic"}, "separable"),
        ("u2", {"dtype": "f4"}, "separable"),
        ("i1", {}, "separable"),
        ("f4", {"mode": "vote", "antialias": True}, "majority"),
        ("?", {"mode": "vote", "antialias": True}, "majority"),
    ],
)
def test_what_is_not_a_plain_mean_or_vote_goes_elsewhere(dtype, options, engine):
    with expecting(engine, preferred="halving"):
        resize(np.ones((4, 128), dtype), (2, 64), **options)
