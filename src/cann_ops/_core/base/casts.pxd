# The bodies of the shared casts, between any element type and float32 or float64.

from libc.math cimport fabs
from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy

from base.copies cimport copy_2d, subview, transposed, view2d
from base.numbers cimport ceil_div
from base.types cimport (
    BFLOAT16, BOOL, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT64,
    UINT8, Kind, stored
)
from base.views cimport View, View2D
from simd.tuning cimport CAST_LINES
from simd.vectors cimport (
    CACHE_LINE, CacheLine, Real, Vec, absolute, bfloat, boolean, can_be_nan, floor, half, keep,
    lanes, load, load_n, load_real, load_up_to, noinline, select, store, store_n, store_reals
)


cdef inline void widen_row(
    char* target, bint doubles, const stored* source, int64_t count
) noexcept nogil:
    """Convert consecutive elements to floats or doubles."""
    cdef int64_t at = 0, width = lanes(source), itemsize = 8 if doubles else 4
    cdef CacheLine last[2]
    while at + width <= count:
        store_reals(target + at * itemsize, doubles, load(source + at))
        at += width
    if at < count:
        store_reals(last, doubles, load_n(source + at, count - at))
        memcpy(target + at * itemsize, last, (count - at) * itemsize)


cdef inline void widen(
    char* target, bint doubles, const char* source, Kind kind, int64_t count
) noexcept nogil:
    if kind == FLOAT16:
        widen_row(target, doubles, <const half*>source, count)
    elif kind == BFLOAT16:
        widen_row(target, doubles, <const bfloat*>source, count)
    elif kind == FLOAT32:
        widen_row(target, doubles, <const float*>source, count)
    elif kind == FLOAT64:
        widen_row(target, doubles, <const double*>source, count)
    elif kind == INT8:
        widen_row(target, doubles, <const int8_t*>source, count)
    elif kind == INT16:
        widen_row(target, doubles, <const int16_t*>source, count)
    elif kind == INT32:
        widen_row(target, doubles, <const int32_t*>source, count)
    elif kind == INT64:
        widen_row(target, doubles, <const int64_t*>source, count)
    elif kind == UINT8:
        widen_row(target, doubles, <const uint8_t*>source, count)
    elif kind == UINT16:
        widen_row(target, doubles, <const uint16_t*>source, count)
    elif kind == BOOL:
        widen_row(target, doubles, <const boolean*>source, count)
    elif kind == UINT32:
        widen_row(target, doubles, <const uint32_t*>source, count)
    else:
        widen_row(target, doubles, <const uint64_t*>source, count)


cdef inline Vec[stored] storable(const stored* target, Vec[stored] a) noexcept nogil:
    """Replace NaN with 0 if the target is an integer type."""
    return a if can_be_nan(target) else keep(a == a, a)


cdef inline void narrow_row(stored* target, const char* source, int64_t count) noexcept nogil:
    """Round and store consecutive values, which are in the target's compute type."""
    cdef const Real[stored]* values = <const Real[stored]*>source
    cdef Vec[stored] last = Vec[stored](0)
    cdef int64_t at = 0
    while at + lanes(target) <= count:
        store(target + at, storable(target, load_real(values + at)))
        at += lanes(target)
    if at < count:
        memcpy(&last, values + at, (count - at) * sizeof(Real[stored]))
        store_n(target + at, storable(target, last), count - at)


cdef inline void round_to_odd(float* target, const double* source, int64_t count) noexcept nogil:
    """Round to odd, so that a later rounding to 16 bits never sees a false tie."""
    cdef uint32_t* bits = <uint32_t*>target
    cdef int64_t i
    widen_row(<char*>target, False, source, count)
    for i in range(count):
        if fabs(target[i]) > fabs(source[i]):
            bits[i] = (bits[i] - 1) | 1
        elif fabs(target[i]) < fabs(source[i]):
            bits[i] |= 1


