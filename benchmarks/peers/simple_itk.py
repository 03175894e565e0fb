"""SimpleITK, with its images and transforms made beforehand."""

from functools import partial

import numpy as np
import SimpleITK as sitk

import cann_ops
from benchmarks import cases
from benchmarks.timing import Contender

sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(cann_ops.get_num_threads())

INTERPOLATORS = {
    "bilinear": sitk.sitkLinear,
    "nearest": sitk.sitkNearestNeighbor,
    "label": sitk.sitkLabelLinear,
}


def contenders(case):
    if not isinstance(case, cases.Warp) or not case.is_common:
        return
    # An image is C-ordered, with any channels last.
    vector = case.channels_last
    pixels = np.moveaxis(case.x, 0, -1) if vector else case.x
    if not pixels.flags.c_contiguous or pixels.ndim != len(case.shape) + vector:
        return
    image = sitk.GetImageFromArray(pixels, isVector=vector)
    interpolator = INTERPOLATORS[case.mode]
    # ITK lists axes in the reverse of NumPy's order.
    if case.displacement is None:
        linear, shift = case.matrix[::-1, -2::-1], case.matrix[::-1, -1]
        transform = sitk.AffineTransform(linear.ravel().tolist(), shift.tolist())
        calls = {"SimpleITK": partial(sitk.Resample, image, transform, interpolator)}
    else:
        calls = {}
        for dtype in ("float32", "float64"):
            vectors = np.stack(case.displacement[::-1], axis=-1, dtype=dtype)
            field = sitk.GetImageFromArray(vectors, isVector=True)
            call = partial(sitk.Warp, image, field, interpolator, image.GetSize())
            calls[f"SimpleITK ({dtype} vectors)"] = call

    def answer(result):
        return case.channels_first(sitk.GetArrayFromImage(result))

    for name, call in calls.items():
        yield Contender(name, call, answer=answer)
