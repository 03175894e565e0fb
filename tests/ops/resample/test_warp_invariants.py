"""What must hold of warp whatever the arguments, with positions that no binary fraction holds."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import cann_ops
from tests.ops.calls import BLENDS, EDGES, PICKS, ROUNDINGS, Warp
from tests.ops.test_properties import in_any_layout
from tests.support import FLOATS, REALS, assert_close, assert_same_bits, epsilon, poisoned, random

pytestmark = pytest.mark.usefixtures("level")

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)
seeds = st.integers(0, 2**16).map(np.random.default_rng)
channel_shapes = st.sampled_from([(), (1, 2), (1, 3), (2, 4), (1, 17)])


def shapes(k):
    """Mostly small, and now and then large enough for the shortcuts."""
    small = st.tuples(*[st.integers(1, 7)] * (k - 1), st.integers(1, 40))
    return st.one_of(*[small] * 3, st.just((67, 131) if k == 2 else (17, 19, 29)))


@st.composite
def decimal_calls(draw, mode):
    """Tenths put many positions on a tie, give or take their rounding."""
    k, rng = draw(st.integers(2, 3)), draw(seeds)
    shape, size = (*draw(channel_shapes), *draw(shapes(k))), draw(shapes(k))
    source, dtype = draw(st.sampled_from(["matrix", *Warp.SOURCES])), draw(st.sampled_from(REALS))
    call = Warp(shape, size, source, dtype, mode, padding_mode=draw(st.sampled_from(EDGES)), fill=1)
    call = call.map(lambda a: a * a.dtype.type(0.4), ["displacement", "coordinates"])
    if "matrix" not in call.arguments:
        return call
    matrix = np.eye(k + 1)
    matrix[:k] += rng.integers(-7, 8, (k, k + 1)) / 10 * (rng.random((k, k + 1)) < 0.6)
    matrix[k, :k] = rng.integers(-2, 3, k) / 100 * draw(st.sampled_from([0, 0, 1]))
    return call.replace(matrix=matrix, output_shape=size)


@every_mode
@given(data=st.data())
def test_layout_does_not_matter(mode, data):
    call = data.draw(decimal_calls(mode))
    expected = call.run()
    last = call.with_channels and data.draw(st.booleans())
    other = call.channels_last() if last else call
    shape = np.moveaxis(expected, 1, -1).shape if last else expected.shape
    out = in_any_layout(data.draw, poisoned(shape, expected.dtype))
    other.map(lambda array: in_any_layout(data.draw, array)).run(out=out)
    result = call.channels_first(out) if last else out
    if mode in PICKS:
        assert_same_bits(result, expected)
    elif expected.dtype.kind == "b":
        clear = np.abs(call.run(dtype=np.float32) - 0.5) > call.error()
        assert_same_bits(result[clear], expected[clear])
    else:
        # Each of the two is within the error and one rounding of the truth.
        step = np.abs(np.spacing(expected)) if expected.dtype in FLOATS else 1
        difference = np.abs(result.astype(np.float64) - expected.astype(np.float64))
        assert (difference <= 2 * call.error() + np.float64(step)).all()


@every_mode
@pytest.mark.parametrize("edge", ["zeros", "border", "reflection"])
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_layout_does_not_move_the_horizon(mode, edge, dtype):
    # On paper the divisor is 0 where the indices sum to 50, and all three rows are 0 at (20, 30).
    matrix = [[0.3, -0.1, -3], [0.1, 0.7, -23], [-0.02, -0.02, 1]]
    x = np.random.default_rng(0).integers(0, 4, (67, 131)).astype(dtype)
    options = {"matrix": matrix, "mode": mode, "padding_mode": edge, "output_shape": x.shape}
    expected = cann_ops.warp(x, **options)
    result = cann_ops.warp(x, **options, out=poisoned(x.shape[::-1], dtype).T)
    assert_close(result, expected.astype(np.float64), 0 if mode in PICKS else 1e-4)


@every_mode
@given(data=st.data())
def test_thread_count_does_not_matter(mode, threads, data):
    call = data.draw(decimal_calls(mode))
    if call.with_channels and data.draw(st.booleans()):
        call = call.channels_last()
    threads(1)
    alone = call.run()
    threads(data.draw(st.sampled_from([2, 3, 7])))
    assert_same_bits(call.run(), alone)


@every_mode
@given(data=st.data())
def test_a_constant_stays_constant(mode, data):
    call = data.draw(decimal_calls(mode))
    dtype = call["x"].dtype
    value = random(data.draw(seeds), 1, dtype)[0]
    if dtype.kind in "iu" and dtype.itemsize == 8:
        value >>= 20  # These blend in float64.
    call = call.replace(x=np.full_like(call["x"], value), fill=value)
    if call.with_channels and data.draw(st.booleans()):
        call = call.channels_last()
    result = call.run()
    if mode in ("spline", "bicubic") and dtype in (np.float32, np.float64):
        error = ROUNDINGS[mode] * epsilon(dtype) * abs(value)
        assert_close(result, np.full(result.shape, value, np.float64), error)
    else:
        assert_same_bits(result, np.full(result.shape, value))


@every_mode
@given(data=st.data())
def test_the_identity_up_to_rounding_loses_nothing(mode, data):
    """So do flips and quarter turns, whether alone, in a stack or with a displacement of 0."""
    draw = data.draw
    k, rng, dtype = draw(st.integers(2, 3)), draw(seeds), draw(st.sampled_from(FLOATS))
    x = random(rng, (2, *draw(shapes(k))), dtype)
    order = draw(st.sampled_from(list(itertools.permutations(range(k)))))
    flips = np.array(draw(st.tuples(*[st.booleans()] * k)))
    exact = np.eye(k + 1)
    exact[:k, :k] = np.diag(1 - 2 * flips)[:, order]
    exact[:k, k] = flips * np.subtract(x.shape[1:], 1)
    expected = np.flip(x, tuple(1 + np.flatnonzero(flips))).transpose(0, *np.add(order, 1))

    scanner = np.eye(k + 1)
    scanner[:k] += rng.normal(size=(k, k + 1)) * ([0.1] * k + [100])
    matrix = (np.linalg.inv(scanner) @ (scanner @ exact))[: k + draw(st.booleans())]
    source = draw(st.sampled_from(["alone", "stack", "displacement"]))
    result = cann_ops.warp(
        in_any_layout(draw, x),
        matrix=[matrix, matrix] if source == "stack" else matrix,
        displacement=np.zeros((k, *expected.shape[1:])) if source == "displacement" else None,
        output_shape=expected.shape[1:],
        channels_last=False,
        mode=mode,
        padding_mode=draw(st.sampled_from(EDGES)),
        fill=np.nan,
    )
    if mode == "spline" and source != "alone":
        assert_close(result, expected.astype(np.float64), 4 * ROUNDINGS[mode] * epsilon(dtype))
    else:
        assert_same_bits(result, expected)


@pytest.mark.parametrize("mode", PICKS)
@given(data=st.data())
def test_ties_of_a_decimal_matrix_fall_as_on_paper(mode, data):
    call = data.draw(decimal_calls(mode).filter(lambda call: call.arrays.keys() == {"x", "matrix"}))
    call = call.replace(matrix=call["matrix"][:-1])
    # Votes are summed in float32, so that nearly equal ones may count as equal.
    result, strict, loose = call.run(), call.define(), call.define(tie=4e-6)
    assert_same_bits(result, np.where(result == loose, loose, strict))


@pytest.mark.parametrize("mode", ["label", "vote"])
@pytest.mark.parametrize("dtype", ["i2", "i4", "i8", "f4", "f8"])
@pytest.mark.parametrize("width", [30, 6000])
def test_the_type_of_the_labels_does_not_matter(mode, dtype, width):
    # At thirds of a pixel, one corner's 4/9 ties with two corners' 2/9.
    x = np.random.default_rng(0).integers(0, 4, (3, width), np.uint8)
    options = {"matrix": np.eye(2, 3) / 3, "output_shape": (7, 3 * width), "mode": mode}
    expected = cann_ops.warp(x, **options)
    assert_same_bits(cann_ops.warp(x.astype(dtype), **options), expected.astype(dtype))
