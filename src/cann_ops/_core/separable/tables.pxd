# The separable kernel's tables, and how that of the columns is cut into tiles.

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from separable.extents cimport Extent
from separable.sums cimport Columns, Term, term_of
from simd.tuning cimport STRAY_COLUMNS, TILE_TERMS

cdef struct Table:  # what each of an axis's results is summed from
    Extent extent  # with out's length
    int64_t length  # in x
    int64_t taps
    int64_t* index  # [results, taps], or NULL for an axis that is not resampled
    double* weights  # likewise; -0 marks a tap that must not be read
    double* missing  # the fill's weight in each result, or NULL if the fill is 0

cdef struct Tile:  # some columns of the result, and the pixels of x that they read
    int64_t start
    int64_t stop
    int64_t first
    int64_t pixels
    bint listed  # one for each tap, rather than all from the first on


cdef inline bint is_read(const Table* t, int64_t tap) noexcept nogil:
    """All but a weight of -0."""
    return (<const int64_t*>t.weights)[tap] != INT64_MIN


cdef inline double missing_at(const Table* t, int64_t result) noexcept nogil:
    return t.missing[result] if t.missing else 0


cdef inline int find_terms(
    Term* terms, const Table* t, int64_t result, int64_t first, int64_t step, bint doubles
) noexcept nogil:
    """Those of one result, less the fill's, for rows `step` apart from index `first` on."""
    cdef int64_t tap
    cdef int count = 0
    for tap in range(result * t.taps, (result + 1) * t.taps):
        if is_read(t, tap):
            terms[count] = term_of((t.index[tap] - first) * step, t.weights[tap], doubles)
            count += 1
    return count


cdef inline Tile tile_from(
    const Table* t, int64_t start, int64_t room, int64_t pixel
) noexcept nogil:
    """As many columns as leave at most `room` pixels, read or made."""
    cdef int64_t most = min(room, TILE_TERMS // t.taps, t.extent.length - start)
    cdef int64_t count = 0, low = INT64_MAX, high = 0, tap
    cdef Tile tile = Tile(start, start + most, start, most, False)
    if t.index == NULL:
        return tile
    while count < most:
        for tap in range((start + count) * t.taps, (start + count + 1) * t.taps):
            if is_read(t, tap):
                low, high = min(low, t.index[tap]), max(high, t.index[tap])
        if high - low >= room:
            break
        count += 1
        tile.first, tile.pixels = min(low, high), max(high - low, 0) + 1
    # Picking a pixel costs about as much as passing over two, and four elements more.
    if count == 0 or tile.pixels * pixel > count * t.taps * (2 * pixel + 4):
        count = min(most if count else min(most, <int64_t>STRAY_COLUMNS), room // t.taps)
        tile.first, tile.pixels, tile.listed = 0, count * t.taps, True
    tile.stop = start + count
    return tile


cdef inline void find_columns(
    Columns* columns, const Table* t, Tile tile, int64_t nbytes, bint doubles, int64_t* offsets
) noexcept nogil:
    """For pixels of nbytes. A listed tile also gets their offsets in x."""
    cdef int64_t j, k
    cdef Term* terms
    cdef int count
    columns.count, columns.room = tile.stop - tile.start, t.taps + (t.missing != NULL)
    for j in range(columns.count):
        terms = columns.terms + j * columns.room
        count = find_terms(terms, t, tile.start + j, tile.first,
                           t.extent.step.x if tile.listed else nbytes, doubles)
        if tile.listed:
            for k in range(t.taps):
                offsets[j * t.taps + k] = terms[k].at if k < count else 0
                terms[k].at = (j * t.taps + k) * nbytes
        columns.used[j] = count
        if missing_at(t, tile.start + j) != 0:
            terms[count] = term_of(0, t.missing[tile.start + j], doubles)
            columns.used[j] = -count - 1
