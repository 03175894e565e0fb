"""Pillow inside cann_ops.accelerate()."""

import io
import traceback

import numpy as np
import pytest
from PIL import Image

from cann_ops import accelerate
from cann_ops._switch import probes
from cann_ops._switch.backends import pillow, tables
from cann_ops._switch.backends.pillow import pixels
from tests.cases import EXAMPLES
from tests.routes import expecting
from tests.switch import pillow_draws
from tests.switch.promise import served_shares, switched

PHOTO = Image.fromarray(np.random.default_rng(0).integers(0, 256, (300, 400, 3), np.uint8))


@pytest.fixture
def no_call_is_small(monkeypatch):
    monkeypatch.setattr(pillow, "SMALL_IMAGES", 0)
    monkeypatch.setattr(pillow, "SMALL_SAVING", 0)


def test_the_promise_around_the_thresholds():
    shares = served_shares([pillow_draws.draw(seed) for seed in range(2 * EXAMPLES)])
    assert shares[pillow.LABEL] > 0.2


def test_the_promise_on_small_images_which_are_mostly_boundary(level, no_call_is_small):
    shares = served_shares([pillow_draws.draw(seed, (4, 9000)) for seed in range(10 * EXAMPLES)])
    assert shares[pillow.LABEL] > 0.6


def test_the_promise_on_images_that_go_by_strips(no_call_is_small, monkeypatch):
    exported = pixels.exported
    monkeypatch.setattr(pixels, "_STRIP_BYTES", 0)
    monkeypatch.setattr(pillow, "exported", lambda x: exported(x) if x.height <= 99 else None)
    calls = [pillow_draws.draw(seed, (9000, 40_000)) for seed in range(2 * EXAMPLES)]
    assert served_shares(calls)[pillow.LABEL] > 0.4


def test_images_of_over_16_megabytes():
    def enlarge_and_shrink():
        return PHOTO.resize((2100, 2100), Image.Resampling.BILINEAR).resize((90, 70)).tobytes()

    with switched() as calls:
        result = enlarge_and_shrink()
    assert calls == [(pillow.LABEL, "")] * 2 and result == enlarge_and_shrink()


@pytest.mark.parametrize(("setting", "value"), [("block_size", 1 << 16), ("alignment", 64)])
def test_pillows_memory_settings(setting, value):
    before, change = getattr(Image.core, f"get_{setting}")(), getattr(Image.core, f"set_{setting}")
    with switched() as calls:
        expected = PHOTO.resize((511, 403))
        change(value)
        try:
            assert PHOTO.resize((511, 403)) == expected
        finally:
            change(before)
    assert [reason for _, reason in calls] == ["", "Pillow's block size or alignment"]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("dtype", ["u1", "i2", "f2"])
def test_a_box_of_narrow_numbers(dtype):
    call = (450, 400), Image.Resampling.BILINEAR, tuple(np.array([3, 0, 250, 200], dtype))
    with switched() as calls:
        result = PHOTO.resize(*call)
    assert calls == [(pillow.LABEL, "")] and result == PHOTO.resize(*call)


def test_a_clear_pixel_lends_no_colour(no_call_is_small):
    image = Image.new("RGBA", (2, 2), (255, 0, 0, 255))
    image.putpixel((1, 1), (0, 255, 0, 0))
    with accelerate(), expecting("byte pass"):
        assert image.resize((1, 1), Image.Resampling.BOX).getpixel((0, 0)) == (255, 0, 0, 192)


def test_a_file_is_loaded_and_the_result_is_an_ordinary_image():
    PHOTO.save(file := io.BytesIO(), "JPEG")

    def thumbnail():
        with Image.open(file) as image:
            image.thumbnail((150, 150))
            image.putpixel((0, 0), (1, 2, 3))
            return image.tobytes()

    with switched() as calls:
        result = thumbnail()
    assert calls == [(pillow.LABEL, "")] and result == thumbnail()


def test_an_error_has_pillows_traceback():
    def frames():
        with pytest.raises(ValueError, match="exceed") as caught:
            PHOTO.resize((200, 200), box=(0, 0, 401, 300))
        return [tuple(frame) for frame in traceback.extract_tb(caught.tb)]

    with accelerate():
        switched_frames = frames()
    assert switched_frames == frames()


def test_a_version_with_other_weights_keeps_its_calls(monkeypatch):
    monkeypatch.setattr(probes, "_probed", {})
    monkeypatch.setitem(tables.SUPPORTS, "LANCZOS", 2)
    with switched() as calls:
        PHOTO.resize((200, 200), Image.Resampling.LANCZOS)
    assert calls == [(pillow.LABEL, probes.DIFFERS)]
