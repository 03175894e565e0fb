"""The checks of resize's mode and sizes."""

from cann_ops._core.plan.planner cimport Method
from cann_ops._inputs.checks cimport (
    Checked, as_tuple, choice, flag, is_plain, optional_flag, read_sizes, result_type,
    start_checking, type_of
)
from plan.layout cimport Shape
from sampling.coords.geometry cimport BLENDED
from sampling.weights.filters cimport BOX, HALF_UP, SPLINE

import math

from cann_ops._inputs.masked import Missing
from cann_ops._inputs.resampling import RESIZE_MODES

cdef dict RESIZE_METHODS = RESIZE_MODES
cdef object SPLINE_WITH_CORNERS = RESIZE_MODES["spline"].replace(boundary="mirror")
cdef object VOTE_BY_AREA = RESIZE_MODES["vote"].replace(filter="area")


cpdef Checked check_resize(
    x, is_fortran, output_shape, mode, align_corners, antialias, skipna, channels_last, wanted_type
):
    cdef Checked checked = start_checking(x, is_fortran)
    cdef Shape points
    cdef int k
    read_sizes(&points, output_shape)
    cdef Method method = choice("mode", mode, RESIZE_METHODS)
    cdef bint aligns = flag("align_corners", align_corners), widens = flag("antialias", antialias)
    checked.out_type = result_type(type_of(x), wanted_type, method, mode)
    if widens and method.params.filter.curve in (HALF_UP, SPLINE):
        raise ValueError(
            f"antialias needs a linear mode, 'bicubic', 'lanczos', 'area' or 'vote', "
            f"got mode {mode!r}")
    if widens and method.params.ties != BLENDED:
        method = VOTE_BY_AREA
    if aligns and method.params.filter.curve == BOX:
        raise ValueError(f"align_corners must be False for mode {mode!r}"
                         f"{' with antialias' * widens}, which has no positions")
    if aligns and method.params.filter.curve == SPLINE:
        method = SPLINE_WITH_CORNERS
    if not 1 <= points.rank <= 3:
        raise ValueError(f"output_shape must have one, two or three sizes, got {as_tuple(&points)}")
    checked.is_resize, checked.method, checked.dims = True, method, points.rank
    checked.align_corners, checked.antialias = aligns, widens
    checked.infers_type = wanted_type is None
    checked.find_spatial_axes(optional_flag("channels_last", channels_last), output_shape)
    checked.shape_result(points.length, points.rank)
    for k in range(points.rank if method is VOTE_BY_AREA else 0):
        old, new = checked.x.length[checked.first + k], points.length[k]
        if math.lcm(old, new) > <object>1 << 60:  # The kernel counts overlaps in 64 bits.
            raise ValueError(f"an axis is too long for a vote by area from {old} pixels to {new}")
    if flag("skipna", skipna):
        checked.missing = Missing(True)
    return checked


def plain_resize(x, output_shape, mode, aligns, antialias, skipna, channels_last, wanted_type, out):
    if is_plain(x, skipna, out):
        return check_resize(x, None, output_shape, mode, aligns, antialias, skipna, channels_last,
                            wanted_type).run_plain(x, out)
