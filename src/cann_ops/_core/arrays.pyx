"""NumPy helpers for every layer: element types, overlap tests and copies."""

cimport numpy as cnp
from cpython.exc cimport PyErr_CheckSignals
from cpython.object cimport PyObject
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY, ldexp
from libc.stdint cimport int64_t
from numpy cimport dtype, ndarray

from base.views cimport may_overlap
from cann_ops._core.runtime.dispatch cimport threads_for

from mmap import mmap

import numpy as np
from numpy.lib.stride_tricks import as_strided

from cann_ops._core import kernels
from cann_ops._core.mappings import (
    Anonymous, is_anonymous, may_share_file_bytes, share_file_bytes
)

cdef enum:
    COMPILED_FROM = 2048  # bytes; below this, NumPy's copy has less overhead
    MAX_WORK = 100_000  # the limit on NumPy's search for a shared element
    FLOAT32_AXIS = 1 << 23  # Up to here float32 holds every index, and the period of a reflection.

CONVERTED_AT_ONCE = 1 << 20  # elements; NumPy does not check for signals during a conversion
FLOAT32, FLOAT64 = np.dtype(np.float32), np.dtype(np.float64)
cdef object STRIDED_BASE = type(as_strided([0]).base)


def bfloat16():
    import ml_dtypes  # Importing it is slow, so do that on first use.

    return np.dtype(ml_dtypes.bfloat16)


cpdef bint is_float(dtype type) except -1:
    if type.type_num == cnp.NPY_LONGDOUBLE:  # On Windows and Apple's CPUs it equals float64.
        return type.itemsize == 8
    return type.type_num in (cnp.NPY_FLOAT32, cnp.NPY_FLOAT64, cnp.NPY_FLOAT16) or (
        type.kind == b"V" and (<object>type).type.__name__ == "bfloat16")


cpdef bint can_hold(dtype type, value) except -1:
    cdef int bits = 1 if type.kind == b"b" else 8 * type.itemsize
    if not is_float(type):
        low = -(<object>1 << bits - 1) if type.kind == b"i" else 0
        return low <= value < low + (<object>1 << bits) and value == int(value)
    size = abs(value)
    if bits == 64 or not size <= DBL_MAX:
        return size <= DBL_MAX or not size < INFINITY
    # A number rounds to infinity from half an ulp beyond the largest finite value.
    cdef double limit = ldexp(1 - ldexp(1, -25 if bits == 32 else -9), 128)
    return <double>size < (65520 if type.type_num == cnp.NPY_FLOAT16 else limit)


def computed_type(*types):
    cdef dtype each
    for each in types:
        if each.itemsize > 2 and each.type_num not in (cnp.NPY_FLOAT32, cnp.NPY_COMPLEX64):
            return FLOAT64
    return FLOAT32


cdef bint needs_doubles_for(bint is_integer, int64_t itemsize, int64_t longest_axis) noexcept:
    return itemsize > (2 if is_integer else 4) or longest_axis > FLOAT32_AXIS


def needs_doubles(dtype coordinates not None, longest_axis):
    return needs_doubles_for(coordinates.kind in b"iu", coordinates.itemsize, longest_axis)


def native_type(dtype type not None):
    return type if type.isnative else type.newbyteorder("=")


cdef object owner_of(object holder):
    """The object that owns an array's memory, or None if that is known not to be a mapped file."""
    cdef PyObject* base
    while True:
        if cnp.PyArray_Check(holder):
            base = cnp.PyArray_BASE(<ndarray>holder)
            if base == NULL:
                return None
            holder = <object>base
        elif isinstance(holder, memoryview):
            holder = holder.obj
        elif type(holder) is STRIDED_BASE:
            holder = holder.base
        else:
            return None if isinstance(holder, (bytes, bytearray, Anonymous)) else holder


cdef list mapped_twice(ndarray out, tuple arrays):
    """List (array, owner) for out and each array that may map the same file, or return None."""
    cdef list candidates = None
    owner = owner_of(out)
    if owner is None:
        return None
    for array in arrays:
        other = owner_of(array)
        if other is not None and other is not owner:
            candidates = candidates or [(out, owner)]
            candidates.append((array, other))
    if candidates is None or isinstance(owner, mmap):
        return candidates
    return None if is_anonymous(out) else candidates


cpdef bint may_alias_any(ndarray out, tuple arrays) except -1:
    cdef ndarray array
    for array in arrays:
        if array is not None and may_overlap(out, array):
            return True
    candidates = mapped_twice(out, arrays)
    return candidates is not None and may_share_file_bytes(candidates)


