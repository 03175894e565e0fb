# The separable kernel's arithmetic. Every pass computes a weighted sum of rows.
#
# Terms are added in table order with the fill last, so the result does not depend on the tiling.

from libc.stdint cimport int16_t, int64_t, uint16_t, uint8_t
from libc.string cimport memset

from base.types cimport FLOAT32, FLOAT64, INT16, UINT16, UINT8, Kind, real
from simd.tuning cimport SUMMED_VECTORS
from simd.vectors cimport (
    BYTES, CACHE_LINE, HAS_FMA, Real, Vec, fma, lanes, load, noinline, prefetch, select, store_real
)

cdef enum:
    MAX_TAPS = 64

ctypedef fused summable:  # types that are read in place; the others are converted first
    float
    double
    uint8_t
    int16_t
    uint16_t

cdef union Weight:  # in the compute type
    float single
    double wide

cdef struct Term:
    int64_t at  # the byte offset of the row from a base address
    Weight weight

cdef struct Columns:  # the terms of a horizontal pass
    int64_t count
    int64_t capacity  # terms reserved for each column
    Term* terms
    int* used  # terms in each column; negated if the last is the fill, which has no offset yet


cdef inline Term term_of(int64_t at, double weight, bint doubles) noexcept nogil:
    cdef Term term
    term.at = at
    if doubles:
        term.weight.wide = weight
    else:
        term.weight.single = <float>weight
    return term


cdef inline bint is_summable(Kind kind, bint doubles) noexcept nogil:
    return kind == FLOAT64 if doubles else kind in (FLOAT32, UINT8, INT16, UINT16)


cdef inline void sum_block(
    char* target, const summable* base, const Term* terms, int count, const int vectors,
    const bint fetches, int64_t ahead
) noexcept nogil:
    cdef Vec[summable] total[SUMMED_VECTORS + 4]  # enough for a block of a row, or for a pixel
    cdef Vec[summable] weight, first
    cdef const summable* row
    cdef int t, v
    row, weight = row_of(base, terms, vectors, fetches, ahead), weight_of(base, terms)
    for v in range(vectors):
        total[v] = weight * load(row + v * lanes(row))
    for t in range(1, count):
        row, weight = row_of(base, terms + t, vectors, fetches, ahead), weight_of(base, terms + t)
        for v in range(vectors):
            total[v] = fma(weight, load(row + v * lanes(row)), total[v])
    # Blending two equal values must give that value. With FMA, it does so by itself.
    if not HAS_FMA and count == 2 and sum_to_one(base, terms):
        for v in range(vectors):
            first = load(row_of(base, terms, vectors, False, 0) + v * lanes(row))
            total[v] = select(first == load(row + v * lanes(row)), first, total[v])
    for v in range(vectors):
        store_real(<Real[summable]*>(target + v * BYTES), total[v])


