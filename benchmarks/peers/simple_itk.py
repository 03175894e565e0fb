"""SimpleITK, with its images and transforms made beforehand."""

from functools import partial

import numpy as np
import SimpleITK as sitk

import cann_ops
from benchmarks import cases
from benchmarks.timing import Contender

sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(cann_ops.get_num_threads())


def contenders(case):
    if not isinstance(case, cases.Warp) or case.x.shape != case.shape:
        return
    image = sitk.GetImageFromArray(case.x)
    interpolator = sitk.sitkLabelLinear if case.labels else sitk.sitkLinear
    # ITK lists axes in the reverse of NumPy's order.
    if case.displacement is None:
        linear, shift = case.matrix[::-1, -2::-1], case.matrix[::-1, -1]
        transform = sitk.AffineTransform(linear.ravel().tolist(), shift.tolist())
        call = partial(sitk.Resample, image, transform, interpolator)
    else:
        vectors = np.stack(case.displacement[::-1], axis=-1, dtype=np.float64)
        field = sitk.GetImageFromArray(vectors, isVector=True)
        call = partial(sitk.Warp, image, field, interpolator, image.GetSize())
    yield Contender("SimpleITK", call, answer=sitk.GetArrayFromImage)
