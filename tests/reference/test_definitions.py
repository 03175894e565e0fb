"""The references against finite differences and against SciPy, without the package."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import ndimage, signal

from tests import reference

PADDINGS = {"zeros": "grid-constant", "border": "nearest", "reflection": "reflect"}
EDGES = PADDINGS | {"mirror": "mirror", "wrap": "grid-wrap", "hard": "constant"}


def assert_gradients(forward, inputs, grad_output, gradients):
    """Compare each gradient with central differences along a few random directions."""
    rng = np.random.default_rng(0)
    step = 1e-7
    for name, value in inputs.items():
        for direction in rng.normal(size=(3, *value.shape)):
            ahead = forward(**inputs | {name: value + step * direction})
            behind = forward(**inputs | {name: value - step * direction})
            measured = np.vdot(grad_output, ahead - behind) / (2 * step)
            derived = np.vdot(getattr(gradients, name), direction)
            assert_allclose(derived, measured, rtol=1e-6, atol=1e-6, err_msg=name)


@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("padding_mode", PADDINGS)
@pytest.mark.parametrize(
    ("k", "mode"),
    [(2, "bilinear"), (2, "nearest"), (2, "bicubic"), (3, "bilinear"), (3, "nearest")],
)
def test_grid_sample_gradients(k, mode, padding_mode, align_corners):
    rng = np.random.default_rng(1)
    options = {"mode": mode, "padding_mode": padding_mode, "align_corners": align_corners}
    inputs = {
        "x": rng.normal(size=(2, 3, *(4, 5, 3)[:k])),
        "grid": rng.normal(scale=1.5, size=(2, *(6, 7, 2)[:k], k)),
    }
    grad = rng.normal(size=(2, 3, *(6, 7, 2)[:k]))
    gradients = reference.grid_sample_backward(grad, **inputs, **options)
    assert_gradients(lambda **a: reference.grid_sample(**a, **options), inputs, grad, gradients)


def test_deform_conv2d_gradients():
    rng = np.random.default_rng(2)
    options = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    size = reference.window_counts((7, 6), (3, 2), **options)
    inputs = {
        "x": rng.normal(size=(2, 6, 7, 6)),
        "offset": rng.normal(scale=2, size=(2, 3 * 2 * 6, *size)),
        "weight": rng.normal(size=(4, 3, 3, 2)),
        "bias": rng.normal(size=4),
        "mask": rng.normal(size=(2, 3 * 6, *size)),
    }
    grad = rng.normal(size=(2, 4, *size))
    gradients = reference.deform_conv2d_backward(grad, **inputs, **options)
    assert_gradients(lambda **a: reference.deform_conv2d(**a, **options), inputs, grad, gradients)


def test_windows_give_a_correlation():
    rng = np.random.default_rng(3)
    x, weight = rng.normal(size=(1, 2, 6, 7)), rng.normal(size=(1, 2, 3, 2))
    expected = signal.correlate(x, weight, "valid")
    assert_allclose(weight.ravel() @ reference.im2col(x, (3, 2))[0], expected.ravel())
    assert_allclose(reference.deform_conv2d(x, np.zeros((1, 12, 4, 6)), weight), expected)


def test_col2im_is_the_adjoint_of_im2col():
    rng = np.random.default_rng(4)
    options = {"kernel_size": (3, 2), "stride": (2, 1), "padding": (1, 2), "dilation": (1, 3)}
    x = rng.normal(size=(2, 3, 7, 6))
    columns = reference.im2col(x, **options)
    grad = rng.normal(size=columns.shape)
    assert_allclose(np.vdot(grad, columns), np.vdot(reference.col2im(grad, (7, 6), **options), x))


@pytest.mark.parametrize("padding_mode", EDGES)
@pytest.mark.parametrize(("mode", "order"), [("nearest", 0), ("bilinear", 1)])
@pytest.mark.parametrize("shape", [(5, 4), (3, 2, 6)])
def test_warp_is_map_coordinates(shape, mode, order, padding_mode):
    rng = np.random.default_rng(5)
    x = rng.normal(scale=100, size=shape)
    # Quarters of a pixel, so that there are ties.
    points = rng.integers(-60, 80, (len(shape), 2000)) / 4
    assert_allclose(
        reference.warp(x, coordinates=points, mode=mode, padding_mode=padding_mode, fill=7),
        ndimage.map_coordinates(x, points, order=order, mode=EDGES[padding_mode], cval=7),
        atol=1e-12,
    )


def test_warp_rounds_integers_as_scipy_does():
    x = np.arange(-20, 20, dtype=np.int16).reshape(5, 8)
    points = np.random.default_rng(6).integers(-4, 32, (2, 500)) / 4
    expected = ndimage.map_coordinates(x, points, order=1, mode="grid-constant")
    assert_allclose(reference.warp(x, coordinates=points), expected)


@pytest.mark.parametrize("padding_mode", EDGES)
@pytest.mark.parametrize("shape", [(19, 24), (17, 18, 20)])
def test_the_spline_is_scipys(shape, padding_mode):
    rng = np.random.default_rng(7)
    x, points = rng.normal(size=shape), rng.integers(-24, 100, (len(shape), 2000)) / 4
    assert_allclose(
        reference.warp(x, coordinates=points, mode="spline", padding_mode=padding_mode, fill=7),
        ndimage.map_coordinates(x, points, mode=EDGES[padding_mode], cval=7),
        # SciPy stands 12 pixels of padding in for these two boundary modes.
        atol=1e-6 if padding_mode in ("zeros", "border") else 1e-12,
    )


@pytest.mark.parametrize("padding_mode", [*EDGES, "extent"])
@pytest.mark.parametrize("mode", ["spline", "bicubic"])
@pytest.mark.parametrize("shape", [(1, 2), (3, 1, 2), (4, 5)])
def test_the_cubics_pass_through_the_pixels(shape, mode, padding_mode):
    x = np.random.default_rng(8).normal(size=shape)
    options = {"mode": mode, "padding_mode": padding_mode, "fill": 7}
    assert_allclose(reference.warp(x, coordinates=np.indices(shape), **options), x, atol=1e-12)


@pytest.mark.parametrize("padding_mode", PADDINGS)
def test_bicubic_is_grid_samples(padding_mode):
    rng = np.random.default_rng(9)
    x, points = rng.normal(size=(1, 2, 4, 8)), rng.integers(-40, 80, (2, 9, 50)) / 8
    grid = np.stack([(2 * points[1] + 1) / 8 - 1, (2 * points[0] + 1) / 4 - 1], axis=-1)[None]
    options = {"mode": "bicubic", "padding_mode": padding_mode}
    expected = reference.grid_sample(x, grid, **options)
    assert_allclose(reference.warp(x, coordinates=points, **options), expected, atol=1e-12)


@pytest.mark.parametrize("padding_mode", EDGES)
def test_labels_are_elected_by_one_linear_warp_each(padding_mode):
    rng = np.random.default_rng(10)
    x, points = rng.integers(0, 4, (3, 4, 5)), rng.integers(-8, 16, (3, 2000)) / 2
    theirs = {"coordinates": points, "mode": EDGES[padding_mode]}
    votes = np.array(
        [ndimage.map_coordinates(1.0 * (x == i), order=1, cval=i == 2, **theirs) for i in range(4)]
    )
    if padding_mode == "mirror":  # where SciPy's nearest alone does not always fold first
        last = np.subtract(x.shape, 1)[:, None]
        theirs["coordinates"] = last - np.abs(points % (2 * last) - last)
    near = ndimage.map_coordinates(x, order=0, cval=2, **theirs)
    near_wins = np.choose(near, votes) == votes.max(axis=0)
    ours = {"coordinates": points, "padding_mode": padding_mode, "fill": 2}
    assert_allclose(reference.warp(x, mode="label", **ours), votes.argmax(axis=0))
    expected = np.where(near_wins, near, votes.argmax(axis=0))
    assert_allclose(reference.warp(x, mode="vote", **ours), expected)
