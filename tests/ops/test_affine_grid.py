"""The kernel under `cann_ops.torch.affine_grid` and aclnnAffineGrid."""

import math
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from cann_ops.ops import _affine_grid
from tests import reference
from tests.cases import covering
from tests.support import (
    FLOATS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_nothing_written_around,
    assert_same_bits,
    epsilon,
    guarded,
    largest,
    place,
    poisoned,
    random,
)

pytestmark = pytest.mark.usefixtures("level")


def both_passes(size, dtype, align_corners=False, arrange=place):
    """Check the grid and the gradient, with every array arranged so, and return them."""
    rng, dtype = np.random.default_rng(0), np.dtype(dtype)
    theta_shape, shape = _affine_grid.shapes_for(size)
    theta, upstream = (arrange(random(rng, each, dtype)) for each in (theta_shape, shape))
    grid, gradient = (arrange(poisoned(each, dtype)) for each in (shape, theta_shape))
    plan = _affine_grid.plan(theta_shape, dtype, size, align_corners)
    _affine_grid.run(plan, theta, grid)
    _affine_grid.run_backward(plan, upstream, gradient)
    exact = reference.affine_grid(theta, size, align_corners)
    assert_close(grid, exact, 8 * epsilon(dtype) * largest(theta))
    exact = reference.affine_grid_backward(upstream, size, align_corners)
    error = 4 * epsilon(dtype) * largest(upstream) * math.sqrt(math.prod(size[2:]))
    assert_close(gradient, exact, error)
    return grid, gradient


@pytest.mark.kernels
@covering(dtype=FLOATS, others=[(3,), (2, 3)])
def test_rows_of_every_length_round_three_vectors(dtype, others):
    for width in *range(1, 35), 47, 48, 49:
        grid, _ = both_passes((2, 1, *others, width), dtype, width % 2 == 0)
        assert_nothing_written_around(grid)


@pytest.mark.kernels
@covering(
    dtype=[np.float32, np.float64],
    spatial=[
        (2, 3071),
        (2, 3072),
        (1, 2, 3073),
        (1, 2, 6145),
        (1, 12300),
        (97, 64),
        (5, 41, 33),
        (6200, 1),
    ],
)
def test_pieces_give_the_same_bits_at_every_thread_count(spatial, dtype, threads):
    threads(1)
    expected = both_passes((2, 1, *spatial), dtype)
    threads(3)
    for array, same in zip(both_passes((2, 1, *spatial), dtype), expected, strict=True):
        assert_same_bits(array, same)


@pytest.mark.kernels
@pytest.mark.parametrize("layout", WRITABLE_LAYOUTS)
def test_any_layout(layout):
    for array in both_passes((2, 3, 2, 4, 5), np.float32, True, WRITABLE_LAYOUTS[layout]):
        assert_nothing_written_around(array)


@pytest.mark.kernels
@given(
    spatial=st.lists(st.integers(1, 20), min_size=2, max_size=3),
    batch=st.integers(1, 3),
    dtype=st.sampled_from(FLOATS),
    align_corners=st.booleans(),
    at_end=st.booleans(),
)
def test_any_grid_beside_guard_pages(spatial, batch, dtype, align_corners, at_end):
    def guard(array):
        return guarded(array, at_end, range(array.ndim))

    both_passes((batch, 1, *spatial), dtype, align_corners, guard)


@pytest.mark.kernels
def test_a_nan_stays_in_its_item_and_component():
    size, dtype = (2, 1, 3, 5), np.dtype(np.float32)
    plan = _affine_grid.plan((2, 2, 3), dtype, size, False)
    theta, grid = np.ones((2, 2, 3), dtype), np.empty(plan.shape, dtype)
    theta[1, 0, 2] = np.nan
    _affine_grid.run(plan, theta, grid)
    assert np.isnan(grid).mean(axis=(1, 2)).tolist() == [[0, 0], [1, 0]]
    _affine_grid.run_backward(plan, grid, theta)
    assert np.isnan(theta).mean(axis=2).tolist() == [[0, 0], [1, 0]]


def test_nothing_large_outlives_a_call():
    tracemalloc.start()
    both_passes((1, 1, 1, 300_000), "f4")
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 1 << 20