cdef bint may_alias(ndarray out, ndarray array) except -1:
    if array is None or cnp.PyArray_BASE(out) == NULL:  # out owns its memory, so is no file's.
        return array is not None and may_overlap(out, array)
    return may_alias_any(out, (array,))


def overlap(ndarray a not None, ndarray b not None):
    if np.may_share_memory(a, b, max_work=MAX_WORK):
        return True
    candidates = mapped_twice(a, (b,))
    return candidates is not None and share_file_bytes(candidates, MAX_WORK)


def overlaps_itself(ndarray array not None):
    if cnp.PyArray_ISONESEGMENT(array):
        return False
    # Two elements that overlap differ first on some axis; any axes before it may as well be 0.
    while array.ndim:
        if overlap(array[:1], array[1:]):
            return True
        array = array[0, ...]
    return False


def check_writable(name, array):
    if not array.flags.writeable:
        raise ValueError(f"{name} must be writable, got a read-only array")
    if overlaps_itself(array):
        raise ValueError(
            f"{name} must not overlap itself, got shape {array.shape} with strides {array.strides}")


cdef bint is_narrow_float(ndarray array) except -1:
    return (cnp.PyArray_ITEMSIZE(array) <= 4 and cnp.PyArray_ISNOTSWAPPED(array)
            and is_float(array.descr))


cdef str compiled_change(ndarray destination, ndarray source):
    """What the copy kernel must do to each element, or None if NumPy should do the copy."""
    cdef bint is_large = cnp.PyArray_NBYTES(destination) >= COMPILED_FROM
    wanted, given = destination.dtype, source.dtype
    if wanted == given:  # A raw copy of objects or StringDType would leave dangling references.
        return "nothing" if is_large and not wanted.hasobject else None
    if is_narrow_float(destination) and is_narrow_float(source):
        return "cast" if destination.size else None
    if (is_large and wanted.kind in "iuf" and wanted.itemsize in (2, 4, 8)
            and wanted.newbyteorder() == given):
        return "swap"
    return None


cpdef int copy_into(ndarray destination, ndarray source) except -1:
    assert destination is not None and source is not None
    if not cnp.PyArray_SAMESHAPE(destination, source):
        raise ValueError(f"source must have shape {(<object>destination).shape}, "
                         f"got {(<object>source).shape}")
    change = compiled_change(destination, source)
    if may_alias(destination, source):
        source = duplicate(source)
    if change is not None:
        kernels.strided.copy(destination, source, change,
                             threads_for(cnp.PyArray_NBYTES(destination) / 8.0))
    elif destination.size > CONVERTED_AT_ONCE:
        for half in halves(destination, source):
            PyErr_CheckSignals()
            copy_into(half[0], half[1])
    elif cnp.PyArray_ISBOOL(source) and not cnp.PyArray_ISBOOL(destination):
        destination[...] = source.view(np.uint8) != 0  # ml_dtypes would convert the byte.
    else:
        destination[...] = source  # NumPy knows every other conversion.
    return 0


def halves(ndarray destination not None, ndarray source not None):
    cdef int a, slowest = -1
    for a in range(destination.ndim):
        if destination.shape[a] > 1 and (
                slowest < 0 or abs(destination.strides[a]) > abs(destination.strides[slowest])):
            slowest = a
    assert slowest >= 0
    before, middle = (slice(None),) * slowest, destination.shape[slowest] // 2
    return [(destination[before + (half,)], source[before + (half,)])
            for half in (slice(middle), slice(middle, None))]


cpdef bint is_below(ndarray array, double limit) except -1:
    assert array is not None
    return not array.size or kernels.strided.is_below(
        array, limit, threads_for(cnp.PyArray_NBYTES(array) / 16.0))


def duplicate(array):
    copy = np.empty(array.shape, array.dtype)
    copy_into(copy, array)
    return copy


def clear(array):
    copy_into(array, np.ndarray(array.shape, array.dtype, bytes(array.itemsize), 0,
                                (0,) * array.ndim))


cpdef ndarray native(ndarray array):
    assert array is not None
    if cnp.PyArray_ISNOTSWAPPED(array):
        return array
    copy = np.empty_like(array, native_type(array.descr))
    copy_into(copy, array)
    return copy


cpdef ndarray readable(ndarray array):
    assert array is not None
    return array.astype(FLOAT64) if cnp.PyArray_ITEMSIZE(array) > 8 else native(array)


def safe_output(ndarray out not None, *inputs, bint usable=True):
    if usable and not may_alias_any(out, inputs):
        return out
    return np.empty((<object>out).shape, out.descr)


def write_back(out, written):
    if written is not out:
        copy_into(out, written)


def bytes_to_cache_line(ndarray array not None):
    return -<size_t>array.data % 64
