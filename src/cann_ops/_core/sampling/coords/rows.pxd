# The stages of sampling pass one another rows: a float or a double for each point of a tile.
#
# A row is worked in whole vectors, so the lanes past its last point may hold anything.

from libc.stdint cimport int64_t

from base.copies cimport Plane, plane
from base.numbers cimport ceil_div
from base.types cimport real
from simd.tuning cimport TILE
from simd.vectors cimport Line, Vec, lanes, store_reals

cdef struct Row:
    Line lines[(TILE >> 3) + 3]  # a tile of doubles, two spare vectors, and no power of two


cdef inline int vectors_in(const real* row, int count) noexcept nogil:
    return ceil_div(count, lanes(row))


cdef inline void put(Row* row, int64_t at, Vec[real] values, bint doubles) noexcept nogil:
    """Store from point `at` on, into a row of doubles or of floats."""
    store_reals(<char*>row + at * (8 if doubles else 4), doubles, values)


cdef inline Plane rows_plane(Row* rows, bint doubles) noexcept nogil:
    """Consecutive rows as [row, point]."""
    return plane(rows, sizeof(Row), 8 if doubles else 4)
