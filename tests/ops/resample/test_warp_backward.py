"""The gradients of warp, against differences of the float64 reference."""

import numpy as np
import pytest
from scipy import ndimage

from cann_ops.ops.resample._warp_backward import warp_backward
from tests.cases import covering

pytestmark = pytest.mark.kernels

MODES = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect"}


def loss(weights, x, matrix, displacement, padding_mode, fill):
    """x is [n, channel, ...], and the matrix is one or a stack of n."""
    index = np.indices(weights.shape[2:]) + (0 if displacement is None else displacement)
    matrices = np.eye(len(index), len(index) + 1) if matrix is None else matrix
    total = 0
    for n, each in enumerate(np.broadcast_to(matrices, (len(x), *matrices.shape[-2:]))):
        positions = np.tensordot(each, [*index, np.ones(index.shape[1:])], 1)
        for weight, plane in zip(weights[n], x[n], strict=True):
            samples = ndimage.map_coordinates(
                plane, positions, order=1, mode=MODES[padding_mode], cval=fill
            )
            total += (weight * samples).sum()
    return total


def arguments(spatial, points, channels, source, seed=0):
    rng, dims = np.random.default_rng(seed), len(spatial)
    stack = (2,) if "stack" in source else ()
    matrix = np.eye(dims, dims + 1) * [*np.divide(spatial, points), 0]
    matrix = matrix + rng.normal(0, 0.1, (*stack, dims, dims + 1))
    return rng.normal(size=(2, channels, *points)), {
        "x": rng.normal(size=(2, channels, *spatial)),
        "matrix": None if source == "field" else matrix,
        "displacement": rng.normal(size=(dims, *points)) if "field" in source else None,
    }


@covering(
    pytest.mark.parametrize(
        ("spatial", "points", "channels"),
        [
            ((5, 7), (6, 17), 1),
            ((1, 2), (3, 4), 17),
            ((9, 30), (2, 257), 2),
            ((4, 3, 6), (3, 9, 33), 3),
        ],
    ),
    source=["matrix", "stack", "field", "matrix, field", "stack, field"],
    padding_mode=MODES,
)
def test_gradients_are_the_slopes_of_the_loss(
    level, spatial, points, channels, padding_mode, source
):
    weights, given = arguments(spatial, points, channels, source)
    gradients = warp_backward(weights, padding_mode=padding_mode, fill=2.5, **given)
    for name, value in given.items():
        gradient = getattr(gradients, name)
        if value is None:
            assert gradient is None
            continue
        step = np.random.default_rng(1).normal(size=value.shape) * 1e-8
        ahead, behind = (
            loss(weights, **{**given, name: moved}, padding_mode=padding_mode, fill=2.5)
            for moved in (value + step, value - step)
        )
        size = np.abs(gradient * step).sum()
        assert (gradient * step).sum() == pytest.approx(
            (ahead - behind) / 2, abs=1e-5 * size + 1e-13
        )


@pytest.mark.parametrize("source", ["matrix", "stack, field"])
def test_float32_agrees_and_ignores_the_thread_count(level, threads, source):
    weights, given = arguments((20, 21, 22), (19, 23, 37), 1, source)
    given["x"], weights = given["x"].astype("f4"), weights.astype("f4")
    expected = warp_backward(weights, **{**given, "x": given["x"].astype("f8")})
    results = []
    for count in 1, 2, 5:
        threads(count)
        results.append(warp_backward(weights, **given))
    for right, first, *others in zip(expected, *results, strict=True):
        if right is not None:
            np.testing.assert_allclose(first, right, rtol=0, atol=1e-5 * np.abs(right).max())
            assert all(np.array_equal(first, other) for other in others)


@pytest.mark.parametrize("fill", [np.nan, np.inf])
def test_a_blended_fill_that_is_not_finite_spoils_the_gradient_of_its_point(level, fill):
    x, field = np.arange(40.0).reshape(2, 4, 5), np.full((2, 4, 5), 0.5)
    incoming = np.ones(x.shape)
    incoming[1, 3, :2] = 0
    found = warp_backward(incoming, x, displacement=field, fill=[1, fill])
    expected = warp_backward(incoming, x, displacement=field, fill=[1, 0])
    expected.displacement[:, 3, 2:] = expected.displacement[:, :, 4] = np.nan
    np.testing.assert_array_equal(found.displacement, expected.displacement)
    np.testing.assert_array_equal(found.x, expected.x)
    shift = np.array([[1, 0, 0.5], [0, 1, 0.5]])
    assert np.isnan(warp_backward(incoming, x, matrix=shift, fill=fill).matrix).all()
    incoming[:, 3] = incoming[..., 4] = 0
    assert np.isfinite(warp_backward(incoming, x, matrix=shift, fill=fill).matrix).all()


def test_wild_points_add_nothing(level):
    weights, given = arguments((6, 6), (4, 5), 1, "matrix, field")
    given["displacement"][:, 0, :3] = 1e6
    expected = warp_backward(weights, **given)
    given["displacement"][0, 0, :3] = np.nan, np.inf, -1e300
    for found, right in zip(warp_backward(weights, **given), expected, strict=True):
        np.testing.assert_array_equal(found, right)


def test_no_points_give_zeros():
    gradients = warp_backward(np.ones((0, 3)), np.ones((2, 2), "f2"), matrix=np.eye(2, 3))
    assert gradients.x.dtype == "f2" and gradients.x.tolist() == [[0, 0], [0, 0]]
    assert gradients.matrix.tolist() == [[0, 0, 0], [0, 0, 0]]
