"""resize by "area" and "vote" with antialias."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_array_equal

from cann_ops import resize
from cann_ops._core.plan.explain import tracing
from tests.reference._resize import vote_by_area, weights
from tests.support import LAYOUTS, REALS, poisoned, random

pytestmark = pytest.mark.kernels


def vote(x, shape, **options):
    with tracing() as plans:
        result = resize(x, shape, "vote", antialias=True, **options)
    assert "majority" in {plan.engine for plan in plans}
    return result


def test_a_block_outvotes_its_centre():
    x = np.pad(np.full((2, 2), 5), 1, constant_values=2)
    assert (resize(x, (1, 1), "vote"), vote(x, (1, 1))) == (5, 2)


def test_a_tie_goes_to_the_centre_or_else_to_the_smallest():
    assert vote([1, 9, 9, 1], (1,)) == 9
    for dtype in "i1", "i8", "f2", "f8":
        assert vote(np.array([3, 3, -1, -1, 7, -4, -4, 0], dtype), (1,)) == -4
    assert vote(np.array([2**63, 2**63, 7, 1, 1], "u8"), (1,)) == 1


def test_equal_values_are_one_label():
    assert vote([0.0, -0.0, 5, 5, -0.0], (1,)) == 0
    assert vote(np.array([1, 255, 0, 0, 7], np.uint8).view(bool), (1,))


@given(
    seed=st.integers(0, 999),
    dims=st.integers(1, 3),
    dtype=st.sampled_from(REALS),
    count=st.sampled_from([2, 5, 60]),
    layout=st.sampled_from(list(LAYOUTS)),
    last=st.booleans(),
    masked=st.booleans(),
)
def test_a_vote_is_as_defined(level, threads, seed, dims, dtype, count, layout, last, masked):
    threads(1 + seed % 3)
    rng = np.random.default_rng(seed)
    old, new = rng.integers(1, 24, dims), tuple(rng.integers(1, rng.choice([4, 30]), dims))
    x = rng.choice(random(rng, count, dtype), (3, *old))
    holes = rng.random(x.shape) < 0.3 * masked
    given, mask = (np.moveaxis(a, 0, -1).copy() if last else a for a in (x, holes))
    given = np.ma.MaskedArray(LAYOUTS[layout](given), mask) if masked else LAYOUTS[layout](given)
    result = vote(given, new, channels_last=last)
    assert result.dtype == dtype
    for found, labels, lost in zip(
        np.moveaxis(result, -1, 0) if last else result, x, holes, strict=True
    ):
        exact = labels.astype(float) if dtype.kind not in "biu" else labels
        expected = vote_by_area(exact, new, lost)
        for axis in range(dims):
            lost = np.tensordot(lost, weights(old[axis], new[axis], "area", antialias=True), (0, 1))
        kept = lost < 0.5 + 1e-9
        assert_array_equal(np.ma.getmaskarray(found), ~kept)
        assert_array_equal(np.asarray(found)[kept].astype(expected.dtype), expected[kept])


def test_a_footprint_with_a_million_labels(level):
    x = np.random.default_rng(0).permutation(1 << 20).reshape(1024, 1024)
    x[0, 0] = x[-1, -1]
    assert vote(x, (1, 1)) == x[0, 0]


def test_long_rows_into_another_type_or_over_the_input(level):
    x = np.random.default_rng(0).integers(0, 3, (5, 3001), np.int16)
    expected = vote_by_area(x, (2, 1300))
    out = poisoned((1300, 2), np.float32).T
    assert_array_equal(vote(x, (2, 1300), dtype=np.float32, out=out), expected)
    assert_array_equal(vote(x, (2, 1300), out=x[3:, ::-1][:, :1300]), expected)


def test_the_mean_is_weighted_by_overlap():
    assert resize([0, 90, 0], (2,), "area", antialias=True).tolist() == [30, 30]


@pytest.mark.parametrize("count", [1, 16])
def test_footprints_whose_tallies_no_memory_holds(threads, count):
    threads(count)
    x = np.broadcast_to(np.int64(0), (2**29, 2**28))
    with pytest.raises(MemoryError):
        resize(x, (2, 1), "vote", antialias=True)
