"""SimpleITK, with its images and transforms made beforehand."""

from functools import partial

import numpy as np
import SimpleITK as sitk

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender

sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(cann_ops.get_num_threads())

INTERPOLATORS = {
    "bilinear": sitk.sitkLinear,
    "nearest": sitk.sitkNearestNeighbor,
    "spline": sitk.sitkBSpline,
    "label": sitk.sitkLabelLinear,
}


def contenders(case):
    match case:
        case cases.Warp() if case.is_common:
            calls = warps
        # ITK has no mirror boundary mode, so its splines serve only where every point is inside.
        case cases.Resize() if case.align_corners and not case.antialias:
            calls = zooms
        case _:
            return
    # An image is C-ordered, with any channels last.
    pixels, vector = case.as_given(case.x), case.channels_last
    if not pixels.flags.c_contiguous or pixels.ndim != len(case.shape) + vector:
        return
    if case.mode not in INTERPOLATORS:
        return

    def answer(result):
        return case.channels_first(sitk.GetArrayFromImage(result))

    image = sitk.GetImageFromArray(pixels, isVector=vector)
    for name, call in calls(case, image, INTERPOLATORS[case.mode]):
        yield Contender(name, call, answer=answer, slow=case.mode == "spline")


def warps(case, image, interpolator):
    # ITK lists axes in the reverse of NumPy's order.
    if case.displacement is None:
        linear, shift = case.matrix[::-1, -2::-1], case.matrix[::-1, -1]
        transform = sitk.AffineTransform(linear.ravel().tolist(), shift.tolist())
        yield "SimpleITK", partial(sitk.Resample, image, transform, interpolator)
    else:
        for dtype in ("float32", "float64"):
            vectors = np.stack(case.displacement[::-1], axis=-1, dtype=dtype)
            field = sitk.GetImageFromArray(vectors, isVector=True)
            call = partial(sitk.Warp, image, field, interpolator, image.GetSize())
            yield f"SimpleITK ({dtype} vectors)", call


def zooms(case, image, interpolator):
    resample = sitk.ResampleImageFilter()
    resample.SetSize(case.output_shape[::-1])
    resample.SetOutputSpacing(case.corner_steps()[::-1].tolist())
    resample.SetInterpolator(interpolator)
    yield "SimpleITK", partial(resample.Execute, image)
