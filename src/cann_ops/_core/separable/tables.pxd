# The separable kernel's tables, and how that of the columns is cut into tiles.

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from separable.extents cimport Extent
from separable.sums cimport Columns, Term, term_of
from simd.tuning cimport SKIPPED_COLUMNS, STRAY_COLUMNS, TILE_TERMS

cdef struct Table:  # what each of an axis's results is summed from
    Extent extent  # with out's length
    int64_t length  # in x
    int64_t taps
    int64_t* index  # [results, taps], or NULL for an axis that is not resampled
    double* weights  # likewise; -0 marks a tap that must not be read
    double* missing  # the fill's weight in each result, or NULL if the fill is 0
    bint ascends  # whether the index never falls, along a row or down a column

cdef struct Tile:  # some columns of the result, and the pixels of x that they read
    int64_t start
    int64_t stop
    int64_t first
    int64_t pixels
    bint listed  # one for each tap, rather than all from the first on


cdef inline double skip_if_zero(double weight) noexcept nogil:
    return weight if weight else -0.0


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
    cdef Table table = t[0]
    cdef Tile tile = Tile(start, start + most, start, most, False)
    if t.index == NULL:
        return tile
    while table.ascends and count + SKIPPED_COLUMNS < most and (
            table.index[(start + count + SKIPPED_COLUMNS) * table.taps + table.taps - 1]
            - table.index[start * table.taps] < room):
        count, low = count + SKIPPED_COLUMNS, table.index[start * table.taps]
        high = table.index[(start + count) * table.taps - 1]
    while count < most:
        for tap in range((start + count) * table.taps, (start + count + 1) * table.taps):
            if is_read(&table, tap):
                low, high = min(low, table.index[tap]), max(high, table.index[tap])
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


cdef inline void list_columns(
    const Columns* columns, Table t, Tile tile, int64_t nbytes, const bint doubles, int64_t* offsets
) noexcept nogil:
    cdef int64_t j, k, step = t.extent.step.x if tile.listed else nbytes, capacity = columns.room
    cdef Term* terms = columns.terms
    cdef int* used = columns.used
    cdef int count
    for j in range(tile.stop - tile.start):
        used[j] = count = find_terms(terms, &t, tile.start + j, tile.first, step, doubles)
        for k in range(t.taps if tile.listed else 0):
            offsets[j * t.taps + k] = terms[k].at if k < count else 0
            terms[k].at = (j * t.taps + k) * nbytes
        if missing_at(&t, tile.start + j) != 0:
            terms[count] = term_of(0, t.missing[tile.start + j], doubles)
            used[j] = -count - 1
        terms += capacity


cdef inline void find_columns(
    Columns* columns, const Table* t, Tile tile, int64_t nbytes, bint doubles, int64_t* offsets
) noexcept nogil:
    """For pixels of nbytes. A listed tile also gets their offsets in x."""
    columns.count, columns.room = tile.stop - tile.start, t.taps + (t.missing != NULL)
    if doubles:
        list_columns(columns, t[0], tile, nbytes, True, offsets)
    else:
        list_columns(columns, t[0], tile, nbytes, False, offsets)
