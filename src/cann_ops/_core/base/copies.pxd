# Copying a strided matrix. Every kernel that changes a layout does so through copy_plane.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t
from libc.string cimport memcpy, memset

from base.numbers cimport ceil_div, magnitude
from base.types cimport word
from simd.tuning cimport FETCH_AHEAD, LONG_ROW
from simd.vectors cimport (
    BYTES, LINE, copy_reversed, deinterleave, interleave, move, noinline, prefetch, transpose
)

cdef enum:
    PART = 16  # bytes within which shuffles work

cdef struct Plane:
    char* data
    int64_t row  # byte strides
    int64_t col


cdef inline Plane plane(const void* data, int64_t row, int64_t col) noexcept nogil:
    return Plane(<char*>data, row, col)


cdef inline Plane flipped(Plane p) noexcept nogil:
    return plane(p.data, p.col, p.row)


cdef inline Plane moved(Plane p, int64_t rows, int64_t cols) noexcept nogil:
    return plane(p.data + rows * p.row + cols * p.col, p.row, p.col)


cdef inline Plane upside_down(Plane p, int64_t rows) noexcept nogil:
    return plane(p.data + (rows - 1) * p.row, -p.row, p.col)


cdef inline void move_rows(
    char* target, int64_t target_step, const char* source, int64_t source_step, int64_t rows,
    int64_t nbytes, const int unit
) noexcept nogil:
    """Copy rows of unit bytes or more. A row's last move overlaps the one before."""
    cdef int64_t at, last = nbytes - unit
    cdef int64_t _
    if last == 0:
        for _ in range(rows):
            move(target, source, unit)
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
    """Copy at least a cache line, in whole lines of the target."""
    cdef int64_t at = -<size_t>target % LINE, part
    memcpy(target, source, at)
    while at + LINE <= nbytes:
        prefetch(target, at + FETCH_AHEAD)
        for part in range(LINE // BYTES):
            move(target + at + part * BYTES, source + at + part * BYTES, BYTES)
        at += LINE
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


cdef inline void weave(word* target, char** sources, int64_t count, const int ways) noexcept nogil:
    cdef int64_t block, at, width = BYTES // sizeof(word)
    cdef char* rows[4]
    cdef int way
    for way in range(ways):
        rows[way] = sources[way]
    for block in range(ceil_div(count, width)):
        at = min(block * width, count - width)
        for way in range(ways):
            prefetch(rows[way] + at * sizeof(word), FETCH_AHEAD)
        interleave(target + at * ways, rows, at * sizeof(word), ways)


cdef inline void interleave_rows(
    word* target, char** sources, int64_t count, int ways
) noexcept nogil:
    """Alternate the words of 2, 3 or 4 rows, each at least a vector long."""
    if ways == 2:
        weave(target, sources, count, 2)
    elif ways == 3:
        weave(target, sources, count, 3)
    else:
        weave(target, sources, count, 4)


cdef inline void unweave(
    word* target, int64_t pitch, const char* source, int64_t ahead, int64_t count, const int ways,
    const int rows
) noexcept nogil:
    """Separate alternating words, and meanwhile fetch the source that lies `ahead` bytes on."""
    cdef int64_t at = 0, width = BYTES // sizeof(word), last = count - width
    while at < last:
        if rows == 1:
            prefetch(target + at, FETCH_AHEAD)
        prefetch(source + at * ways * sizeof(word), ahead)
        deinterleave(target + at, pitch, source + at * ways * sizeof(word), ways, rows)
        at += width
    deinterleave(target + last, pitch, source + last * ways * sizeof(word), ways, rows)


cdef inline void pick_rows(
    word* data, Plane target, Plane source, int64_t rows, int64_t cols, const int ways
) noexcept nogil:
    """Copy every second, third or fourth word of each row."""
    cdef int64_t row
    cdef Plane last
    for row in range(rows):
        # The gap after a row's last word may lie past the array, so that word goes alone.
        unweave(<word*>(<char*>data + row * target.row), 0, source.data + row * source.row,
                2 * source.row, cols - 1, ways, 1)
        last = moved(source, row, cols - 1)
        move(moved(target, row, cols - 1).data, last.data, sizeof(word))


cdef inline void reverse_rows(
    word* data, int64_t pitch, Plane source, int64_t rows, int64_t cols
) noexcept nogil:
    """Rows are at least a vector long. The last vector overlaps the one before."""
    cdef int64_t row, block, at, width = BYTES // sizeof(word)
    for row in range(rows):
        for block in range(ceil_div(cols, width)):
            at = min(block * width, cols - width)
            copy_reversed(<word*>(<char*>data + row * pitch) + at, moved(source, row, at).data)


cdef inline void transpose_blocks(
    word* data, int64_t pitch, Plane source, int64_t rows, int64_t cols, const int width
) noexcept nogil:
    """Transpose in blocks of PART by `width` bytes. The last block each way overlaps."""
    cdef int64_t high = PART // sizeof(word), wide = width // sizeof(word)
    cdef int64_t i, j, row, col
    # Few distant rows are in use at a time: many would fall into one set of the cache.
    if magnitude(source.col) > magnitude(pitch):
        for j in range(ceil_div(cols, wide)):
            col = min(j * wide, cols - wide)
            for i in range(ceil_div(rows, high)):
                row = min(i * high, rows - high)
                transpose(<word*>(<char*>data + row * pitch) + col, pitch,
                          moved(source, row, col).data, source.col, width)
    else:
        for i in range(ceil_div(rows, high)):
            row = min(i * high, rows - high)
            for j in range(ceil_div(cols, wide)):
                col = min(j * wide, cols - wide)
                transpose(<word*>(<char*>data + row * pitch) + col, pitch,
                          moved(source, row, col).data, source.col, width)


cdef inline bint shuffle_plane(
    word* data, Plane target, Plane source, int64_t rows, int64_t cols
) noexcept nogil:
    """Copy to rows of consecutive words with shuffles, and say whether one applied."""
    cdef int64_t itemsize = sizeof(word), way
    cdef char* sources[4]
    if source.row == itemsize:
        if cols <= 4 and target.row == cols * itemsize and rows * itemsize >= BYTES:
            for way in range(cols):
                sources[way] = source.data + way * source.col
            noinline(interleave_rows[word])(data, sources, rows, cols)
            return True
        if 2 <= rows <= 4 and source.col == rows * itemsize and cols * itemsize >= BYTES:
            if rows == 2:
                unweave(data, target.row, source.data, FETCH_AHEAD, cols, 2, 2)
            elif rows == 3:
                unweave(data, target.row, source.data, FETCH_AHEAD, cols, 3, 3)
            else:
                unweave(data, target.row, source.data, FETCH_AHEAD, cols, 4, 4)
            return True
        if rows * itemsize >= PART and cols * itemsize >= PART:
            if cols * itemsize >= BYTES:
                transpose_blocks(data, target.row, source, rows, cols, BYTES)
            else:
                transpose_blocks(data, target.row, source, rows, cols, PART)
            return True
    if cols * itemsize <= BYTES:
        return False
    if source.col == -itemsize:
        reverse_rows(data, target.row, source, rows, cols)
    elif source.col == 2 * itemsize:
        pick_rows(data, target, source, rows, cols, 2)
    elif source.col == 3 * itemsize:
        pick_rows(data, target, source, rows, cols, 3)
    elif source.col == 4 * itemsize:
        pick_rows(data, target, source, rows, cols, 4)
    else:
        return False
    return True


cdef inline void copy_any_plane(
    Plane target, Plane source, int64_t rows, int64_t cols, int64_t itemsize
) noexcept nogil:
    cdef int64_t row
    cdef bint done = False
    if cols == 1 or (rows > 1 and magnitude(target.row) < magnitude(target.col)):
        target, source, rows, cols = flipped(target), flipped(source), cols, rows
    if source.row < 0:
        target, source = upside_down(target, rows), upside_down(source, rows)

    if target.col == itemsize and source.col == itemsize:
        if target.row == source.row == cols * itemsize:
            rows, cols = 1, rows * cols
        copy_rows(target.data, target.row, source.data, source.row, rows, cols * itemsize)
        return
    if target.col == itemsize and cols > 1:
        if itemsize == 4:
            done = shuffle_plane(<uint32_t*>target.data, target, source, rows, cols)
        elif itemsize == 8:
            done = shuffle_plane(<uint64_t*>target.data, target, source, rows, cols)
        elif itemsize == 2:
            done = shuffle_plane(<uint16_t*>target.data, target, source, rows, cols)
        elif itemsize == 1:
            done = shuffle_plane(<uint8_t*>target.data, target, source, rows, cols)
    if done:
        return
    if cols < 16 and rows > cols:
        target, source, rows, cols = flipped(target), flipped(source), cols, rows
    for row in range(rows):
        copy_rows(target.data + row * target.row, target.col, source.data + row * source.row,
                  source.col, cols, itemsize)


cdef inline void copy_plane(
    Plane target, Plane source, int64_t rows, int64_t cols, int64_t itemsize
) noexcept nogil:
    """Copy rows x cols elements. The two must not overlap."""
    noinline(copy_any_plane)(target, source, rows, cols, itemsize)
