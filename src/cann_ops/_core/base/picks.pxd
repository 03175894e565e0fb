# Copying elements or whole pixels from a list of byte offsets.

from libc.stdint cimport int64_t

from base.copies cimport copy_rows
from simd.vectors cimport move, noinline, prefetch


cdef inline void move_element(
    char* target, const char* source, int64_t nbytes, const int unit, const bint twice
) noexcept nogil:
    """Copy `unit` bytes, or up to twice as many with two overlapping moves."""
    move(target, source, unit)
    if twice:
        move(target + nbytes - unit, source + nbytes - unit, unit)


cdef inline void pick_units(
    char* target, int64_t pitch, const char* x, const int64_t* offsets, int64_t count,
    int64_t nbytes, const char* next_x, const int64_t* next_offsets, const int unit,
    const bint twice
) noexcept nogil:
    cdef int64_t at = 0, k
    while at + 4 <= count:
        if next_x != NULL:
            prefetch(next_x, next_offsets[at])
            prefetch(next_x, next_offsets[at + 2])
        for k in range(4):
            move_element(target + k * pitch, x + offsets[at + k], nbytes, unit, twice)
        at, target = at + 4, target + 4 * pitch
    for k in range(count - at):
        move_element(target + k * pitch, x + offsets[at + k], nbytes, unit, twice)


cdef inline void pick_sized(
    char* target, int64_t pitch, const char* x, const int64_t* offsets, int64_t count,
    int64_t nbytes, const char* next_x, const int64_t* next_offsets, const int unit
) noexcept nogil:
    if nbytes != unit:
        pick_units(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, unit, True)
    elif pitch == unit:
        pick_units(target, unit, x, offsets, count, unit, next_x, next_offsets, unit, False)
    else:
        pick_units(target, pitch, x, offsets, count, unit, next_x, next_offsets, unit, False)


cdef inline void pick_any(
    char* target, int64_t pitch, const char* x, const int64_t* offsets, int64_t count,
    int64_t nbytes, const char* next_x, const int64_t* next_offsets
) noexcept nogil:
    cdef int64_t at
    if nbytes > 64:
        for at in range(count):
            copy_rows(target + at * pitch, 0, x + offsets[at], 0, 1, nbytes)
    elif nbytes > 32:
        pick_units(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, 32, True)
    elif nbytes >= 16:
        pick_sized(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, 16)
    elif nbytes >= 8:
        pick_sized(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, 8)
    elif nbytes >= 4:
        pick_sized(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, 4)
    elif nbytes >= 2:
        pick_sized(target, pitch, x, offsets, count, nbytes, next_x, next_offsets, 2)
    else:
        pick_sized(target, pitch, x, offsets, count, 1, next_x, next_offsets, 1)


cdef inline void pick_elements(
    char* target, int64_t pitch, const char* x, const int64_t* offsets, int64_t count,
    int64_t nbytes, const char* next_x, const int64_t* next_offsets
) noexcept nogil:
    """Copy `nbytes` from each offset. Unless next_x is NULL, prefetch it at `next_offsets`."""
    noinline(pick_any)(target, pitch, x, offsets, count, nbytes, next_x, next_offsets)
