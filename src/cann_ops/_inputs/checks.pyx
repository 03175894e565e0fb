"""The argument checks of warp and resize. They read no element of x or of a field.

They are compiled because a small call would otherwise spend most of its time here. Common values
take a fast path, and any other goes to the general Python function, which converts it or raises.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.math cimport INFINITY, fabs, frexp, isfinite, ldexp
from libc.stdint cimport INT64_MAX, int64_t
from libc.string cimport memcpy
from numpy cimport dtype, ndarray, npy_intp

from cann_ops._core.arrays cimport can_hold, is_float
from cann_ops._core.plan.planner cimport Method, Resampler, by_lengths, by_transform
from plan.layout cimport Shape, new_array
from sampling.coords.geometry cimport BLENDED
from sampling.weights.filters cimport BOX, HALF_UP, SPLINE
from separable.loops cimport MAX_LOOPS

import math
import numbers
from collections.abc import Sequence

import numpy as np

from cann_ops._core import native_type
from cann_ops._core.plan import UnfitForPrefilter
from cann_ops._foreign.masks import mask_of, refuse_masked
from cann_ops._inputs import arguments as args, holes, sampling
from cann_ops._inputs.masked import Missing
from cann_ops._inputs.resampling import (
    PADDINGS, RESIZE_MODES, WARP_MODES, Call, refuse_transforms
)

cdef enum:
    MAX_BANDS = 4  # channels of a colour image
    ABSENT = -1  # the rank of an argument that is not given

cdef object NOTHING_MISSING = Missing()
cdef dict RESIZE_METHODS = RESIZE_MODES
cdef dict WARP_METHODS = {
    mode: {name: method.replace(boundary="extent-mirror" if method.is_spline and name == "extent"
                                else name) for name in PADDINGS}
    for mode, method in WARP_MODES.items()}
cdef object SPLINE_WITH_CORNERS = RESIZE_MODES["spline"].replace(boundary="mirror")
cdef object VOTE_BY_AREA = RESIZE_MODES["vote"].replace(filter="area")


cdef inline bint flag(str name, value) except -1:
    return value if value is True or value is False else args.flag(name, value)


cdef object choice(str name, value, dict choices):
    found = choices.get(value if type(value) is str else args.text(name, value))
    if found is None:
        sampling.check_choice(name, value, choices)
    return found


cdef int read_shape(Shape* shape, lengths) except -1:
    """Read an array's shape, a sequence of integers, or None. Lengths beyond int64 saturate."""
    cdef int a, overflow = 0
    if type(lengths) is ndarray:
        shape.rank = (<ndarray>lengths).ndim
        for a in range(shape.rank):
            shape.length[a] = (<ndarray>lengths).shape[a]
        return 0
    shape.rank = ABSENT if lengths is None else len(lengths)
    if shape.rank > MAX_LOOPS:
        raise ValueError(f"a shape must have at most {MAX_LOOPS} axes, got {shape.rank}")
    for a in range(shape.rank):
        length = lengths[a]
        if type(length) is not int:
            length = args.integer("each size in output_shape", length)
        shape.length[a] = PyLong_AsLongLongAndOverflow(length, &overflow)
        if overflow:
            shape.length[a] = overflow * INT64_MAX
    return 0


cdef int read_sizes(Shape* shape, output_shape) except -1:
    if type(output_shape) is not tuple and type(output_shape) is not list:
        if isinstance(output_shape, (str, bytes)) or (
                not isinstance(output_shape, Sequence) and np.ndim(output_shape) != 1):
            raise TypeError(f"output_shape must be a sequence of integers, got {output_shape!r}")
        output_shape = tuple(output_shape)
    return read_shape(shape, output_shape)


cdef tuple as_tuple(const Shape* shape, int start=0, int stop=MAX_LOOPS):
    return tuple([shape.length[a] for a in range(start, min(stop, shape.rank))])


cdef bint is_served(dtype dt) except -1:
    return (is_float(dt) or dt.kind in b"biu"
            or (cnp.PyTypeNum_ISCOMPLEX(dt.type_num) and dt.itemsize <= 16))


cdef dtype result_type(dtype given, wanted, Method method, mode):
    cdef dtype dt = given if wanted is None else args.optional_type(wanted)
    kinds = "floats of up to 64 bits, integers or bools, or complex numbers"
    if not is_served(given):
        raise TypeError(f"x must hold {kinds}, got {given}")
    if dt is not given and not is_served(dt):
        raise TypeError(f"dtype must be a type of {kinds}, got {dt}")
    if (dt.kind == b"c") != (given.kind == b"c"):
        raise TypeError(f"dtype must be complex exactly if x is, got {dt} for {given}")
    if dt.kind == b"c" and method.params.ties != BLENDED:
        raise TypeError(f"x must hold real labels for mode {mode!r}, got {given}")
    if dt.byteorder not in b"=|":
        dt = native_type(dt)
    return dt


