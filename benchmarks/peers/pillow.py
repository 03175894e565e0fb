"""Pillow, whose resizing is always antialiased. It has one thread."""

from functools import partial

import numpy as np
from PIL import Image

from benchmarks import cases
from benchmarks.helpers.timing import Contender

FILTERS = {mode: Image.Resampling[mode.upper()] for mode in ("bilinear", "bicubic", "lanczos")}


def resize_each(case):
    def resize(image):
        return image.resize(case.output_shape[::-1], FILTERS[case.mode])

    yield Contender("Pillow", lambda: case.each(lambda x: np.asarray(resize(Image.fromarray(x)))))
    yield Contender(
        "Pillow (its own images)",
        partial(case.each, resize, [Image.fromarray(x) for x in case.items]),
        answer=lambda images: [np.asarray(image) for image in images],
        prepared=True,
    )


def contenders(case):
    # A fourth channel would be taken for alpha, and multiplied into the others.
    if isinstance(case, cases.Resizes) and case.antialias and case.x.shape[2:] != (4,):
        yield from resize_each(case)
    if not isinstance(case, cases.Resize) or not case.antialias or case.align_corners:
        return
    pixels = case.as_given(case.x)
    if pixels.dtype == np.uint8 and pixels.shape == (*case.shape[:2], 3) and case.channels_last:
        call = partial(Image.fromarray(pixels).resize, case.output_shape[::-1], FILTERS[case.mode])
        yield Contender("Pillow", call, answer=lambda image: case.channels_first(np.array(image)))
