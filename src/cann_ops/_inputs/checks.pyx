"""The checks that every call of warp or resize makes. Of x and a field, no element is read.

They are compiled because a small call would otherwise spend most of its time here. Usual values are
accepted at once; any other goes to the general function in Python, which converts it or raises.
"""

cimport numpy as cnp
from libc.math cimport fabs, frexp, isfinite, ldexp
from libc.stdint cimport int64_t
from numpy cimport dtype, ndarray

from cann_ops._core.arrays cimport holds, is_float

import math
import numbers
from collections.abc import Sequence

import numpy as np

from cann_ops._core import native_type
from cann_ops._foreign.masks import mask_of, refuse_masked
from cann_ops._inputs import arguments as args, sampling
from cann_ops._inputs.masked import NOTHING_MISSING, Missing
from cann_ops._inputs.resampling import (
    PADDINGS, RESIZE_MODES, WARP_MODES, ResizeCall, WarpCall, refuse_transforms
)

cdef enum:
    MOST_BANDS = 4  # of a colour image

cdef object new_tuple = tuple.__new__  # A NamedTuple's own constructor is Python code.
cdef dict WARP_METHODS = {
    mode: {edge: method.replace(edge="extent-mirror" if method.is_spline and edge == "extent"
                                else edge) for edge in PADDINGS}
    for mode, method in WARP_MODES.items()}
cdef object SPLINE_WITH_CORNERS = RESIZE_MODES["spline"].replace(edge="mirror")
cdef object VOTE_BY_AREA = RESIZE_MODES["vote"].replace(filter="area")


cdef inline bint flag(str name, value) except -1:
    return value if value is True or value is False else args.flag(name, value)


cdef object choice(str name, value, dict choices):
    found = choices.get(value if type(value) is str else args.text(name, value))
    if found is None:
        sampling.check_choice(name, value, choices)
    return found


cdef tuple sizes_of(output_shape):
    if type(output_shape) is not tuple and type(output_shape) is not list and (
            isinstance(output_shape, (str, bytes))
            or (not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1)):
        raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
    cdef tuple sizes = tuple(output_shape)
    for size in sizes:
        if type(size) is not int:
            return tuple([args.integer("each size in output_shape", size) for size in sizes])
    return sizes


cdef bint is_served(dtype kind) except -1:
    return is_float(kind) or kind.kind in b"biu" or kind.type_num in (cnp.NPY_COMPLEX64,
                                                                      cnp.NPY_COMPLEX128)


cdef dtype result_type(dtype given, wanted, method, mode):
    cdef dtype kind = given if wanted is None else args.optional_type(wanted)
    kinds = "floats of up to 64 bits, integers or bools, or complex numbers"
    if not is_served(given):
        raise TypeError(f"x must hold {kinds}, got {given}")
    if not is_served(kind):
        raise TypeError(f"dtype must be a type of {kinds}, got {kind}")
    if (kind.kind == b"c") != (given.kind == b"c"):
        raise TypeError(f"dtype must be complex exactly if x is, got {kind} for {given}")
    if kind.kind == b"c" and method.ties:
        raise TypeError(f"x must hold real labels for mode {mode!r}, got {given}")
    if kind.byteorder not in b"=|":
        kind = native_type(kind)
    return kind


cpdef bint is_in_fortran_order(ndarray array) except -1:
    cdef int64_t step = 0
    cdef int a, count = 0
    for a in range(0 if cnp.PyArray_IS_C_CONTIGUOUS(array) else array.ndim):
        if array.shape[a] > 1:
            if abs(array.strides[a]) <= step:
                return False
            step, count = abs(array.strides[a]), count + 1
    return count > 1


cdef int first_spatial_axis(
    tuple shape, int dims, channels_last, bint is_fortran, output_shape
) except -1:
    """Refuse a shape whose last axis is as likely to hold channels as the one before the k last."""
    cdef int rank = len(shape), first
    if channels_last is None and rank > dims:
        before = shape[rank - dims - 1]
        is_image = shape[rank - 1] <= MOST_BANDS < before
        if is_image or (is_fortran and before > 1):
            likeness = ("as in a colour image" if is_image
                        else "as in a NIfTI series, which is in Fortran order too")
            raise ValueError(
                f"x of shape {shape} has two readings. Pass channels_last=True if its spatial axes "
                f"are {shape[rank - dims - 1:rank - 1]} and the last holds channels, {likeness}; "
                f"or channels_last=False if they are {shape[rank - dims:]}")
    first = rank - dims - (channels_last is True)
    if first < 0:
        purpose = f"output_shape {output_shape}" if output_shape else f"a {dims}-D transform"
        raise ValueError(
            f"x must have at least {rank - first} axes for {purpose}"
            f"{' with channels last' * (channels_last is True)}, got shape {shape}")
    return first


