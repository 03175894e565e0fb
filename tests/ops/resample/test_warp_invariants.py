"""What must hold of warp whatever the arguments, with positions that no binary fraction holds."""

import numpy as np
import pytest

import cann_ops
from cann_ops._core.plan.explain import tracing
from tests.cases import covering, seeded
from tests.ops.calls import BLENDS, EDGES, PICKS, ROUNDINGS, Warp
from tests.routes import forcing
from tests.support import (
    FLOATS,
    REALS,
    assert_close,
    assert_same_bits,
    epsilon,
    in_any_layout,
    pick,
    poisoned,
    random,
)

pytestmark = [pytest.mark.kernels, pytest.mark.usefixtures("level")]

every_mode = pytest.mark.parametrize("mode", BLENDS + PICKS)


@pytest.fixture(params=["sampler", "copy"], ids=["sampler", "shortcuts"])
def each_route(request):
    """The sampler alone, and then whichever other engine can serve a call, however small it is."""
    with forcing("sampler") if request.param == "sampler" else tracing("copy") as plans:
        yield plans


def some_shape(rng, k):
    """Mostly one tile of points, and now and then several."""
    if rng.random() < 0.15:
        return (23, 67) if k == 2 else (7, 9, 29)
    return (*rng.integers(1, 8, k - 1).tolist(), int(rng.integers(1, 41)))


def decimal_call(rng, mode, sources=("matrix", *Warp.SOURCES)):
    """Tenths put many positions on a tie, give or take their rounding."""
    k, channels = pick(rng, [2, 3]), pick(rng, [(), (1, 2), (1, 3), (2, 4), (1, 17)])
    shape, size = (*channels, *some_shape(rng, k)), some_shape(rng, k)
    options = {"padding_mode": pick(rng, EDGES), "fill": 1}
    call = Warp(shape, size, pick(rng, sources), pick(rng, REALS), mode, **options)
    call = call.map(lambda a: a * a.dtype.type(0.4), ["displacement", "coordinates"])
    if "matrix" not in call.arguments:
        return call
    matrix, changes = np.eye(k + 1), rng.random((k, k + 1)) < 0.6
    if rng.random() < 0.5:  # The axes stay independent, so that tables can serve.
        changes[:, :k] &= np.eye(k, dtype=bool)
    matrix[:k] += rng.integers(-7, 8, (k, k + 1)) / 10 * changes
    matrix[k, :k] = rng.integers(-2, 3, k) / 100 * pick(rng, [0, 0, 1])
    return call.replace(matrix=matrix, output_shape=size)


@every_mode
@seeded(15)
def test_layout_does_not_matter(mode, each_route, rng):
    call = decimal_call(rng, mode)
    expected = call.run()
    last = call.with_channels and rng.random() < 0.5
    other = call.channels_last() if last else call
    shape = np.moveaxis(expected, 1, -1).shape if last else expected.shape
    out = in_any_layout(rng, poisoned(shape, expected.dtype))
    other.map(lambda array: in_any_layout(rng, array)).run(out=out)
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


@covering(every_mode, edge=["zeros", "border", "reflection"], dtype=[np.float32, np.float64])
def test_layout_does_not_move_the_horizon(mode, edge, dtype):
    # On paper the divisor is 0 where the indices sum to 50, and all three rows are 0 at (20, 30).
    matrix = [[0.3, -0.1, -3], [0.1, 0.7, -23], [-0.02, -0.02, 1]]
    x = np.random.default_rng(0).integers(0, 4, (67, 131)).astype(dtype)
    options = {"matrix": matrix, "mode": mode, "padding_mode": edge, "output_shape": x.shape}
    expected = cann_ops.warp(x, **options)
    result = cann_ops.warp(x, **options, out=poisoned(x.shape[::-1], dtype).T)
    assert_close(result, expected.astype(np.float64), 0 if mode in PICKS else 1e-4)


