# The separable kernel's tables of taps, and the splitting of its columns into tiles.

from libc.stdint cimport INT64_MAX, INT64_MIN, int64_t

from separable.loops cimport Dim
from separable.sums cimport Columns, Term, term_of
from simd.tuning cimport SKIPPED_COLUMNS, SPARSE_COLUMNS, TILE_TERMS

cdef struct Table:  # the taps of every result along one axis
    Dim dim  # with the output's length
    int64_t length  # the input's length
    int64_t taps
    int64_t* index  # [results, taps], or NULL for an axis that is not resampled
    double* weights  # the same shape; -0 masks a tap
    double* fill_weight  # for each result, or NULL if the fill is 0
    bint ascends  # whether the index never decreases, by tap or by result

cdef struct Tile:  # a range of output columns, and the input pixels that they read
    int64_t start
    int64_t stop
    int64_t first
    int64_t pixels
    bint gathers  # whether a pixel is gathered for each tap, rather than a range from `first`


cdef inline double skip_if_zero(double weight) noexcept nogil:
    return weight if weight else -0.0


cdef inline bint is_read(const Table* t, int64_t tap) noexcept nogil:
    """False for a masked tap, whose weight is -0."""
    return (<const int64_t*>t.weights)[tap] != INT64_MIN


cdef inline double fill_weight_at(const Table* t, int64_t result) noexcept nogil:
    return t.fill_weight[result] if t.fill_weight else 0


cdef inline int find_terms(
    Term* terms, const Table* t, int64_t result, int64_t first, int64_t step, bint doubles
) noexcept nogil:
    """List one result's terms, without the fill. Input index i is at offset (i - first) * step."""
    cdef int64_t tap
    cdef int count = 0
    for tap in range(result * t.taps, (result + 1) * t.taps):
        if is_read(t, tap):
            terms[count] = term_of((t.index[tap] - first) * step, t.weights[tap], doubles)
            count += 1
    return count


cdef inline Tile tile_from(
    const Table* t, int64_t start, int64_t capacity, int64_t pixel
) noexcept nogil:
    """The longest tile from column `start` that reads and writes at most `capacity` pixels."""
    cdef int64_t most = min(capacity, TILE_TERMS // t.taps, t.dim.length - start)
    cdef int64_t count = 0, low = INT64_MAX, high = 0, tap
    cdef Table table = t[0]
    cdef Tile tile = Tile(start, start + most, start, most, False)
    if t.index == NULL:
        return tile
    while table.ascends and count + SKIPPED_COLUMNS < most and (
            table.index[(start + count + SKIPPED_COLUMNS) * table.taps + table.taps - 1]
            - table.index[start * table.taps] < capacity):
        count, low = count + SKIPPED_COLUMNS, table.index[start * table.taps]
        high = table.index[(start + count) * table.taps - 1]
    while count < most:
        for tap in range((start + count) * table.taps, (start + count + 1) * table.taps):
            if is_read(&table, tap):
                low, high = min(low, table.index[tap]), max(high, table.index[tap])
        if high - low >= capacity:
            break
        count += 1
        tile.first, tile.pixels = min(low, high), max(high - low, 0) + 1
    # Gathering a pixel costs about as much as streaming two pixels plus four elements.
    if count == 0 or tile.pixels * pixel > count * t.taps * (2 * pixel + 4):
        count = min(most if count else min(most, <int64_t>SPARSE_COLUMNS), capacity // t.taps)
        tile.first, tile.pixels, tile.gathers = 0, count * t.taps, True
    tile.stop = start + count
    return tile


cdef inline void list_columns(
    const Columns* columns, Table t, Tile tile, int64_t nbytes, const bint doubles, int64_t* offsets
) noexcept nogil:
    cdef int64_t j, k, step = t.dim.step.x if tile.gathers else nbytes, capacity = columns.capacity
    cdef Term* terms = columns.terms
    cdef int* used = columns.used
    cdef int count
    for j in range(tile.stop - tile.start):
        used[j] = count = find_terms(terms, &t, tile.start + j, tile.first, step, doubles)
        for k in range(t.taps if tile.gathers else 0):
            offsets[j * t.taps + k] = terms[k].at if k < count else 0
            terms[k].at = (j * t.taps + k) * nbytes
        if fill_weight_at(&t, tile.start + j) != 0:
            terms[count] = term_of(0, t.fill_weight[tile.start + j], doubles)
            used[j] = -count - 1
        terms += capacity


cdef inline void find_columns(
    Columns* columns, const Table* t, Tile tile, int64_t nbytes, bint doubles, int64_t* offsets
) noexcept nogil:
    """List a tile's terms for `nbytes`-byte pixels. If it gathers, also write its offsets in x."""
    columns.count, columns.capacity = tile.stop - tile.start, t.taps + (t.fill_weight != NULL)
    if doubles:
        list_columns(columns, t[0], tile, nbytes, True, offsets)
    else:
        list_columns(columns, t[0], tile, nbytes, False, offsets)
