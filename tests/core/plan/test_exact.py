"""The engines that reproduce another library's arithmetic, with their arrays at guard pages."""

import numpy as np
import pytest
from scipy import ndimage as scipy

from cann_ops import ndimage
from cann_ops._core.plan.exact import ByteWeights
from cann_ops._switch.backends import tables
from cann_ops._switch.backends.nnunet import zooming
from tests import reference
from tests.cases import seeded
from tests.routes import expecting, tracing
from tests.support import assert_close, guarded, in_any_layout, pick, poisoned, random

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

# Round a vector at each level, and round the sizes of blocks and tiles.
LENGTHS = [1, 2, 3, 4, 5, 15, 16, 17, 31, 32, 33, 63, 64, 65, 130]
MODES = ["reflect", "mirror", "nearest", "wrap", "constant"]


def shape_of(rng, long):
    shape = [pick(rng, LENGTHS), pick(rng, LENGTHS + long), pick(rng, [1, 1, 2, 3, 4])]
    return tuple(rng.permutation(shape) if rng.random() < 0.3 else shape)


def placed(rng, array):
    if rng.random() < 0.3:
        return in_any_layout(rng, array)
    order = pick(rng, [range(array.ndim)] * 3 + [rng.permutation(array.ndim)])
    return guarded(array, rng.random() < 0.5, order)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@seeded(60)
def test_a_gaussian_is_the_reference(dtype, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    x = random(rng, shape_of(rng, [300, 1100]), dtype)
    axis, order, radius = rng.integers(3), pick(rng, [0, 0, 1, 2, 3]), pick(rng, [0, 1, 4, 9, 70])
    call = (1 + radius / 4, axis, order), (pick(rng, MODES), 0.7)
    given = placed(rng, x)
    out = given if rng.random() < 0.3 else placed(rng, poisoned(x.shape, dtype))
    with expecting("correlation"):
        ndimage.gaussian_filter1d(given, *call[0], out, *call[1], radius=radius)
    assert_close(out, reference.gaussian_filter1d(x, *call[0], *call[1], radius), 1e-13)


@pytest.mark.parametrize(("shape", "sigma"), [((140_000,), 3), ((9000, 20), 1), ((40, 50), 900)])
@pytest.mark.parametrize("in_place", [False, True])
@pytest.mark.parametrize("mode", ["wrap", "reflect"])
def test_lines_that_are_cut_into_segments_and_very_wide_filters(shape, sigma, in_place, mode, rng):
    x = random(rng, shape)
    expected = scipy.gaussian_filter(x, sigma, mode=mode)
    result = ndimage.gaussian_filter(x, sigma, output=x if in_place else None, mode=mode)
    np.testing.assert_allclose(result, expected, rtol=1e-6, atol=1e-12)


@pytest.mark.parametrize("dtype", ["u1", "i1", "u2", "i2", "u4", "i4", "i8", "u8"])
@seeded(6)
def test_integers_are_truncated_after_each_axis(dtype, rng):
    x = random(rng, shape_of(rng, []), dtype) // 2
    expected = x
    for axis in range(3):
        exact = ndimage.gaussian_filter1d(expected, 1.5, axis, output=float)
        expected = np.trunc(exact).astype(dtype)
    np.testing.assert_array_equal(ndimage.gaussian_filter(placed(rng, x), 1.5), expected)


@pytest.mark.parametrize("bits", [0, 22])
@seeded(100)
def test_a_pass_of_bytes_is_its_integer_sum(bits, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    x = rng.choice(pick(rng, [256, [0, 255]]), shape_of(rng, [700, 2800])).astype(np.uint8)
    axis, name = rng.integers(3), pick(rng, tables.SUPPORTS)
    length = x.shape[axis]
    count = max(1, int(length * pick(rng, [0.02, 0.3, 0.9, 1.4, 2])))
    index, weights = tables.windowed(name, length, count, 0, length / count, False)
    used = bits or max(b for b in range(23) if int(weights.max() * 2**b + 0.5) < 2**15)
    whole = np.trunc(weights * 2**used + np.sign(weights) / 2).astype(np.int32)
    lines = np.moveaxis(x, axis, -1)
    sums = sum(lines[..., pixels] * each for pixels, each in zip(index.T, whole.T, strict=True))
    expected = np.moveaxis(np.clip((sums + 2 ** (used - 1)) >> used, 0, 255), -1, axis)
    out = placed(rng, poisoned(expected.shape, np.uint8))
    with expecting("byte pass"):
        ByteWeights(index, weights, length, bits).run(placed(rng, x), out, axis)
    np.testing.assert_array_equal(out, expected)


def zoomed(x, shape, order=1):
    factors = np.divide(shape, x.shape)
    return scipy.zoom(x, factors, float, order, "nearest", grid_mode=True)


def sizes(rng):
    """Factors such as 3/2 give ties that SciPy's rounding decides."""
    old = rng.choice([1, 2, 4, 6, 10, 17], 3)
    return old, tuple(np.maximum(old * rng.choice([0.5, 1, 1.5, 2, 3, 1.37], 3), 1).astype(int))


@pytest.fixture
def unfused():
    """SciPy's bits are ours only if its compiler has fused no product, as on x86-64."""
    x = np.random.default_rng(0).random(37)
    (index, weights), *_ = zooming._tables(x.shape, (101,), None)[0]
    if not np.array_equal(zoomed(x, (101,)), (x[index] * weights).sum(1)):
        pytest.skip("this SciPy fuses its products")


@pytest.mark.parametrize("dtype", ["i1", "u2", "i8", "f4"])
@seeded(25)
def test_a_vote_is_the_argmax_of_scipys_indicators(dtype, unfused, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    old, new = sizes(rng)
    x, ties = rng.integers(0, pick(rng, [2, 5]), old), pick(rng, ["nearest", "lowest", "highest"])
    shares = np.array([zoomed(x == label, new) for label in range(5)]).clip(0, 1)
    nearest = zoomed(x, new, 0).astype(int)
    prevails = np.take_along_axis(shares, nearest[None], 0)[0] == shares.max(0)
    out = placed(rng, poisoned(new, dtype))
    with expecting("exact labels"):
        zooming.vote(placed(rng, x.astype(dtype)), out, None, ties)
    best = 4 - shares[::-1].argmax(0) if ties == "highest" else shares.argmax(0)
    np.testing.assert_array_equal(out, np.where(prevails & (ties == "nearest"), nearest, best))


@pytest.mark.parametrize("dtype", ["f2", "f4"])
@seeded(25)
def test_scores_are_rounded_as_scipys_are(dtype, unfused, threads, rng):
    threads(pick(rng, [1, 2, 3]))
    old, new = sizes(rng)
    steps = rng.integers(-4, 5, (pick(rng, [1, 2, 7, 256]), *old)) * np.finfo(dtype).eps
    x = ((1 + steps) * pick(rng, [1, -300, 1e-5]) * pick(rng, [1, rng.random(old)])).astype(dtype)
    resized = np.array([zoomed(each.astype(float), new) for each in x]).astype(dtype)
    zooming.resize(placed(rng, x[0]), out := placed(rng, poisoned(new, dtype)), 1, None, 0)
    np.testing.assert_array_equal(out, resized[0])
    expected = resized.argmax(0)
    with tracing() as plans:
        np.testing.assert_array_equal(zooming.argmax(placed(rng, x), new, None), expected)
    assert [plan.engine for plan in plans] == ["argmax", "exact labels"]
