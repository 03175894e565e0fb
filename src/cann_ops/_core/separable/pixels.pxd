# Copying pixels from a list of places.

from libc.stdint cimport int64_t

from base.copies cimport copy_rows
from simd.vectors cimport move, noinline


cdef inline void move_pixels(
    char* target, int64_t step, const char* source, const int64_t* offsets, int64_t count,
    int64_t nbytes, const int unit, const bint twice
) noexcept nogil:
    """Each is one move of unit bytes, or two that overlap."""
    cdef int64_t i
    cdef const char* pixel
    for i in range(count):
        pixel = source + offsets[i]
        move(target, pixel, unit)
        if twice:
            move(target + nbytes - unit, pixel + nbytes - unit, unit)
        target += step


cdef inline void pick_any_pixels(
    char* target, int64_t step, const char* source, const int64_t* offsets, int64_t count,
    int64_t nbytes
) noexcept nogil:
    cdef int64_t i
    if nbytes == 1:
        move_pixels(target, step, source, offsets, count, 1, 1, False)
    elif nbytes < 4:
        move_pixels(target, step, source, offsets, count, nbytes, 2, True)
    elif nbytes == 4:
        move_pixels(target, step, source, offsets, count, 4, 4, False)
    elif nbytes < 8:
        move_pixels(target, step, source, offsets, count, nbytes, 4, True)
    elif nbytes == 8:
        move_pixels(target, step, source, offsets, count, 8, 8, False)
    elif nbytes <= 16:
        move_pixels(target, step, source, offsets, count, nbytes, 8, True)
    elif nbytes <= 32:
        move_pixels(target, step, source, offsets, count, nbytes, 16, True)
    elif nbytes <= 64:
        move_pixels(target, step, source, offsets, count, nbytes, 32, True)
    else:
        for i in range(count):
            copy_rows(target + i * step, 0, source + offsets[i], 0, 1, nbytes)


cdef inline void pick_pixels(
    char* target, int64_t step, const char* source, const int64_t* offsets, int64_t count,
    int64_t nbytes
) noexcept nogil:
    noinline(pick_any_pixels)(target, step, source, offsets, count, nbytes)
