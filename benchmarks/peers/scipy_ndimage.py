"""SciPy, on splines and Gaussians, where it is what people use. It has one thread."""

from functools import partial

import numpy as np
from scipy import ndimage

from benchmarks import cases
from benchmarks.helpers.timing import Contender


def contenders(case):
    if isinstance(case, cases.Gaussian):
        yield Contender("SciPy", partial(ndimage.gaussian_filter, case.x, case.sigma))
    if (
        not isinstance(case, cases.Resampling)
        or case.mode != "spline"
        or case.x.shape != case.shape
    ):
        return
    match case:
        case cases.MapCoordinates():
            call = partial(ndimage.map_coordinates, case.x, case.positions)
        case cases.Warp() if case.matrix is not None and case.padding_mode == "mirror":
            options = {"output_shape": case.output_shape, "mode": "mirror"}
            call = partial(ndimage.affine_transform, case.x, case.matrix, **options)
        case cases.Resize():
            factors = np.divide(case.output_shape, case.shape)
            edge = "mirror" if case.align_corners else "reflect"
            call = partial(ndimage.zoom, case.x, factors, mode=edge, grid_mode=edge == "reflect")
        case _:
            return
    yield Contender("SciPy", call, slow=True)