cdef tuple result_shape(tuple x_shape, int first, tuple spatial, tuple points, dtype kind):
    cdef tuple shape = x_shape[:first] + points + x_shape[first + len(spatial):]
    cdef double nbytes = kind.itemsize
    for length in spatial:
        if not 1 <= <double>length < 2.0 ** 31:
            sampling.check_spatial(spatial, x_shape)
    for length in shape:
        if length < 0:
            raise ValueError(f"output_shape must not be negative, got {points}")
        nbytes *= max(<double>length, 1.0) if length < 0x3fffffff else 2.0 ** 62
    if nbytes >= 2.0 ** 62:
        args.check_size(shape, kind)
    return shape


cdef int count_dims(int spatial_axes, tuple matrix, tuple field, str name, tuple output) except -1:
    """k, the number of spatial axes."""
    if field is not None:
        if not field or field[0] not in (2, 3):
            raise ValueError(f"{name} must have shape (2, ...) or (3, ...), got {field}")
        return field[0]
    cdef int rank = len(matrix)
    cdef int64_t rows = matrix[rank - 2] if rank in (2, 3) else 0
    cdef int64_t columns = matrix[rank - 1] if rows else 0
    if (rank == 2 and rows == columns == 3 and spatial_axes != 2
            and (output is None or len(output) != 2)):
        raise ValueError(
            "matrix of shape (3, 3) is ambiguous here. For a colour image whose last axis holds "
            "the channels, pass channels_last=True. For a 2-D transform of the last two spatial "
            "axes, pass its first two rows, shape (2, 3), or give output_shape. For a 3-D one, "
            "append the translation as a column, shape (3, 4)")
    if columns not in (3, 4) or columns - rows not in (0, 1):
        raise ValueError("matrix must have shape (2, 3), (3, 3), (3, 4) or (4, 4), or be a stack "
                         f"of such, got {matrix}")
    return columns - 1


cpdef object check_warp_shapes(
    tuple x_shape, dtype x_dtype, tuple matrix, tuple field, str field_name, tuple output_shape,
    mode, padding_mode, channels_last, wanted_type, bint is_fortran
):
    method = choice("padding_mode", padding_mode, choice("mode", mode, WARP_METHODS))
    cdef dtype kind = result_type(x_dtype, wanted_type, method, mode)
    cdef int dims = count_dims(len(x_shape) - (channels_last is True), matrix, field, field_name,
                               output_shape)
    cdef int first = first_spatial_axis(x_shape, dims, channels_last, is_fortran, None)
    cdef tuple spatial = x_shape[first:first + dims]
    cdef tuple channels = x_shape[:first] + x_shape[first + dims:]
    cdef tuple points = spatial if output_shape is None else output_shape
    if field is not None and matrix is not None and (
            len(matrix) > 3 or matrix[len(matrix) - 2:] not in ((dims, dims + 1),
                                                                (dims + 1, dims + 1))):
        raise ValueError(f"matrix must have shape {(dims, dims + 1)} or {(dims + 1, dims + 1)} "
                         f"for a {dims}-D displacement, got {matrix}")
    if matrix is not None and len(matrix) == 3 and matrix[:1] != channels[:1]:
        raise ValueError(
            "a stack of matrices must have one for each index of x's first axis that is not "
            f"spatial, got {matrix[0]} for {channels[0] if channels else 'no such axis'}")
    if field is not None:
        if output_shape is not None and field[1:] != output_shape:
            args.check_shape(field_name, field, (dims, *output_shape), " for this output_shape")
        points = field[1:]
    if len(points) != dims and field is None:
        raise ValueError(f"output_shape must have {dims} sizes like the matrix, got {output_shape}")
    if len(points) != dims and field_name != "coordinates":
        raise ValueError(f"displacement must have {dims} axes after its first, got shape {field}")
    return new_tuple(WarpCall, (result_shape(x_shape, first, spatial, points, kind), kind, method,
                                dims, first, channels, spatial, points, wanted_type is None))


