"""Pillow, whose resizing is always antialiased. It has one thread."""

from functools import partial

import numpy as np
from PIL import Image

from benchmarks import cases
from benchmarks.helpers.timing import Contender

FILTERS = {"bilinear": Image.Resampling.BILINEAR, "bicubic": Image.Resampling.BICUBIC}


def contenders(case):
    if not isinstance(case, cases.Resize) or not case.antialias or case.align_corners:
        return
    pixels = case.as_given(case.x)
    if pixels.dtype == np.uint8 and pixels.shape == (*case.shape[:2], 3) and case.channels_last:
        call = partial(Image.fromarray(pixels).resize, case.output_shape[::-1], FILTERS[case.mode])
        yield Contender("Pillow", call, answer=lambda image: case.channels_first(np.array(image)))
