"""Random calls of Pillow's resize and thumbnail."""

from functools import partial

import numpy as np
from PIL import Image

from tests.switch.promise import Drawn, assert_close, pick, shape_of, spoil

MODES = "RGB RGB RGB RGB RGBA RGBA L L LA F F CMYK YCbCr HSV LAB RGBX 1 P I I;16".split()  # noqa: SIM905
BAD = [None, "x", -1, 0.5, (0, 5), (5,), (2.5, 4), (1, 2, 3, 4e9), (5, 5, 1, 1), (-1, 0, 3, 3)]


def _image(rng, mode, size):
    count = len(Image.new(mode, size).tobytes())
    data = rng.choice(pick(rng, 256, 256, [0, 255]), count).astype(np.uint8)
    if mode == "F":
        data = rng.standard_normal(count // 4).astype(np.float32)
        data = spoil(rng, data, [np.nan, np.inf, 3e38]) if rng.random() < 0.2 else data
    if rng.random() < 0.3:  # Some modes then map the buffer, here upside down.
        image = Image.frombuffer(mode, size, data.tobytes(), "raw", mode, 0, -1)
    else:
        image = Image.frombytes(mode, size, data.tobytes())
    image.info["comment"] = "kept"
    return image


def _run(image, name, call):
    if name == "resize":
        return (image.resize(**call),)
    image = image.copy()
    image.thumbnail(**call)
    return (image,)


def _judge(ours, theirs):
    (ours,), (theirs,) = ours, theirs
    for name in "__class__", "mode", "size", "info", "readonly", "format":
        assert getattr(ours, name) == getattr(theirs, name)
    if ours.mode == "F":
        return assert_close(np.asarray(ours), np.asarray(theirs), 2e-6)
    assert ours.tobytes() == theirs.tobytes()
    if ours.mode == "RGB":  # the byte that pads a pixel
        assert ours.tobytes("raw", "RGBX") == theirs.tobytes("raw", "RGBX")


def draw(seed, sizes=(2_000, 400_000), bad_share=0.05):
    rng = np.random.default_rng(seed)
    old = shape_of(rng, 2, np.exp(rng.uniform(*np.log(sizes))))
    image, name = _image(rng, pick(rng, *MODES), old), pick(rng, *["resize"] * 5, "thumbnail")
    factors = rng.choice([0.03, 0.25, 0.5, 2 / 3, 1, 1.5, 2, *rng.uniform(0.1, 2, 4)], 2)
    call = {
        "size": tuple(np.ceil(pick(rng, factors, factors[:1]) * old).astype(int).tolist()),
        "resample": pick(rng, *Image.Resampling),
        "reducing_gap": pick(rng, None, None, None, 1.0, 2.5),
    }
    if name == "resize" and rng.random() < 0.4:
        step = pick(rng, 1, 0.5, 0.1, 1e-6)
        edges = np.sort(rng.random((2, 2)), 0) * old // step * step
        call["box"] = tuple(edges.ravel().tolist())
    if rng.random() < bad_share:
        call[pick(rng, *call)] = pick(rng, *BAD)
    text = f"seed {seed}: {name} {image.mode} {old} mapped {image.readonly} {call}"
    return Drawn("PIL.Image.resize", text, partial(_run, image, name, call), _judge)
