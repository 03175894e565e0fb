"""fast_image_resize, through cykooz-resizer. Its convolutions are always antialiased."""

import numpy as np
from cykooz_resizer import FilterType, ImageData, PixelType, ResizeAlg, ResizeOptions, Resizer

from benchmarks import cases
from benchmarks.helpers.timing import Contender

FILTERS = {"bilinear": FilterType.bilinear, "bicubic": FilterType.catmull_rom}
PIXELS = {(): PixelType.U8, (3,): PixelType.U8x3, (4,): PixelType.U8x4}


def contenders(case):
    if not isinstance(case, cases.Resizes) or not case.antialias:
        return
    resizer, channels = Resizer(), case.x.shape[2:]
    options = ResizeOptions(ResizeAlg.convolution(FILTERS[case.mode]), use_alpha=False)

    def from_array(x):
        return ImageData(x.shape[1], x.shape[0], PIXELS[channels], x.tobytes())

    def to_array(image):
        return np.frombuffer(image.get_buffer(), np.uint8).reshape(*case.output_shape, *channels)

    def resize(image):
        result = ImageData(*case.output_shape[::-1], PIXELS[channels])
        resizer.resize(image, result, options)
        return result

    images = [from_array(x) for x in case.items]
    yield Contender(
        "fast_image_resize", lambda: case.each(lambda x: to_array(resize(from_array(x))))
    )
    yield Contender(
        "fast_image_resize (its own images)",
        lambda: case.each(resize, images),
        answer=lambda results: [to_array(image) for image in results],
        prepared=True,
    )
