"""The checks of warp's transform and fill. No element of a field is read."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from numpy cimport dtype, ndarray, npy_intp

from cann_ops._core.arrays cimport can_hold, is_float
from cann_ops._inputs.checks cimport (
    ABSENT, Checked, as_tuple, choice, flag, is_plain, optional_flag, read_shape, read_sizes,
    result_type, start_checking, type_of
)
from plan.layout cimport Shape

import numbers

import numpy as np

from cann_ops._foreign.masks import mask_of, refuse_masked
from cann_ops._inputs import arguments as args
from cann_ops._inputs.masked import Missing
from cann_ops._inputs.resampling import PADDINGS, WARP_MODES, refuse_transforms

cdef dict WARP_METHODS = {
    mode: {name: method.replace(boundary="extent-mirror" if method.is_spline and name == "extent"
                                else name) for name in PADDINGS}
    for mode, method in WARP_MODES.items()}


cdef int count_dims(
    int spatial_axes, const Shape* matrix, const Shape* field, str name, int output_axes
) except -1:
    """Infer the number of spatial axes from the field or the matrix."""
    cdef bint is_matrix = matrix.rank in (2, 3)
    cdef int64_t rows = matrix.length[matrix.rank - 2] if is_matrix else 0
    cdef int64_t dims = matrix.length[matrix.rank - 1] - 1 if is_matrix else 0
    if field.rank != ABSENT:
        if not field.rank or field.length[0] not in (2, 3):
            raise ValueError(f"{name} must have shape (2, ...) or (3, ...), got {as_tuple(field)}")
        if matrix.rank != ABSENT and (dims != field.length[0] or rows - dims not in (0, 1)):
            dims = field.length[0]
            raise ValueError(f"matrix must have shape {(dims, dims + 1)} or {(dims + 1, dims + 1)} "
                             f"for a {dims}-D displacement, got {as_tuple(matrix)}")
        return field.length[0]
    if matrix.rank == 2 and rows == 3 and dims == 2 and spatial_axes != 2 and output_axes != 2:
        raise ValueError(
            "matrix of shape (3, 3) is ambiguous here. For a colour image whose last axis holds "
            "the channels, pass channels_last=True. For a 2-D transform of the last two spatial "
            "axes, pass its first two rows, shape (2, 3), or give output_shape. For a 3-D one, "
            "append the translation as a column, shape (3, 4)")
    if dims not in (2, 3) or rows - dims not in (0, 1):
        raise ValueError("matrix must have shape (2, 3), (3, 3), (3, 4) or (4, 4), or be a stack "
                         f"of such, got {as_tuple(matrix)}")
    return dims


cdef int check_shapes(
    Checked checked, dtype x_type, matrix_shape, field_shape, output_shape, mode, padding_mode,
    channels_last, wanted_type
) except -1:
    cdef Shape matrix, field, output
    name = "displacement" if checked.displaces else "coordinates"
    read_shape(&matrix, matrix_shape)
    read_shape(&field, field_shape)
    output.rank = ABSENT
    if output_shape is not None:
        read_sizes(&output, output_shape)
    checked.method = choice("padding_mode", padding_mode, choice("mode", mode, WARP_METHODS))
    checked.out_type = result_type(x_type, wanted_type, checked.method, mode)
    cdef int rank = checked.x.rank
    cdef int dims = count_dims(rank - (channels_last is True), &matrix, &field, name, output.rank)
    checked.dims, checked.infers_type = dims, wanted_type is None
    checked.find_spatial_axes(channels_last, None)
    cdef int64_t items = checked.x.length[0 if checked.first else dims] if rank > dims else -1
    if matrix.rank == 3 and matrix.length[0] != items:
        raise ValueError(
            "a stack of matrices must have one for each index of x's first axis that is not "
            f"spatial, got {matrix.length[0]} for {items if items >= 0 else 'no such axis'}")
    if field.rank == ABSENT:
        if output.rank not in (ABSENT, dims):
            raise ValueError(
                f"output_shape must have {dims} sizes like the matrix, got {as_tuple(&output)}")
        if output.rank == ABSENT:
            return checked.shape_result(checked.x.length + checked.first, dims)
        return checked.shape_result(output.length, dims)
    if output.rank != ABSENT:
        args.check_shape(name, as_tuple(&field), (dims, *as_tuple(&output)),
                         " for this output_shape")
    if checked.displaces and field.rank != 1 + dims:
        raise ValueError(
            f"displacement must have {dims} axes after its first, got shape {as_tuple(&field)}")
    return checked.shape_result(field.length + 1, field.rank - 1)


def check_warp_shapes(x, dtype x_type, matrix, displacement, output_shape, padding_mode):
    cdef Checked checked = Checked.__new__(Checked)
    read_shape(&checked.x, x)
    checked.displaces, checked.missing = True, Missing()
    check_shapes(checked, x_type, matrix, displacement, output_shape, "linear", padding_mode, False,
                 None)
    return checked.call


cdef bint are_plain_numbers(values) except -1:
    if type(values) is not list and type(values) is not tuple:
        return False
    for value in values:
        if not (isinstance(value, float) or (type(value) is int and abs(value) < 1 << 30)):
            return False
    return True


cdef ndarray as_doubles(matrix):
    """Convert to a C-order float64 array, which may be the caller's own."""
    cdef bint is_simple = type(matrix) is list or type(matrix) is tuple
    if type(matrix) is ndarray:
        if cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT64 and cnp.PyArray_ISCARRAY_RO(matrix):
            return matrix
        is_simple = is_float((<ndarray>matrix).descr) or cnp.PyArray_ISINTEGER(matrix)
    elif is_simple:
        for row in matrix:
            is_simple = is_simple and are_plain_numbers(row) and len(row) == len(matrix[0])
    if not is_simple:
        refuse_transforms(matrix)
        matrix = args.as_real_array("matrix", matrix, "iuf")
    return cnp.PyArray_FROM_OTF(matrix, cnp.NPY_FLOAT64,
                                cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)


