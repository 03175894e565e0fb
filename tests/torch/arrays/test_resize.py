"""resize gives the result of PyTorch's interpolate."""

import numpy as np
import pytest
import torch
from torch.nn.functional import interpolate

from cann_ops import resize

pytestmark = pytest.mark.torch

LENGTHS = [1, 2, 3, 4, 7, 12, 25, 200]
LINEAR = {1: "linear", 2: "bilinear", 3: "trilinear"}


def compare(old, new, mode, **options):
    x = np.random.default_rng(0).normal(size=(2, 3, *old))
    expected = interpolate(torch.from_numpy(x), new, mode=mode, **options)
    actual = resize(x, new, mode, **options)
    np.testing.assert_allclose(actual, expected, rtol=0, atol=1e-12, err_msg=f"{old} to {new}")


@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
@pytest.mark.parametrize("align_corners", [False, True])
@pytest.mark.parametrize("antialias", [False, True])
def test_images(mode, align_corners, antialias):
    for old in LENGTHS:
        for new in LENGTHS:
            compare((old, 9), (new, 5), mode, align_corners=align_corners, antialias=antialias)
            compare((6, old), (6, new), mode, align_corners=align_corners, antialias=antialias)


@pytest.mark.parametrize("dims", [1, 2, 3])
def test_every_rank(dims):
    for old, new in ((5, 14, 9), (8, 3, 20)), ((1, 2, 150), (3, 1, 2)):
        compare(old[-dims:], new[-dims:], "area")
        for align_corners in False, True:
            compare(old[-dims:], new[-dims:], LINEAR[dims], align_corners=align_corners)


def test_area():
    for old in LENGTHS:
        for new in LENGTHS:
            compare((old,), (new,), "area")


def test_a_photo_is_within_a_level():
    x = np.random.default_rng(0).integers(0, 256, (1, 216, 384, 3), np.uint8)
    given = torch.from_numpy(x).permute(0, 3, 1, 2)
    expected = interpolate(given, (54, 96), mode="bilinear", antialias=True).permute(0, 2, 3, 1)
    actual = resize(x, (54, 96), antialias=True, channels_last=True)
    assert np.abs(actual.astype(int) - expected.numpy()).max() <= 1
