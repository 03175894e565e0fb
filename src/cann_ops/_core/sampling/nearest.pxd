# Samples from a stencil of one tap: each is a copy of an element's bits.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.copies cimport copy_rows
from base.types cimport word
from sampling.gather cimport Reading
from sampling.stencil cimport Stencil
from simd.vectors cimport move, prefetch


cdef inline void pick_points(const Reading* reading, const word* x, word* target) noexcept nogil:
    cdef const Stencil* stencil = reading.stencil
    cdef const int64_t* next_offset = &reading.next_stencil.offset[0]
    cdef const char* next_x = reading.next_x
    cdef int64_t point, count = stencil.count, at = 0
    while at + 4 <= count:
        prefetch(next_x, next_offset[at])
        prefetch(next_x, next_offset[at + 2])
        for point in range(at, at + 4):
            move(target + point, <const char*>x + stencil.offset[point], sizeof(word))
        at += 4
    for point in range(at, count):
        move(target + point, <const char*>x + stencil.offset[point], sizeof(word))
    for point in range(stencil.outside_count):
        move(target + stencil.outside[point], reading.fill_bits, sizeof(word))


cdef inline void pick_channel(
    const Reading* reading, const char* x, char* target, int64_t itemsize
) noexcept nogil:
    """Write one channel's row of points."""
    if itemsize == 4:
        pick_points(reading, <const uint32_t*>x, <uint32_t*>target)
    elif itemsize == 8:
        pick_points(reading, <const uint64_t*>x, <uint64_t*>target)
    elif itemsize == 2:
        pick_points(reading, <const uint16_t*>x, <uint16_t*>target)
    else:
        pick_points(reading, <const uint8_t*>x, <uint8_t*>target)


cdef inline void pick_pixels(
    const Reading* reading, const char* x, char* target, int64_t pitch, int64_t channels,
    int64_t itemsize
) noexcept nogil:
    """Copy each point's consecutive channels."""
    cdef const Stencil* stencil = reading.stencil
    cdef int64_t point
    for point in range(stencil.count):
        copy_rows(target + point * pitch, 0, x + stencil.offset[point], 0, 1, channels * itemsize)
    for point in range(stencil.outside_count):
        copy_rows(target + stencil.outside[point] * pitch, itemsize, reading.fill_bits, 0, channels,
                  itemsize)