cpdef bint is_in_fortran_order(ndarray array) except -1:
    cdef int64_t step = 0
    cdef int a, count = 0
    for a in range(0 if cnp.PyArray_IS_C_CONTIGUOUS(array) else array.ndim):
        if array.shape[a] > 1:
            if abs(array.strides[a]) <= step:
                return False
            step, count = abs(array.strides[a]), count + 1
    return count > 1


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


@cython.final
@cython.no_gc
cdef class Checked:
    cdef Shape x, result
    cdef int first, dims  # as in Call
    cdef bint is_resize, is_fortran, infers_type, displaces, align_corners, antialias
    cdef Method method
    cdef dtype out_type
    cdef ndarray matrices, fill
    cdef readonly object field
    cdef object missing

    cdef int find_spatial_axes(self, channels_last, output_shape) except -1:
        """Locate the spatial axes. Raise if it is ambiguous which axis holds the channels."""
        cdef int rank = self.x.rank, dims = self.dims
        cdef int64_t before = self.x.length[rank - dims - 1] if rank > dims else 0
        cdef bint is_image = MAX_BANDS < before and self.x.length[rank - 1] <= MAX_BANDS
        if channels_last is None and (is_image or (self.is_fortran and before > 1)):
            likeness = ("as in a colour image" if is_image
                        else "as in a NIfTI series, which is in Fortran order too")
            raise ValueError(
                f"x of shape {as_tuple(&self.x)} has two readings. Pass channels_last=True if its "
                f"spatial axes are {as_tuple(&self.x, rank - dims - 1, rank - 1)} and the last "
                f"holds channels, {likeness}; or channels_last=False if they are "
                f"{as_tuple(&self.x, rank - dims)}")
        self.first = rank - dims - (channels_last is True)
        if self.first < 0:
            purpose = f"output_shape {output_shape}" if self.is_resize else f"a {dims}-D transform"
            raise ValueError(
                f"x must have at least {rank - self.first} axes for {purpose}"
                f"{' with channels last' * (channels_last is True)}, got shape {as_tuple(&self.x)}")
        return 0

    cdef int shape_result(self, const npy_intp* points, int count) except -1:
        cdef int a, stop = self.first + self.dims
        cdef double nbytes = self.out_type.itemsize
        cdef Shape* result = &self.result
        for a in range(self.first, stop):
            if not 1 <= self.x.length[a] < 1 << 30:
                sampling.check_spatial(as_tuple(&self.x, self.first, stop), as_tuple(&self.x))
        result.rank = self.x.rank + count - self.dims
        if result.rank > MAX_LOOPS:
            raise ValueError(f"the result must have at most {MAX_LOOPS} axes, got {result.rank}")
        for a in range(result.rank):
            result.length[a] = (
                self.x.length[a] if a < self.first else points[a - self.first]
                if a < self.first + count else self.x.length[a - count + self.dims])
            nbytes *= max(result.length[a], 1)
        for a in range(count):
            if points[a] < 0:
                raise ValueError("output_shape must not be negative, got "
                                 f"{as_tuple(result, self.first, self.first + count)}")
        if nbytes >= 2.0 ** 62:
            args.check_size(as_tuple(result), self.out_type)
        return 0

    cdef int check_warp(
        self, dtype x_type, matrix_shape, field_shape, output_shape, mode, padding_mode,
        channels_last, wanted_type
    ) except -1:
        cdef Shape matrix, field, output
        name = "displacement" if self.displaces else "coordinates"
        read_shape(&matrix, matrix_shape)
        read_shape(&field, field_shape)
        output.rank = ABSENT
        if output_shape is not None:
            read_sizes(&output, output_shape)
        self.method = choice("padding_mode", padding_mode, choice("mode", mode, WARP_METHODS))
        self.out_type = result_type(x_type, wanted_type, self.method, mode)
        cdef int dims = count_dims(self.x.rank - (channels_last is True), &matrix, &field, name,
                                   output.rank)
        self.dims, self.infers_type = dims, wanted_type is None
        self.find_spatial_axes(channels_last, None)
        cdef int64_t items = self.x.length[0 if self.first else dims] if self.x.rank > dims else -1
        if matrix.rank == 3 and matrix.length[0] != items:
            raise ValueError(
                "a stack of matrices must have one for each index of x's first axis that is not "
                f"spatial, got {matrix.length[0]} for {items if items >= 0 else 'no such axis'}")
        if field.rank == ABSENT:
            if output.rank not in (ABSENT, dims):
                raise ValueError(
                    f"output_shape must have {dims} sizes like the matrix, got {as_tuple(&output)}")
            if output.rank == ABSENT:
                return self.shape_result(self.x.length + self.first, dims)
            return self.shape_result(output.length, dims)
        if output.rank != ABSENT:
            args.check_shape(name, as_tuple(&field), (dims, *as_tuple(&output)),
                             " for this output_shape")
        if self.displaces and field.rank != 1 + dims:
            raise ValueError(
                f"displacement must have {dims} axes after its first, got shape {as_tuple(&field)}")
        return self.shape_result(field.length + 1, field.rank - 1)

    @property
    def call(self):
        cdef int stop = self.first + self.dims
        return Call(
            as_tuple(&self.result), self.out_type, self.method, self.dims, self.first,
            as_tuple(&self.x), as_tuple(&self.x, 0, self.first) + as_tuple(&self.x, stop),
            as_tuple(&self.x, self.first, stop),
            as_tuple(&self.result, self.first, stop + self.result.rank - self.x.rank),
            self.infers_type, self.missing, self.fill, self.matrices, self.displaces,
            self.align_corners, self.antialias)

    cpdef Resampler resampler(self):
        if self.is_resize:
            return by_lengths(self.method, self.first, self.dims, self.x.length + self.first,
                              self.result.length + self.first, self.align_corners, self.antialias)
        return by_transform(self.method, self.first, self.dims, self.matrices, self.field,
                            self.displaces)

    cdef object run_plain(self, ndarray x, out):
        cdef ndarray result
        if out is None:
            result = new_array(&self.result, self.out_type, self.is_fortran and not self.is_resize
                               and cnp.PyArray_IS_F_CONTIGUOUS(x))
        else:
            result = args.output("out", out, as_tuple(&self.result), self.out_type)
        cdef Resampler resampler = self.resampler()
        try:
            resampler.run(x, self.fill, result)
        except UnfitForPrefilter:
            resampler = None
        if resampler is None:
            holes.nan_safe_spline(self.resampler(), self.method, x, self.fill, result)
        return result if out is None or result is out else args.result(result, out, x)


