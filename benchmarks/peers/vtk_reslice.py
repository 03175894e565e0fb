"""VTK's reslice filter on a cubic B-spline, after the filter that finds its coefficients.

The pipeline is built beforehand, and keeps its arrays from one run to the next.
"""

import numpy as np
from vtkmodules.util.numpy_support import numpy_to_vtk, vtk_to_numpy
from vtkmodules.vtkCommonCore import vtkMultiThreader, vtkSMPTools
from vtkmodules.vtkCommonDataModel import vtkImageData
from vtkmodules.vtkCommonMath import vtkMatrix4x4
from vtkmodules.vtkImagingCore import (
    vtkImageBSplineCoefficients,
    vtkImageBSplineInterpolator,
    vtkImageReslice,
)

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender
from benchmarks.peers import is_plain

vtkSMPTools.SetBackend("STDThread")
vtkSMPTools.Initialize(cann_ops.get_num_threads())
vtkMultiThreader.SetGlobalDefaultNumberOfThreads(cann_ops.get_num_threads())


def contenders(case):
    if not isinstance(case, cases.Resampling) or case.mode != "spline":
        return
    if not (case.x.ndim == len(case.shape) == 3 and is_plain(case.x)):
        return
    match case:
        case cases.Warp() if case.matrix is not None and case.padding_mode == "mirror":
            yield reslice(case, case.matrix)
        case cases.Resize() if case.align_corners:
            yield reslice(case, np.eye(3, 4) * case.corner_steps()[:, None])


def reslice(case, matrix):
    # VTK lists axes in the reverse of NumPy's order.
    image = vtkImageData()
    image.SetDimensions(case.shape[::-1])
    image.GetPointData().SetScalars(numpy_to_vtk(case.x.ravel()))
    axes = vtkMatrix4x4()
    axes.DeepCopy([*matrix[::-1, [2, 1, 0, 3]].ravel(), 0, 0, 0, 1])

    coefficients = vtkImageBSplineCoefficients()
    coefficients.SetInputData(image)
    coefficients.SetOutputScalarTypeToFloat()
    coefficients.SetBorderModeToMirror()
    sampler = vtkImageReslice()
    sampler.SetInputConnection(coefficients.GetOutputPort())
    sampler.SetInterpolator(vtkImageBSplineInterpolator())
    sampler.MirrorOn()
    sampler.SetResliceAxes(axes)
    sampler.SetOutputOrigin(0, 0, 0)
    sampler.SetOutputSpacing(1, 1, 1)
    sampler.SetOutputExtent([end for size in case.output_shape[::-1] for end in (0, size - 1)])

    def call():
        image.Modified()  # or the pipeline would find nothing to do
        sampler.Update()
        return sampler.GetOutput()

    def answer(result):
        return vtk_to_numpy(result.GetPointData().GetScalars()).reshape(case.output_shape)

    return Contender("VTK", call, reuses=True, answer=answer)