def field_of(matrix, displacement, coordinates):
    if (coordinates is not None) == (displacement is not None or matrix is not None):
        raise ValueError(
            "give matrix, displacement or both, or else coordinates alone; "
            f"got {'none of them' if coordinates is None else 'coordinates and another'}")
    return ("displacement", displacement) if coordinates is None else ("coordinates", coordinates)


cdef bint is_plain_matrix(rows) except -1:
    """Whether it is rows of one length that hold Python's or NumPy's usual numbers."""
    if type(rows) is not list and type(rows) is not tuple:
        return False
    for row in rows:
        if type(row) is not list and type(row) is not tuple or len(row) != len(rows[0]):
            return False
        for value in row:
            if not (isinstance(value, float) or (type(value) is int and abs(value) < 1 << 30)):
                return False
    return True


cdef ndarray read_matrices(matrix):
    """A dense float64 copy."""
    if not (is_float((<ndarray>matrix).descr) or cnp.PyArray_ISINTEGER(matrix)
            if type(matrix) is ndarray else is_plain_matrix(matrix)):
        refuse_transforms(matrix)
        matrix = args.as_real_array("matrix", matrix, "iuf")
    return cnp.PyArray_FROM_OTF(
        matrix, cnp.NPY_FLOAT64,
        cnp.NPY_ARRAY_CARRAY | cnp.NPY_ARRAY_ENSURECOPY | cnp.NPY_ARRAY_FORCECAST)


