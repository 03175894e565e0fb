# The buffers between sampling stages. A Row holds a float or a double for each point of a tile.
#
# Rows are processed in whole vectors, so the lanes past the last point may hold anything.

from libc.stdint cimport int64_t

from base.copies cimport view2d
from base.numbers cimport ceil_div
from base.types cimport real
from base.views cimport View2D
from simd.tuning cimport TILE
from simd.vectors cimport CacheLine, Vec, lanes, store_reals

cdef struct Row:
    CacheLine lines[(TILE >> 3) + 3]  # TILE doubles, two spare vectors, and an odd line count


cdef inline int vectors_in(const real* row, int count) noexcept nogil:
    return ceil_div(count, lanes(row))


cdef inline void put(Row* row, int64_t at, Vec[real] values, bint doubles) noexcept nogil:
    """Store a vector from point `at` on, converted to doubles or to floats."""
    store_reals(<char*>row + at * (8 if doubles else 4), doubles, values)


cdef inline View2D rows_view(Row* rows, bint doubles) noexcept nogil:
    """View consecutive rows as [row, point]."""
    return view2d(rows, sizeof(Row), 8 if doubles else 4)
