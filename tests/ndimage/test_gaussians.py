"""The Gaussian filters against SciPy's, in what its own tests leave out."""

import numpy as np
import pytest
from scipy import ndimage as scipy

from cann_ops import ndimage
from tests.cases import seeded
from tests.ndimage.definition import MODES
from tests.support import IS_X86_64, NON_FINITE, assert_close, in_any_layout, pick, random, sprinkle


def test_a_flat_image_of_bytes_loses_a_level_to_each_axis():
    assert (ndimage.gaussian_filter(np.full((30, 30), 255, np.uint8), 2.5) == 253).all()


@pytest.mark.parametrize("dtype", ["f4", "f8", "c8", "c16", "u1", "i2", "i4", "?"])
@seeded(12)
def test_any_array_gives_scipys_result(dtype, rng):
    x = random(rng, rng.integers(1, 12, rng.integers(1, 5)), dtype)
    x = sprinkle(rng, x, NON_FINITE, 0.002) if dtype[0] == "f" else x
    call = {
        "sigma": rng.choice([0, 0.4, 1, 3], x.ndim),
        "order": rng.choice([0, 0, 1, 2], x.ndim) * (dtype[0] in "fc"),
        "mode": [pick(rng, MODES) for _ in x.shape],
        "cval": 1 + 2j if dtype[0] == "c" else 1,
    }
    expected = scipy.gaussian_filter(x, **call)
    out = pick(rng, [None, in_any_layout(rng, np.empty_like(x), rng.random() < 0.5)])
    result = ndimage.gaussian_filter(in_any_layout(rng, x, rng.random() < 0.5), output=out, **call)
    assert result.dtype.name == expected.dtype.name and (out is None or result is out)
    if dtype[0] not in "fc":
        levels = 0 if IS_X86_64 else x.ndim  # Each axis truncates.
        return np.testing.assert_allclose(result * 1.0, expected * 1.0, 0, levels)
    error = 4000 * np.finfo(dtype).eps
    assert_close(result.real, expected.real.astype(float), error)
    assert_close(result.imag, expected.imag.astype(float), error)


def test_an_output_that_is_shifted_over_the_input(rng):
    memory = rng.random((41, 70))
    expected = scipy.gaussian_filter(memory[1:], 2)
    np.testing.assert_allclose(ndimage.gaussian_filter(memory[1:], 2, output=memory[:-1]), expected)


def test_scalars_and_empty_arrays():
    assert ndimage.gaussian_filter(3.0, 1) == 3
    assert ndimage.gaussian_filter(np.ones((0, 4)), 1).shape == (0, 4)


@pytest.mark.parametrize(
    ("options", "error"),
    [
        ({"sigma": (1, 2, 3)}, RuntimeError),
        ({"sigma": "1"}, TypeError),
        ({"sigma": (1, np.inf)}, OverflowError),
        ({"sigma": (1, 1e12)}, ValueError),
        ({"order": (0, -1)}, ValueError),
        ({"order": (0, 1.5)}, TypeError),
        ({"mode": ("wrap", "edge")}, RuntimeError),
        ({"radius": (1, -1)}, ValueError),
        ({"radius": (1, 2.0)}, ValueError),
        ({"axes": (0, -2)}, ValueError),
        ({"axes": 2}, ValueError),
        ({"cval": "x"}, TypeError),
    ],
    ids=str,
)
def test_a_bad_argument_for_any_axis_writes_nothing(options, error):
    out = np.full((5, 6), 7.0)
    with pytest.raises(error):
        ndimage.gaussian_filter(np.ones((5, 6)), output=out, **{"sigma": 1} | options)
    assert (out == 7).all()


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
@pytest.mark.parametrize("sigma", [0.5, 1, 2.5])
def test_the_ends_of_64_bit_integers_do_not_wrap(dtype, sigma):
    for end in np.iinfo(dtype).min, np.iinfo(dtype).max:
        blurred = ndimage.gaussian_filter(np.full((9, 40), end, dtype), sigma)
        np.testing.assert_allclose(blurred.astype(float), float(end), rtol=1e-14)
