# The body of copy_2d, which interleaves, splits, reverses or transposes wherever strides allow.

from libc.stdint cimport int64_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.copies cimport copy_rows, flip_rows, subview, transposed
from base.numbers cimport ceil_div, magnitude
from base.types cimport word
from base.views cimport View2D
from simd.tuning cimport PREFETCH_BYTES
from simd.vectors cimport (
    BYTES, SHUFFLE_BYTES, copy_reversed, deinterleave, interleave, move, noinline, prefetch,
    transpose
)


cdef inline void interleave_fixed(
    word* target, char** sources, int64_t count, const int ways
) noexcept nogil:
    cdef int64_t block, at, width = BYTES // sizeof(word)
    cdef char* rows[4]
    cdef int way
    for way in range(ways):
        rows[way] = sources[way]
    for block in range(ceil_div(count, width)):
        at = min(block * width, count - width)
        for way in range(ways):
            prefetch(rows[way] + at * sizeof(word), PREFETCH_BYTES)
        interleave(target + at * ways, rows, at * sizeof(word), ways)


cdef inline void interleave_rows(
    word* target, char** sources, int64_t count, int ways
) noexcept nogil:
    """Interleave the words of 2, 3 or 4 rows, each at least one vector long."""
    if ways == 2:
        interleave_fixed(target, sources, count, 2)
    elif ways == 3:
        interleave_fixed(target, sources, count, 3)
    else:
        interleave_fixed(target, sources, count, 4)


cdef inline void deinterleave_row(
    word* target, int64_t pitch, const char* source, int64_t ahead, int64_t count, const int ways,
    const int rows
) noexcept nogil:
    """Split interleaved words into rows, and prefetch the source `ahead` bytes further on."""
    cdef int64_t at = 0, width = BYTES // sizeof(word), last = count - width
    while at < last:
        if rows == 1:
            prefetch(target + at, PREFETCH_BYTES)
        prefetch(source + at * ways * sizeof(word), ahead)
        deinterleave(target + at, pitch, source + at * ways * sizeof(word), ways, rows)
        at += width
    deinterleave(target + last, pitch, source + last * ways * sizeof(word), ways, rows)


cdef inline void copy_every_nth(
    word* data, View2D target, View2D source, int64_t rows, int64_t cols, const int ways
) noexcept nogil:
    """Copy every second, third or fourth word of each row."""
    cdef int64_t row
    cdef View2D last
    for row in range(rows):
        # The gap after a row's last word may lie past the array, so copy that word separately.
        deinterleave_row(<word*>(<char*>data + row * target.row), 0, source.data + row * source.row,
                         2 * source.row, cols - 1, ways, 1)
        last = subview(source, row, cols - 1)
        move(subview(target, row, cols - 1).data, last.data, sizeof(word))


cdef inline void reverse_rows(
    word* data, int64_t pitch, View2D source, int64_t rows, int64_t cols
) noexcept nogil:
    """Reverse rows of at least one vector. The last vector overlaps the previous one."""
    cdef int64_t row, block, at, width = BYTES // sizeof(word)
    for row in range(rows):
        for block in range(ceil_div(cols, width)):
            at = min(block * width, cols - width)
            copy_reversed(<word*>(<char*>data + row * pitch) + at, subview(source, row, at).data)


cdef inline void transpose_blocks(
    word* data, int64_t pitch, View2D source, int64_t rows, int64_t cols, const int width
) noexcept nogil:
    """Transpose in blocks of SHUFFLE_BYTES by `width` bytes. The last blocks overlap."""
    cdef int64_t high = SHUFFLE_BYTES // sizeof(word), wide = width // sizeof(word)
    cdef int64_t i, j, row, col
    # Keep few rows of the larger stride in use at once, or they would conflict in the cache.
    if magnitude(source.col) > magnitude(pitch):
        for j in range(ceil_div(cols, wide)):
            col = min(j * wide, cols - wide)
            for i in range(ceil_div(rows, high)):
                row = min(i * high, rows - high)
                transpose(<word*>(<char*>data + row * pitch) + col, pitch,
                          subview(source, row, col).data, source.col, width)
    else:
        for i in range(ceil_div(rows, high)):
            row = min(i * high, rows - high)
            for j in range(ceil_div(cols, wide)):
                col = min(j * wide, cols - wide)
                transpose(<word*>(<char*>data + row * pitch) + col, pitch,
                          subview(source, row, col).data, source.col, width)


cdef inline bint shuffle_2d(
    word* data, View2D target, View2D source, int64_t rows, int64_t cols
) noexcept nogil:
    """Copy to contiguous rows with shuffles. Return False if no shuffle fits the strides."""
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
                deinterleave_row(data, target.row, source.data, PREFETCH_BYTES, cols, 2, 2)
            elif rows == 3:
                deinterleave_row(data, target.row, source.data, PREFETCH_BYTES, cols, 3, 3)
            else:
                deinterleave_row(data, target.row, source.data, PREFETCH_BYTES, cols, 4, 4)
            return True
        if rows * itemsize >= SHUFFLE_BYTES and cols * itemsize >= SHUFFLE_BYTES:
            if cols * itemsize >= BYTES:
                transpose_blocks(data, target.row, source, rows, cols, BYTES)
            else:
                transpose_blocks(data, target.row, source, rows, cols, SHUFFLE_BYTES)
            return True
    if cols * itemsize <= BYTES:
        return False
    if source.col == -itemsize:
        reverse_rows(data, target.row, source, rows, cols)
    elif source.col == 2 * itemsize:
        copy_every_nth(data, target, source, rows, cols, 2)
    elif source.col == 3 * itemsize:
        copy_every_nth(data, target, source, rows, cols, 3)
    elif source.col == 4 * itemsize:
        copy_every_nth(data, target, source, rows, cols, 4)
    else:
        return False
    return True


cdef inline void copy_any_2d(
    View2D target, View2D source, int64_t rows, int64_t cols, int64_t itemsize
) noexcept nogil:
    cdef int64_t row
    cdef bint done = False
    if cols == 1 or (rows > 1 and magnitude(target.row) < magnitude(target.col)):
        target, source, rows, cols = transposed(target), transposed(source), cols, rows
    if source.row < 0:
        target, source = flip_rows(target, rows), flip_rows(source, rows)
    if target.col == -itemsize:
        target = transposed(flip_rows(transposed(target), cols))
        source = transposed(flip_rows(transposed(source), cols))

    if target.col == itemsize and source.col == itemsize:
        if target.row == source.row == cols * itemsize:
            rows, cols = 1, rows * cols
        copy_rows(target.data, target.row, source.data, source.row, rows, cols * itemsize)
        return
    if target.col == itemsize and cols > 1:
        if itemsize == 4:
            done = shuffle_2d(<uint32_t*>target.data, target, source, rows, cols)
        elif itemsize == 8:
            done = shuffle_2d(<uint64_t*>target.data, target, source, rows, cols)
        elif itemsize == 2:
            done = shuffle_2d(<uint16_t*>target.data, target, source, rows, cols)
        elif itemsize == 1:
            done = shuffle_2d(<uint8_t*>target.data, target, source, rows, cols)
    if done:
        return
    if cols < 16 and rows > cols:
        target, source, rows, cols = transposed(target), transposed(source), cols, rows
    for row in range(rows):
        copy_rows(target.data + row * target.row, target.col, source.data + row * source.row,
                  source.col, cols, itemsize)