cpdef int64_t first_perspective(ndarray matrices, call) except -2:
    cdef int j, dims = call.dims, size = (dims + 1) * (dims + 1)
    cdef double error, pixels, longest = max(call.spatial)
    cdef int64_t n
    matrices, points = read_matrices(matrices), call.points
    for n in range(matrices.size // size):
        pixels = 0
        for j in range(dims + 1):
            # An inverse or a product of affine matrices may be a rounding away from exact.
            error = fabs((<double*>matrices.data)[(n + 1) * size - dims - 1 + j] - (j == dims))
            pixels += error * (<double>points[j] if j < dims else 1) * longest
            if not (error <= 1e-6 and pixels <= 1e-3):
                return n
    return -1


cdef ndarray as_stack(ndarray matrices, call):
    """[1 or n, k, k + 1]; with perspective, another row for a divisor, positive at the centre."""
    cdef int j, exponent = 0, rank = matrices.ndim, dims = matrices.shape[rank - 1] - 1
    cdef cnp.npy_intp[3] lengths = [matrices.shape[0] if rank == 3 else 1, matrices.shape[rank - 2],
                                    dims + 1]
    cdef cnp.PyArray_Dims shape = cnp.PyArray_Dims(&lengths[0], 3)
    cdef double* matrix = <double*>matrices.data
    cdef double centre, scale
    cdef int64_t _
    matrices = cnp.PyArray_Newshape(matrices, &shape, cnp.NPY_CORDER)
    if lengths[1] == dims:
        return matrices
    if first_perspective(matrices, call) < 0:
        return cnp.PyArray_NewCopy(matrices[:, :dims], cnp.NPY_CORDER)
    for _ in range(lengths[0]):
        centre = matrix[dims * (dims + 1) + dims]
        for j in range(dims):
            centre += matrix[dims * (dims + 1) + j] * (<double>call.points[j] - 1) / 2
        frexp(centre if isfinite(centre) else 0, &exponent)
        scale = ldexp(-1 if centre < 0 else 1, 1 - exponent)  # A power of two rounds nothing.
        for j in range((dims + 1) * (dims + 1)):
            matrix[j] *= scale
        matrix += (dims + 1) * (dims + 1)
    return matrices


cdef object fill_element(value, dtype kind):
    if type(value) is not float and type(value) is not int:
        if isinstance(value, np.generic):
            value = value.item()
        if not isinstance(value, numbers.Complex if kind.kind == b"c" else numbers.Real):
            raise TypeError(f"fill must be a real number, or one for each channel, got {value!r}")
    if kind.kind == b"c":
        part = np.dtype(f"f{kind.itemsize // 2}")
        return complex(fill_element(value.real, part), fill_element(value.imag, part))
    if not holds(kind, value):
        raise ValueError(
            f"fill must be a value that the result's type, {kind}, can hold, got {value!r}")
    return float(value) if is_float(kind) else int(value)


cpdef ndarray fill_elements(fill, dtype kind, tuple channels):
    if type(fill) is int and fill == 0:
        return None
    cdef bint is_list = isinstance(fill, (list, tuple))
    if isinstance(fill, (int, float, str, bytes)) or not (is_list or type(fill) is ndarray) and (
            fill is None or isinstance(fill, numbers.Number)):
        return np.array(fill_element(fill, kind), kind)
    if not is_plain_matrix([fill]):
        refuse_masked("fill", fill, len(channels))
    # As objects, integers of any size stay exact.
    given = np.array(fill if is_list else args.as_array("fill", fill), object)
    if given.ndim > len(channels) or any([
            length not in (1, full) for length, full in zip(given.shape[::-1], channels[::-1])]):
        raise ValueError(
            "fill must be one number, or one for each channel with a shape that broadcasts to "
            f"{channels}, got shape {given.shape}")
    return np.array([fill_element(value, kind) for value in given.flat], kind).reshape(given.shape)


def check_warp(
    x, matrix, field, str field_name, output_shape, mode, padding_mode, fill, channels_last,
    bint is_fortran, wanted_type, skipna
):
    cdef ndarray matrices = None if matrix is None else read_matrices(matrix)
    call = check_warp_shapes(
        x.shape, x.dtype, None if matrix is None else (<object>matrices).shape,
        None if field is None else field.shape, field_name,
        None if output_shape is None else sizes_of(output_shape), mode, padding_mode,
        None if channels_last is None else flag("channels_last", channels_last), wanted_type,
        is_fortran)
    cdef bint skips = flag("skipna", skipna)
    if matrix is not None:
        matrices = as_stack(matrices, call)
    if isinstance(fill, ndarray) and mask_of(fill) is not None and fill is np.ma.masked:
        return call, matrices, np.zeros((), call.dtype), Missing(skips, np.ones((), bool), True)
    elements = fill_elements(fill, call.dtype, call.channels)
    if not skips:
        return call, matrices, elements, NOTHING_MISSING
    if elements is None or not (outside := np.asarray(np.isnan(elements))).any():
        return call, matrices, elements, Missing(True)
    return call, matrices, np.where(outside, np.zeros((), call.dtype), elements), Missing(True,
                                                                                          outside)


def check_resize(
    x, output_shape, mode, align_corners, antialias, channels_last, bint is_fortran, wanted_type,
    skipna
):
    cdef tuple x_shape = x.shape, points = sizes_of(output_shape)
    cdef bint aligns = flag("align_corners", align_corners), widens = flag("antialias", antialias)
    cdef int dims = len(points)
    method = choice("mode", mode, RESIZE_MODES)
    cdef dtype kind = result_type(x.dtype, wanted_type, method, mode)
    if widens and mode in ("nearest", "spline"):
        raise ValueError(
            f"antialias needs a linear mode, 'bicubic', 'area' or 'vote', got mode {mode!r}")
    if widens and mode == "vote":
        method = VOTE_BY_AREA
    if aligns and method.filter == "area":
        raise ValueError(f"align_corners must be False for mode {mode!r}"
                         f"{' with antialias' * widens}, which has no positions")
    if aligns and mode == "spline":
        method = SPLINE_WITH_CORNERS
    if not 1 <= dims <= 3:
        raise ValueError(f"output_shape must have one, two or three sizes, got {points}")
    cdef int first = first_spatial_axis(
        x_shape, dims, None if channels_last is None else flag("channels_last", channels_last),
        is_fortran, points)
    cdef tuple spatial = x_shape[first:first + dims]
    shape = result_shape(x_shape, first, spatial, points, kind)
    for old, new in zip(spatial, points) if method is VOTE_BY_AREA else ():
        if math.lcm(old, new) > 1 << 60:  # The kernel counts overlaps in 64 bits.
            raise ValueError(f"an axis is too long for a vote by area from {old} pixels to {new}")
    call = new_tuple(ResizeCall, (shape, kind, method, dims, first, x_shape, aligns, widens,
                                  wanted_type is None))
    return call, Missing(True) if flag("skipna", skipna) else NOTHING_MISSING