cdef Checked start_checking(x, is_fortran):
    cdef Checked checked = Checked.__new__(Checked)
    read_shape(&checked.x, x if type(x) is ndarray else x.shape)
    checked.is_fortran = is_in_fortran_order(x) if is_fortran is None else is_fortran
    checked.missing = NOTHING_MISSING
    return checked


cdef inline dtype type_of(x):
    if type(x) is ndarray:
        return (<ndarray>x).descr
    return x.dtype


cdef inline object optional_flag(str name, value):
    return None if value is None else flag(name, value)


def check_warp_shapes(x, dtype x_type, matrix, displacement, output_shape, padding_mode):
    cdef Checked checked = Checked.__new__(Checked)
    read_shape(&checked.x, x)
    checked.displaces, checked.missing = True, NOTHING_MISSING
    checked.check_warp(x_type, matrix, displacement, output_shape, "linear", padding_mode, False,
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
    cdef bint is_plain = type(matrix) is list or type(matrix) is tuple
    if type(matrix) is ndarray:
        if cnp.PyArray_TYPE(matrix) == cnp.NPY_FLOAT64 and cnp.PyArray_ISCARRAY_RO(matrix):
            return matrix
        is_plain = is_float((<ndarray>matrix).descr) or cnp.PyArray_ISINTEGER(matrix)
    elif is_plain:
        for row in matrix:
            is_plain = is_plain and are_plain_numbers(row) and len(row) == len(matrix[0])
    if not is_plain:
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
    checked.check_warp(
        type_of(x), matrices, None if field is None else checked.field.shape, output_shape, mode,
        padding_mode, optional_flag("channels_last", channels_last), wanted_type)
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


cdef inline bint is_plain(x, skipna, out) noexcept:
    return type(x) is ndarray and skipna is False and (out is None or type(out) is ndarray)


def plain_warp(
    x, matrix, displacement, coordinates, output_shape, mode, padding_mode, fill, skipna,
    channels_last, wanted_type, out
):
    if is_plain(x, skipna, out) and (type(fill) is ndarray or not isinstance(fill, ndarray)):
        return check_warp(x, None, matrix, displacement, coordinates, output_shape, mode,
                          padding_mode, fill, skipna, channels_last, wanted_type,
                          None).run_plain(x, out)


def plain_resize(x, output_shape, mode, aligns, antialias, skipna, channels_last, wanted_type, out):
    if is_plain(x, skipna, out):
        return check_resize(x, None, output_shape, mode, aligns, antialias, skipna, channels_last,
                            wanted_type).run_plain(x, out)