cdef inline void round_to_whole(float* target, const double* source, int64_t count) noexcept nogil:
    """Round halves away from zero. The target must be padded to whole vectors."""
    cdef Vec[double] value, whole
    cdef int64_t at = 0
    while at < count:
        value = load_up_to(source + at, count - at)
        whole = floor(absolute(value))
        whole = whole + keep(~(absolute(value) - whole < Vec[double](0.5)), Vec[double](1))
        store_reals(target + at, False, select(value < Vec[double](0), -whole, whole))
        at += lanes(source)


cdef inline void narrow(
    char* target, Kind kind, const char* source, bint doubles, int64_t count
) noexcept nogil:
    """Convert floats or doubles with one rounding. `count` doubles must fit in CAST_LINES."""
    cdef CacheLine between[CAST_LINES]
    cdef bint wide = kind in (INT32, INT64, UINT32, UINT64)
    if kind == FLOAT32 or kind == FLOAT64:
        noinline(widen)(target, kind == FLOAT64, source, FLOAT64 if doubles else FLOAT32, count)
        return
    if doubles and kind in (FLOAT16, BFLOAT16, BOOL):
        round_to_odd(<float*>between, <const double*>source, count)
        source = <char*>between
    elif doubles and not wide:
        round_to_whole(<float*>between, <const double*>source, count)
        source = <char*>between
    elif wide and not doubles:
        noinline(widen)(<char*>between, True, source, FLOAT32, count)
        source = <char*>between
    if kind == UINT8:
        narrow_row(<uint8_t*>target, source, count)
    elif kind == FLOAT16:
        narrow_row(<half*>target, source, count)
    elif kind == BFLOAT16:
        narrow_row(<bfloat*>target, source, count)
    elif kind == INT8:
        narrow_row(<int8_t*>target, source, count)
    elif kind == INT16:
        narrow_row(<int16_t*>target, source, count)
    elif kind == INT32:
        narrow_row(<int32_t*>target, source, count)
    elif kind == INT64:
        narrow_row(<int64_t*>target, source, count)
    elif kind == UINT16:
        narrow_row(<uint16_t*>target, source, count)
    elif kind == UINT32:
        narrow_row(<uint32_t*>target, source, count)
    elif kind == UINT64:
        narrow_row(<uint64_t*>target, source, count)
    else:
        narrow_row(<boolean*>target, source, count)


cdef inline void cast_block(
    View2D reals, bint doubles, View2D array, const View* view, int64_t rows, int64_t cols,
    bint reading
) noexcept nogil:
    """Convert between a block of the view and `reals`, which is contiguous along one axis."""
    cdef CacheLine scratch[CAST_LINES]
    cdef int64_t itemsize = 8 if doubles else 4, capacity = CAST_LINES * CACHE_LINE // 8
    cdef int64_t i, j, row, high, wide, part_rows, part_cols
    cdef View2D part, staged, values
    if view.kind == (FLOAT64 if doubles else FLOAT32):
        if reading:
            copy_2d(reals, array, rows, cols, itemsize)
        else:
            copy_2d(array, reals, rows, cols, itemsize)
        return
    if reals.col != itemsize:
        reals, array, rows, cols = transposed(reals), transposed(array), cols, rows
    wide = min(cols, capacity // min(rows, 16))
    high = capacity // wide
    for i in range(ceil_div(rows, high)):
        for j in range(ceil_div(cols, wide)):
            part_rows, part_cols = min(high, rows - i * high), min(wide, cols - j * wide)
            values = subview(reals, i * high, j * wide)
            part = staged = subview(array, i * high, j * wide)
            if array.col != view.itemsize:
                staged = view2d(scratch, wide * view.itemsize, view.itemsize)
            if reading:
                if staged.data != part.data:
                    copy_2d(staged, part, part_rows, part_cols, view.itemsize)
                for row in range(part_rows):
                    noinline(widen)(values.data + row * values.row, doubles,
                                    staged.data + row * staged.row, view.kind, part_cols)
            else:
                for row in range(part_rows):
                    noinline(narrow)(staged.data + row * staged.row, view.kind,
                                     values.data + row * values.row, doubles, part_cols)
                if staged.data != part.data:
                    copy_2d(part, staged, part_rows, part_cols, view.itemsize)
