# Copies and casts of strided 2-D blocks. Every change of layout goes through copy_2d.

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from base.views cimport View, View2D
from cann_ops._core.runtime.routines cimport routines
from simd.tuning cimport LONG_ROW, PREFETCH_BYTES
from simd.vectors cimport BYTES, CACHE_LINE, move, noinline, prefetch


cdef inline View2D view2d(const void* data, int64_t row, int64_t col) noexcept nogil:
    return View2D(<char*>data, row, col)


cdef inline View2D transposed(View2D p) noexcept nogil:
    return view2d(p.data, p.col, p.row)


cdef inline View2D subview(View2D p, int64_t rows, int64_t cols) noexcept nogil:
    return view2d(p.data + rows * p.row + cols * p.col, p.row, p.col)


cdef inline View2D flip_rows(View2D p, int64_t rows) noexcept nogil:
    return view2d(p.data + (rows - 1) * p.row, -p.row, p.col)


cdef inline void move_rows(
    char* target, int64_t target_step, const char* source, int64_t source_step, int64_t rows,
    int64_t nbytes, const int unit
) noexcept nogil:
    """Copy rows of at least `unit` bytes. A row's last move overlaps the previous one."""
    cdef int64_t at, last = nbytes - unit
    cdef int64_t _
    while unit < BYTES and rows >= 4:  # A loop of one move a turn would be bound by its branch.
        for _ in range(4):
            move(target, source, unit)
            if last:
                move(target + last, source + last, unit)
            target += target_step
            source += source_step
        rows -= 4
    if last == 0:
        for _ in range(rows):
            move(target, source, unit)
            target += target_step
            source += source_step
        return
    if unit == BYTES and 2 * unit < nbytes <= 4 * unit:
        at = min(<int64_t>2 * unit, last)
        for _ in range(rows):
            move(target, source, unit)
            move(target + unit, source + unit, unit)
            move(target + at, source + at, unit)
            move(target + last, source + last, unit)
            target += target_step
            source += source_step
        return
    for _ in range(rows):
        move(target, source, unit)
        at = unit
        while unit == BYTES and at < last:
            move(target + at, source + at, unit)
            at += unit
        move(target + last, source + last, unit)
        target += target_step
        source += source_step


cdef inline void copy_long(char* target, const char* source, int64_t nbytes) noexcept nogil:
    """Copy at least one cache line, with stores aligned to the target's cache lines."""
    cdef int64_t at = -<size_t>target % CACHE_LINE, part
    memcpy(target, source, at)
    while at + CACHE_LINE <= nbytes:
        prefetch(target, at + PREFETCH_BYTES)
        for part in range(CACHE_LINE // BYTES):
            move(target + at + part * BYTES, source + at + part * BYTES, BYTES)
        at += CACHE_LINE
    memcpy(target + at, source + at, nbytes - at)


cdef inline void copy_any_rows(
    char* target, int64_t target_step, const char* source, int64_t source_step, int64_t rows,
    int64_t nbytes
) noexcept nogil:
    cdef int64_t row
    if nbytes >= LONG_ROW:
        for row in range(rows):
            copy_long(target + row * target_step, source + row * source_step, nbytes)
    elif nbytes >= BYTES:
        move_rows(target, target_step, source, source_step, rows, nbytes, BYTES)
    elif nbytes >= 32:
        move_rows(target, target_step, source, source_step, rows, nbytes, 32)
    elif nbytes >= 16:
        move_rows(target, target_step, source, source_step, rows, nbytes, 16)
    elif nbytes >= 8:
        move_rows(target, target_step, source, source_step, rows, nbytes, 8)
    elif nbytes >= 4:
        move_rows(target, target_step, source, source_step, rows, nbytes, 4)
    elif nbytes >= 2:
        move_rows(target, target_step, source, source_step, rows, nbytes, 2)
    elif nbytes == 1:
        move_rows(target, target_step, source, source_step, rows, nbytes, 1)


cdef inline void copy_rows(
    char* target, int64_t target_step, const char* source, int64_t source_step, int64_t rows,
    int64_t nbytes
) noexcept nogil:
    """Copy rows of `nbytes` consecutive bytes."""
    noinline(copy_any_rows)(target, target_step, source, source_step, rows, nbytes)


cdef extern from *:
    """static const char ZERO_ROW[2048] = {};"""
    const char[2048] ZERO_ROW


cdef inline void clear_rows(
    char* target, int64_t step, int64_t rows, int64_t nbytes
) noexcept nogil:
    cdef int64_t row
    if nbytes < <int64_t>sizeof(ZERO_ROW):
        copy_rows(target, step, ZERO_ROW, 0, rows, nbytes)
    else:
        for row in range(rows):
            memset(target + row * step, 0, nbytes)


cdef inline void copy_2d(
    View2D target, View2D source, int64_t rows, int64_t cols, int64_t itemsize
) noexcept nogil:
    """Copy rows x cols elements. The target and the source must not overlap."""
    routines.copy_2d(target, source, rows, cols, itemsize)


cdef inline void read_block(
    View2D reals, bint doubles, View2D array, const View* view, int64_t rows, int64_t cols
) noexcept nogil:
    routines.cast_block(reals, doubles, array, view, rows, cols, True)


cdef inline void write_block(
    View2D reals, bint doubles, View2D array, const View* view, int64_t rows, int64_t cols
) noexcept nogil:
    """Integers are rounded half away from zero, and saturate."""
    routines.cast_block(reals, doubles, array, view, rows, cols, False)
