"""Which axes warp and resize take as spatial."""

import nibabel
import numpy as np
import PIL.Image
import pytest
from numpy.testing import assert_array_equal
from skimage.transform import AffineTransform

import cann_ops
from cann_ops import Format, Tensor
from tests.cases import covering

RED = np.full((40, 60, 3), (255, 0, 0), np.uint8)
SERIES = np.zeros((7, 8, 9, 6), np.float32, order="F")


@pytest.fixture(params=["warp", "resize", "lazy warp", "lazy resize"])
def call(request):
    """Gives the k spatial axes 5 pixels each."""
    module = cann_ops.dask if "lazy" in request.param else cann_ops

    def call(x, k=2, **options):
        if "resize" in request.param:
            return np.asarray(module.resize(x, (5,) * k, **options))
        return np.asarray(module.warp(x, matrix=np.eye(k, k + 1), output_shape=(5,) * k, **options))

    return call


@pytest.mark.parametrize(
    ("x", "k"),
    [
        (RED, 2),
        (RED[..., :1], 2),
        (np.ones((2, 5, 6, 4)), 2),
        (np.ones((5, 6, 7, 2)), 3),
        (SERIES, 3),
        (SERIES[1:, ::-2], 3),
        (SERIES[..., 0], 2),
        (np.ma.array(SERIES), 3),
        (Tensor.from_numpy(RED), 2),
    ],
)
def test_two_readings_are_refused_with_both_and_the_cure(call, x, k):
    with pytest.raises(ValueError, match="two readings") as raised:
        call(x, k)
    shape = np.asarray(x).shape
    for words in "channels_last=True", "channels_last=False", shape[-k:], shape[-k - 1 : -1]:
        assert str(words) in str(raised.value)
    assert call(x, k, channels_last=False).shape == (*shape[:-k], *[5] * k)
    assert call(x, k, channels_last=True).shape == (*shape[: -k - 1], *[5] * k, shape[-1])


@pytest.mark.parametrize(
    ("x", "k"),
    [
        (RED, 3),
        (RED.transpose(2, 0, 1), 2),
        (np.ones((4, 6, 3)), 2),
        (np.ones((9, 6, 5)), 2),
        (SERIES[..., 0][None], 3),
        (np.broadcast_to(np.ones(7), (3, 6, 7)), 2),
        (Tensor.from_numpy(np.ones((1, 8, 3, 3)), Format.NCHW), 2),
    ],
)
def test_one_reading_needs_no_argument(call, x, k):
    assert call(x, k).shape == (*np.asarray(x).shape[:-k], *[5] * k)


def test_a_nifti_series_is_refused(call, tmp_path):
    nibabel.save(nibabel.Nifti1Image(SERIES, np.eye(4)), tmp_path / "series.nii")
    image = nibabel.load(tmp_path / "series.nii")
    for x in image.dataobj, image.get_fdata():
        with pytest.raises(ValueError, match="NIfTI"):
            call(x, 3)
        assert call(x, 3, channels_last=True).shape == (5, 5, 5, 6)


@covering(
    mode=["RGB", "RGBA", "LA", "CMYK", "L", "F", "I;16B", "1"],
    size=[(60, 40), (3, 2)],
    channels_last=[None, True],
)
def test_a_pillow_image_has_its_bands_as_channels(call, mode, size, channels_last):
    image = PIL.Image.new(mode, size, "red" if len(mode) in (2, 3, 4) else 1)
    pixels = np.asarray(image)
    expected = call(pixels, channels_last=pixels.ndim == 3)
    assert_array_equal(call(image, channels_last=channels_last), expected, strict=True)


def test_a_palette_image_is_only_picked_from(call):
    image = PIL.Image.fromarray(RED).quantize()
    with pytest.raises(ValueError, match=r"palette.*convert\('RGB'\)"):
        call(image)
    for mode in "nearest", "vote":
        assert_array_equal(call(image, mode=mode), np.asarray(image)[:5, :5])


def test_a_square_matrix_on_a_photograph():
    with pytest.raises(ValueError, match="channels_last=True"):
        cann_ops.warp(RED, matrix=np.eye(3))
    assert_array_equal(cann_ops.warp(PIL.Image.fromarray(RED), matrix=np.eye(3)), RED)


@pytest.mark.parametrize("module", [cann_ops, cann_ops.dask])
def test_a_transform_in_xy_order_is_refused(module):
    transform = AffineTransform(translation=(3, 0))
    for matrix in transform, [transform]:
        with pytest.raises(TypeError, match=r"AffineTransform.*\(x, y\).*\[1, 0, 2\]"):
            module.warp(np.ones((1, 8, 8)), matrix=matrix, output_shape=(8, 8))