cdef inline const summable* row_of(
    const summable* base, const Term* term, const int vectors, const bint fetches, int64_t ahead
) noexcept nogil:
    cdef const summable* row = <const summable*>(<size_t>base + term.at)
    cdef int line
    if fetches:
        for line in range((vectors * lanes(row) * <int>sizeof(summable)
                           + CACHE_LINE - 1) // CACHE_LINE):
            prefetch(row, ahead + line * CACHE_LINE)
    return row


cdef inline Vec[summable] weight_of(const summable* base, const Term* term) noexcept nogil:
    if summable is double:
        return Vec[summable](term.weight.wide)
    else:
        return Vec[summable](term.weight.single)


cdef inline bint sum_to_one(const summable* base, const Term* terms) noexcept nogil:
    if summable is double:
        return terms[0].weight.wide + terms[1].weight.wide == 1
    else:
        return terms[0].weight.single + terms[1].weight.single == 1


cdef inline void sum_blocks(
    char* target, const summable* base, const Term* terms, int count, int64_t length, int64_t ahead
) noexcept nogil:
    """The last vector overlaps the previous one."""
    cdef int64_t at = 0, width = lanes(base), size = BYTES // width
    while at + SUMMED_VECTORS * width <= length:
        sum_block(target + at * size, base + at, terms, count, SUMMED_VECTORS, True, ahead)
        at += SUMMED_VECTORS * width
    while at < length:
        at = min(at, length - width)
        sum_block(target + at * size, base + at, terms, count, 1, True, ahead)
        at += width


cdef inline void sum_typed_rows(
    char* target, const summable* base, const Term* terms, int count, int64_t length, int64_t ahead
) noexcept nogil:
    cdef Term pair[2]
    if count == 2:
        pair[0], pair[1] = terms[0], terms[1]  # Local copies can stay in registers.
        sum_blocks(target, base, pair, 2, length, ahead)
    elif count:
        sum_blocks(target, base, terms, count, length, ahead)
    else:
        memset(target, 0, length * (BYTES // lanes(base)))


cdef inline void sum_any_rows(
    char* target, const char* base, Kind kind, const Term* terms, int count, int64_t length,
    int64_t ahead
) noexcept nogil:
    if kind == FLOAT32:
        sum_typed_rows(target, <const float*>base, terms, count, length, ahead)
    elif kind == UINT8:
        sum_typed_rows(target, <const uint8_t*>base, terms, count, length, ahead)
    elif kind == FLOAT64:
        sum_typed_rows(target, <const double*>base, terms, count, length, ahead)
    elif kind == INT16:
        sum_typed_rows(target, <const int16_t*>base, terms, count, length, ahead)
    else:
        sum_typed_rows(target, <const uint16_t*>base, terms, count, length, ahead)


cdef inline void sum_rows(
    char* target, const char* base, Kind kind, const Term* terms, int count, int64_t length,
    int64_t ahead
) noexcept nogil:
    """Rows must be at least one vector long. Each is prefetched `ahead` bytes further on."""
    noinline(sum_any_rows)(target, base, kind, terms, count, length, ahead)


cdef inline void sum_pixel(
    char* target, const real* source, const Term* terms, int count, int64_t nbytes,
    const int vectors
) noexcept nogil:
    """If `vectors` is 0, loop over the pixel two vectors at a time."""
    cdef int64_t at = 0
    if vectors:
        sum_block(target, source, terms, count, vectors, False, 0)
    while not vectors and at < nbytes:
        sum_block(target + at, <const real*>(<char*>source + at), terms, count, 2, False, 0)
        at += 2 * BYTES


cdef inline void sum_pixels(
    char* target, const real* source, const Columns* columns, int64_t nbytes, const char* fill,
    const int vectors
) noexcept nogil:
    cdef Term* terms = columns.terms
    cdef const int* used = columns.used
    cdef int64_t j, capacity = columns.capacity
    for j in range(columns.count):
        if used[j] == 2:
            sum_pixel(target, source, terms, 2, nbytes, vectors)
        elif used[j] == 4:
            sum_pixel(target, source, terms, 4, nbytes, vectors)
        elif used[j] > 0:
            sum_pixel(target, source, terms, used[j], nbytes, vectors)
        else:
            if used[j]:
                terms[-used[j] - 1].at = fill - <char*>source
            sum_rows(target, <char*>source, FLOAT32 if real is float else FLOAT64, terms, -used[j],
                     max(nbytes, <int64_t>BYTES) // sizeof(real), 0)
        target += nbytes
        terms += capacity


cdef inline void sum_columns(
    char* target, const real* source, const Columns* columns, int64_t nbytes, const char* fill
) noexcept nogil:
    """A horizontal pass over one row of `nbytes`-byte pixels. It overruns by under two vectors."""
    if nbytes <= BYTES:
        sum_pixels(target, source, columns, nbytes, fill, 1)
    elif nbytes <= 2 * BYTES:
        sum_pixels(target, source, columns, nbytes, fill, 2)
    elif nbytes <= 3 * BYTES:
        sum_pixels(target, source, columns, nbytes, fill, 3)
    elif nbytes <= 4 * BYTES:
        sum_pixels(target, source, columns, nbytes, fill, 4)
    else:
        sum_pixels(target, source, columns, nbytes, fill, 0)
