"""The argument checks that warp and resize share, and the checked call. No element of x is read.

They are compiled because a small call would otherwise spend most of its time here. Common values
take a fast path, and any other goes to the general Python function, which converts it or raises.
"""

cimport cython
cimport numpy as cnp
from cpython.long cimport PyLong_AsLongLongAndOverflow
from libc.stdint cimport INT64_MAX, int64_t
from numpy cimport dtype, ndarray, npy_intp

from cann_ops._core.arrays cimport is_float
from cann_ops._core.plan.planner cimport Method, Resampler, by_lengths, by_transform
from plan.layout cimport Shape, new_array
from sampling.coords.geometry cimport BLENDED
from separable.loops cimport MAX_LOOPS

from collections.abc import Sequence

import numpy as np

from cann_ops._core import native_type
from cann_ops._core.plan import UnfitForPrefilter
from cann_ops._inputs import arguments as args, holes, sampling
from cann_ops._inputs.masked import Missing
from cann_ops._inputs.resampling import Call

cdef enum:
    MAX_BANDS = 4  # channels of a colour image

cdef object NOTHING_MISSING = Missing()


cdef bint flag(str name, value) except -1:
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


@cython.final
@cython.no_gc
cdef class Checked:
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


cdef object optional_flag(str name, value):
    return None if value is None else flag(name, value)
