# The matrix product C += A B, for operands that are already in the cache.
#
# A register tile of MR rows by NR columns sums over the whole depth, starting from 0, and is added
# to C once. Elements of A are broadcast, so A may have any strides. Rows of B and C are accessed in
# whole vectors, which may run past their last column.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport real
from base.views cimport View2D
from simd.tuning cimport MR, NR_VECTORS
from simd.vectors cimport (
    BYTES, CACHE_LINE, Real, Vec, broadcast, fma, load, noinline, prefetch, store
)

cdef enum:
    NR_BYTES = NR_VECTORS * BYTES


cdef inline void multiply_tile(
    real* c, int64_t c_row, View2D a, const char* b, int64_t b_row, int64_t depth, bint adds,
    const int rows, const int vectors
) noexcept nogil:
    cdef Vec[real] sums[NR_VECTORS * MR]
    cdef Vec[real] right[NR_VECTORS]
    cdef Vec[real] left, total
    cdef real* target
    cdef int i, j
    cdef int64_t _
    for i in range(vectors * rows):
        sums[i] = Vec[real](0)
    for _ in range(depth):
        for j in range(vectors):
            right[j] = load(<const real*>(b + j * BYTES))
        for i in range(rows):
            left = broadcast(<const Real[real]*>(a.data + i * a.row))
            for j in range(vectors):
                sums[vectors * i + j] = fma(left, right[j], sums[vectors * i + j])
        a.data += a.col
        b += b_row
    for i in range(rows):
        for j in range(vectors):
            target = <real*>(<char*>c + i * c_row + j * BYTES)
            total = sums[vectors * i + j]
            store(target, total + load(target) if adds else total)


cdef inline void multiply_rows(
    real* c, int64_t c_row, View2D a, const char* b, int64_t b_row, int64_t rows, int64_t depth,
    bint adds, const char* next_b, const int vectors
) noexcept nogil:
    cdef int64_t done, line
    cdef int64_t share = ceil_div(depth * b_row // CACHE_LINE, ceil_div(rows, MR)) if next_b else 0
    while rows:
        for line in range(share):
            prefetch(next_b, line * CACHE_LINE)
        next_b += share * CACHE_LINE
        done = MR if rows >= MR else 4 if rows >= 4 else 2 if rows >= 2 else 1
        if done == MR:
            multiply_tile(c, c_row, a, b, b_row, depth, adds, MR, vectors)
        elif done == 4:
            multiply_tile(c, c_row, a, b, b_row, depth, adds, 4, vectors)
        elif done == 2:
            multiply_tile(c, c_row, a, b, b_row, depth, adds, 2, vectors)
        else:
            multiply_tile(c, c_row, a, b, b_row, depth, adds, 1, vectors)
        c = <real*>(<char*>c + done * c_row)
        a.data += done * a.row
        rows -= done


cdef inline void multiply_panel(
    real* c, int64_t c_row, View2D a, const char* b, int64_t b_row, int64_t rows, int64_t depth,
    bint adds, const char* next_b, int64_t vectors
) noexcept nogil:
    """Each register tile prefetches part of `next_b`, the next panel, unless that is NULL."""
    if vectors >= NR_VECTORS:
        multiply_rows(c, c_row, a, b, b_row, rows, depth, adds, next_b, NR_VECTORS)
    elif NR_VECTORS > 3 and vectors == 3:
        multiply_rows(c, c_row, a, b, b_row, rows, depth, adds, next_b, 3)
    elif NR_VECTORS > 2 and vectors == 2:
        multiply_rows(c, c_row, a, b, b_row, rows, depth, adds, next_b, 2)
    else:
        multiply_rows(c, c_row, a, b, b_row, rows, depth, adds, next_b, 1)


cdef inline void multiply(
    View2D c, View2D a, View2D b, int64_t rows, int64_t cols, int64_t depth, bint adds
) noexcept nogil:
    """C += A B if `adds`, else C = A B. b.col is the stride between B's panels of NR columns."""
    cdef int64_t panel, vectors, nbytes = cols * c.col
    cdef char* target
    cdef const char* source
    cdef const char* following
    for panel in range(ceil_div(nbytes, NR_BYTES)):
        target, source = c.data + panel * NR_BYTES, b.data + panel * b.col
        vectors = ceil_div(nbytes - panel * NR_BYTES, BYTES)
        # Packed weights may exceed the cache, so prefetch the next panel, or the next depth block.
        following = NULL
        if b.row == NR_BYTES:
            following = source + b.col if vectors > NR_VECTORS else b.data + depth * b.row
        if c.col == 4:
            noinline(multiply_panel[float])(<float*>target, c.row, a, source, b.row, rows, depth,
                                            adds, following, vectors)
        else:
            noinline(multiply_panel[double])(<double*>target, c.row, a, source, b.row, rows, depth,
                                             adds, following, vectors)
