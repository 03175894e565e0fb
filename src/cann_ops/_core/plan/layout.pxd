# Views, temporary arrays, and the memory order of axes.
#
# A fill always has the rank of x, and length 1 on each axis along which it does not vary.

cimport numpy as cnp
from cpython.object cimport PyTypeObject
from cpython.ref cimport Py_INCREF
from libc.stdint cimport INT64_MAX, int64_t, uint64_t
from numpy cimport ndarray, npy_intp

from base.numbers cimport Range, magnitude
from cann_ops._core.arrays cimport copy_into
from plan.request cimport bit
from separable.loops cimport MAX_LOOPS, Dim, Loops, Offsets
from simd.vectors cimport CACHE_LINE

cdef extern from "numpy/arrayobject.h":
    object PyArray_NewFromDescr(PyTypeObject* type, cnp.dtype stolen, int rank, npy_intp* shape,
                                npy_intp* strides, void* data, int flags, void* parent)

cdef enum:
    ALIASING_PITCH = 512  # Rows a multiple of this many bytes apart conflict in the cache.

cdef struct Order:
    int axis[MAX_LOOPS]  # slowest first

cdef struct Shape:
    int rank
    npy_intp length[MAX_LOOPS]


cdef inline Shape shape_of(ndarray array) noexcept:
    cdef Shape shape
    cdef int a
    shape.rank = array.ndim
    for a in range(shape.rank):
        shape.length[a] = array.shape[a]
    return shape


cdef inline int64_t step_of(ndarray array, int axis) noexcept:
    """The stride, or 0 if the axis has length 1 or the array is None."""
    return array.strides[axis] if array is not None and array.shape[axis] > 1 else 0


cdef inline Order order_by(int rank, const npy_intp* shape, const npy_intp* strides) noexcept:
    """Sort axes slowest first, stably. Axes of length 1 or stride 0 come first."""
    cdef int64_t pitch[MAX_LOOPS]
    cdef Order order
    cdef int a, place
    for a in range(rank):
        pitch[a], place = magnitude(strides[a]) if shape[a] > 1 and strides[a] else INT64_MAX, a
        while place and pitch[order.axis[place - 1]] < pitch[a]:
            order.axis[place] = order.axis[place - 1]
            place -= 1
        order.axis[place] = a
    return order


cdef inline Order memory_order(ndarray array) noexcept:
    return order_by(array.ndim, array.shape, array.strides)


cdef inline ndarray view_into(
    ndarray base, int64_t offset, cnp.dtype dtype, Shape* shape, npy_intp* strides
):
    Py_INCREF(dtype)
    cdef ndarray view = PyArray_NewFromDescr(
        <PyTypeObject*>ndarray, dtype, shape.rank, shape.length, strides, base.data + offset,
        cnp.PyArray_FLAGS(base) & cnp.NPY_ARRAY_WRITEABLE, NULL)
    cnp.set_array_base(view, base)
    return view


cdef inline ndarray sliced(ndarray array, int axis, int64_t start, int64_t count, int64_t step):
    cdef Shape shape = shape_of(array)
    cdef npy_intp strides[MAX_LOOPS]
    cdef int a
    for a in range(shape.rank):
        strides[a] = array.strides[a] * (step if a == axis and count > 1 else 1)
    shape.length[axis] = count
    return view_into(array, start * array.strides[axis] if count else 0, array.descr, &shape,
                     strides)


cdef inline ndarray cropped(ndarray array, int axis, Range kept):
    return sliced(array, axis, kept.start, kept.stop - kept.start, 1)


cdef inline ndarray broadcast(ndarray fill, Shape shape):
    cdef npy_intp strides[MAX_LOOPS]
    cdef int a
    for a in range(shape.rank):
        strides[a] = step_of(fill, a) if a < fill.ndim else 0
    return view_into(fill, 0, fill.descr, &shape, strides)


cdef inline ndarray permuted(ndarray array, const Order* order):
    cdef Shape shape
    cdef npy_intp strides[MAX_LOOPS]
    cdef bint moves = False
    cdef int a
    if array is None:
        return None
    shape.rank = array.ndim
    for a in range(shape.rank):
        shape.length[a], strides[a] = array.shape[order.axis[a]], array.strides[order.axis[a]]
        moves |= order.axis[a] != a
    return view_into(array, 0, array.descr, &shape, strides) if moves else array


cdef inline cnp.dtype real_type(bint doubles):
    return cnp.PyArray_DescrFromType(cnp.NPY_FLOAT64 if doubles else cnp.NPY_FLOAT32)


cdef inline ndarray new_array(Shape* shape, cnp.dtype dtype, bint fortran):
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(<PyTypeObject*>ndarray, dtype, shape.rank, shape.length, NULL, NULL,
                                fortran, NULL)


cdef inline ndarray new_bytes(npy_intp size):
    return cnp.PyArray_EMPTY(1, &size, cnp.NPY_UINT8, 0)


cdef inline ndarray allocate(Shape shape, cnp.dtype dtype, ndarray like, uint64_t padded):
    """A cache-line-aligned array in the memory order of `like`, or in C order if that is None.

    The axes whose bits are set in `padded` have their stride padded to avoid cache conflicts.
    """
    cdef npy_intp strides[MAX_LOOPS]
    cdef npy_intp size = dtype.itemsize
    cdef Order order
    cdef int k, a
    if like is not None:
        order = memory_order(like)
    for k in range(shape.rank - 1, -1, -1):
        a = k if like is None else order.axis[k]
        if padded & bit(a) and shape.length[a] > 1 and size % ALIASING_PITCH == 0:
            size += CACHE_LINE
        if <double>size * shape.length[a] > 2.0 ** 62:
            raise MemoryError("an intermediate result would be too large for any array")
        strides[a] = size
        size *= shape.length[a]
    cdef ndarray memory = new_bytes(size + CACHE_LINE)
    return view_into(memory, -<size_t>memory.data % CACHE_LINE, dtype, &shape, strides)


cdef inline ndarray copy_as(ndarray array, cnp.dtype dtype, ndarray like):
    cdef ndarray copy = allocate(shape_of(array), dtype, like, 0)
    copy_into(copy, array)
    return copy


cdef inline Dim unit_dim() noexcept:
    return Dim(1, Offsets(0, 0, 0))


cdef inline Dim dim_along(int axis, ndarray x, ndarray fill, ndarray out) noexcept:
    return Dim(out.shape[axis], Offsets(x.strides[axis], out.strides[axis], step_of(fill, axis)))


cdef inline bint continues(Dim outer, Dim inner) noexcept:
    """Whether two axes can be merged into one in every array."""
    return (outer.step.x == inner.length * inner.step.x
            and outer.step.out == inner.length * inner.step.out
            and outer.step.fill == inner.length * inner.step.fill)


cdef inline void add_loop(Loops* loops, Dim dim, bint may_merge) noexcept:
    """Append a faster axis, unless it has length 1."""
    if dim.length == 1:
        return
    loops.count *= dim.length
    if may_merge and loops.rank and continues(loops.axis[loops.rank - 1], dim):
        loops.rank -= 1
        dim.length *= loops.axis[loops.rank].length
    loops.axis[loops.rank] = dim
    loops.rank += 1


cdef inline Dim take_loop(Loops* loops, int index) noexcept:
    """Remove one axis and return it. A negative index gives an axis of length 1."""
    if index < 0:
        return unit_dim()
    cdef Dim taken = loops.axis[index]
    loops.rank, loops.count = loops.rank - 1, loops.count // taken.length
    for index in range(index, loops.rank):
        loops.axis[index] = loops.axis[index + 1]
    return taken