cdef int64_t find_perspective(ndarray squares, Checked checked, double max_error) noexcept:
    """The index of the first of these matrices that is not affine, or -1."""
    cdef int j, dims = checked.dims, size = (dims + 1) * (dims + 1)
    cdef const npy_intp* points = checked.result.length + checked.first
    cdef double error, pixels, longest = 0
    cdef int64_t n
    for j in range(dims):
        longest = max(longest, checked.x.length[checked.first + j])
    for n in range(squares.size // size):
        pixels = 0
        for j in range(dims + 1):
            # An inverse or a product of affine matrices may be affine only to within rounding.
            error = fabs((<double*>squares.data)[(n + 1) * size - dims - 1 + j] - (j == dims))
            pixels += error * (points[j] if j < dims else 1) * longest
            if not (error <= max_error and pixels <= 1e-3):
                return n
    return -1


def first_perspective(matrices, call):
    cdef Checked checked = Checked.__new__(Checked)
    checked.dims = call.dims
    read_shape(&checked.x, call.spatial)
    read_shape(&checked.result, call.points)
    return find_perspective(as_doubles(matrices), checked, INFINITY)


cdef ndarray copy_as_stack(ndarray matrices, Checked checked):
    """Copy to [1 or n, k, k + 1], plus a divisor row, positive at the centre, if projective."""
    cdef int j, exponent = 0, dims = checked.dims, rows = matrices.shape[matrices.ndim - 2]
    cdef bint is_projective = rows > dims and find_perspective(matrices, checked, 1e-6) >= 0
    cdef npy_intp[3] shape = [matrices.shape[0] if matrices.ndim == 3 else 1, dims + is_projective,
                              dims + 1]
    cdef ndarray stack = cnp.PyArray_EMPTY(3, shape, cnp.NPY_FLOAT64, 0)
    cdef int64_t n, size = shape[1] * shape[2]
    cdef const npy_intp* points = checked.result.length + checked.first
    cdef double* matrix
    cdef double centre, scale
    for n in range(shape[0]):
        matrix = <double*>stack.data + n * size
        memcpy(matrix, <double*>matrices.data + n * rows * (dims + 1), size * sizeof(double))
        if not is_projective:
            continue
        centre = matrix[size - 1]
        for j in range(dims):
            centre += matrix[dims * (dims + 1) + j] * (points[j] - 1) / 2
        frexp(centre if isfinite(centre) else 0, &exponent)
        scale = ldexp(-1 if centre < 0 else 1, 1 - exponent)  # Scaling by a power of two is exact.
        for j in range(size):
            matrix[j] *= scale
    return stack


cdef object fill_element(value, dtype dt):
    if type(value) is not float and type(value) is not int:
        if isinstance(value, np.generic):
            value = value.item()
        if not isinstance(value, numbers.Complex if dt.kind == b"c" else numbers.Real):
            raise TypeError(f"fill must be a real number, or one for each channel, got {value!r}")
    if dt.kind == b"c":
        part = np.dtype(f"f{dt.itemsize // 2}")
        return complex(fill_element(value.real, part), fill_element(value.imag, part))
    if not can_hold(dt, value):
        raise ValueError(
            f"fill must be a value that the result's type, {dt}, can hold, got {value!r}")
    return float(value) if is_float(dt) else int(value)


cpdef ndarray fill_elements(fill, dtype dt, tuple channels):
    cdef bint is_list = isinstance(fill, (list, tuple))
    if isinstance(fill, (int, float, str, bytes)) or not (is_list or type(fill) is ndarray) and (
            fill is None or isinstance(fill, numbers.Number)):
        return np.array(fill_element(fill, dt), dt)
    if not are_plain_numbers(fill):
        refuse_masked("fill", fill, len(channels))
    # As objects, integers of any size stay exact.
    given = np.array(fill if is_list else args.as_array("fill", fill), object)
    if given.ndim > len(channels) or any([
            length not in (1, full) for length, full in zip(given.shape[::-1], channels[::-1])]):
        raise ValueError(
            "fill must be one number, or one for each channel with a shape that broadcasts to "
            f"{channels}, got shape {given.shape}")
    return np.array([fill_element(value, dt) for value in given.flat], dt).reshape(given.shape)


cpdef Checked check_warp(
    x, is_fortran, matrix, displacement, coordinates, output_shape, mode, padding_mode, fill,
    skipna, channels_last, wanted_type, read_field
):
    cdef Checked checked = start_checking(x, is_fortran)
    if (coordinates is not None) == (displacement is not None or matrix is not None):
        raise ValueError(
            "give matrix, displacement or both, or else coordinates alone; "
            f"got {'none of them' if coordinates is None else 'coordinates and another'}")
    checked.displaces = displacement is not None
    field = displacement if checked.displaces else coordinates
    if field is not None:
        name = "displacement" if checked.displaces else "coordinates"
        checked.field = (read_field or args.as_real_array)(name, field, "iuf")
    cdef ndarray matrices = None if matrix is None else as_doubles(matrix)
    check_shapes(
        checked, type_of(x), matrices, None if field is None else checked.field.shape, output_shape,
        mode, padding_mode, optional_flag("channels_last", channels_last), wanted_type)
    if matrix is not None:
        checked.matrices = copy_as_stack(matrices, checked)
    if flag("skipna", skipna):
        checked.missing = Missing(True)
    if type(fill) is int and fill == 0:
        return checked
    if isinstance(fill, ndarray) and mask_of(fill) is not None and fill is np.ma.masked:
        checked.fill = np.zeros((), checked.out_type)
        checked.missing = Missing(bool(skipna), np.ones((), bool), masks=True)
        return checked
    checked.fill = fill_elements(fill, checked.out_type, as_tuple(&checked.x, 0, checked.first)
                                 + as_tuple(&checked.x, checked.first + checked.dims))
    if skipna and (outside := np.asarray(np.isnan(checked.fill))).any():
        checked.fill = np.where(outside, np.zeros((), checked.out_type), checked.fill)
        checked.missing = Missing(True, outside)
    return checked


def plain_warp(
    x, matrix, displacement, coordinates, output_shape, mode, padding_mode, fill, skipna,
    channels_last, wanted_type, out
):
    if is_plain(x, skipna, out) and (type(fill) is ndarray or not isinstance(fill, ndarray)):
        return check_warp(x, None, matrix, displacement, coordinates, output_shape, mode,
                          padding_mode, fill, skipna, channels_last, wanted_type,
                          None).run_plain(x, out)