@every_mode
@seeded(15)
def test_thread_count_does_not_matter(mode, each_route, threads, rng):
    call = decimal_call(rng, mode)
    if call.with_channels and rng.random() < 0.5:
        call = call.channels_last()
    threads(1)
    alone = call.run()
    threads(pick(rng, [2, 3, 7]))
    assert_same_bits(call.run(), alone)


@every_mode
@seeded(15)
def test_a_constant_stays_constant(mode, each_route, rng):
    call = decimal_call(rng, mode)
    dtype = call["x"].dtype
    value = random(rng, 1, dtype)[0]
    if dtype.kind in "iu" and dtype.itemsize == 8:
        value >>= 20  # These blend in float64.
    call = call.replace(x=np.full_like(call["x"], value), fill=value)
    if call.with_channels and rng.random() < 0.5:
        call = call.channels_last()
    result = call.run()
    if mode in ("spline", "bicubic") and dtype in (np.float32, np.float64):
        error = ROUNDINGS[mode] * epsilon(dtype) * abs(value)
        assert_close(result, np.full(result.shape, value, np.float64), error)
    else:
        assert_same_bits(result, np.full(result.shape, value))


@every_mode
@seeded(15)
def test_the_identity_up_to_rounding_loses_nothing(mode, each_route, rng):
    """So do flips and transposes, whether alone, in a stack or with a displacement of 0."""
    k, dtype = pick(rng, [2, 3]), pick(rng, FLOATS)
    x = random(rng, (2, *some_shape(rng, k)), dtype)
    order = rng.permutation(k)
    flips = rng.random(k) < 0.5
    exact = np.eye(k + 1)
    exact[:k, :k] = np.diag(1 - 2 * flips)[:, order]
    exact[:k, k] = flips * np.subtract(x.shape[1:], 1)
    expected = np.flip(x, tuple(1 + np.flatnonzero(flips))).transpose(0, *np.add(order, 1))

    scanner = np.eye(k + 1)
    scanner[:k] += rng.normal(size=(k, k + 1)) * ([0.1] * k + [100])
    matrix = (np.linalg.inv(scanner) @ (scanner @ exact))[: k + rng.integers(2)]
    source = pick(rng, ["alone", "stack", "displacement"])
    result = cann_ops.warp(
        in_any_layout(rng, x),
        matrix=[matrix, matrix] if source == "stack" else matrix,
        displacement=np.zeros((k, *expected.shape[1:])) if source == "displacement" else None,
        output_shape=expected.shape[1:],
        channels_last=False,
        mode=mode,
        padding_mode=pick(rng, EDGES),
        fill=np.nan,
    )
    if mode == "spline" and source != "alone":
        assert_close(result, expected.astype(np.float64), 4 * ROUNDINGS[mode] * epsilon(dtype))
    else:
        assert_same_bits(result, expected)


@pytest.mark.parametrize("mode", PICKS)
@seeded(15)
def test_ties_of_a_decimal_matrix_fall_as_on_paper(mode, each_route, rng):
    call = decimal_call(rng, mode, ["matrix"])
    call = call.replace(matrix=call["matrix"][:-1])
    # Votes are summed in float32, so that nearly equal ones may count as equal.
    result, strict, loose = call.run(), call.define(), call.define(tie=4e-6)
    assert_same_bits(result, np.where(result == loose, loose, strict))


@covering(mode=["label", "vote"], dtype=["i2", "i4", "i8", "f4", "f8"], width=[30, 6000])
def test_the_type_of_the_labels_does_not_matter(mode, dtype, width):
    # At thirds of a pixel, one corner's 4/9 ties with two corners' 2/9.
    x = np.random.default_rng(0).integers(0, 4, (3, width), np.uint8)
    options = {"matrix": np.eye(2, 3) / 3, "output_shape": (7, 3 * width), "mode": mode}
    expected = cann_ops.warp(x, **options)
    assert_same_bits(cann_ops.warp(x.astype(dtype), **options), expected.astype(dtype))
