# A source gives the positions of a box of points, in the input's pixels. It is one of:
#
#     a field, scaled          grid_sample's grid, or warp's coordinates
#     a map of the index       warp's matrix
#     the map plus a field     warp's displacement; with a matrix too, the field goes through that
#
# A field is scaled with unfused operations in PyTorch's order, so that ties fall alike.

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport Plane, moved, plane
from base.numbers cimport ceil_div, magnitude
from base.types cimport FLOAT32, FLOAT64, real
from base.views cimport View
from sampling.geometry cimport Geometry
from sampling.rows cimport Row, rows_plane
from sampling.tiles cimport READ_DOUBLES, READ_FLOATS, Box, box_in, is_one_run, point_view, transfer
from simd.vectors cimport BYTES, Vec, apart, count_from, lanes, load, store

cdef struct Scaling:
    double add  # position = (field + add) * scale - shift
    double scale
    double shift

cdef struct Source:
    View field  # [N, axis, P0, P1, P2], or absent
    Scaling scaling[3]
    bint has_map
    bint mixes  # whether the field goes through the matrix
    double map[3][4]  # from a point's (P0, P1, P2, 1) to each axis's position
    double mix[3][3]  # from the field's components to each axis's position

cdef struct Positions:
    # A recipe for one tile's positions, so that the next stage can make them in registers.
    int count
    const char* field[3]  # a row for each axis: in the caller's array, one of these, or NULL
    Row copied[3]
    Row written[3]
    Scaling scaling[3]
    const Source* mapped  # NULL unless its map is to be added to the field, at the box's points
    Box box
    const char* upcoming[3]  # the next tile's field, to be fetched meanwhile
    int64_t upcoming_itemsize


cdef inline int set_source(Source* source, const Geometry* g, object given) except -1:
    """From the Source of contracts.py."""
    cdef cnp.ndarray field = given.field
    cdef list matrix = given.matrix
    cdef tuple order = given.order
    cdef str units = given.units
    cdef int a, j
    source.field, source.has_map = point_view(field), order is not None
    source.mixes = matrix is not None and field is not None
    assert source.has_map if field is None else source.field.shape[1] == g.dims
    for a in range(g.dims):
        if units == "centres":
            source.scaling[a] = Scaling(1, (g.axis[a].length - 1) / 2.0, 0)
        elif units == "edges":
            source.scaling[a] = Scaling(1, g.axis[a].length / 2.0, 0.5)
        else:
            source.scaling[a] = Scaling(0, 1, 0)
    for a in range(g.dims if source.has_map else 0):
        for j in range(g.dims):
            source.mix[a][j] = (a == j) if matrix is None else <double>matrix[a][j]
        source.map[a][0], source.map[a][3] = 0, 0 if matrix is None else matrix[a][g.dims]
        for j in range(g.dims):
            source.map[a][3 - g.dims + j] = source.mix[a][<int>order[j]]
    return 0


cdef inline Vec[real] in_pixels(const Scaling* s, Vec[real] value) noexcept nogil:
    return (value + Vec[real](s.add)) * Vec[real](s.scale) - Vec[real](s.shift)


cdef inline double row_origin(const Positions* positions, int a, int64_t row) noexcept nogil:
    """What the map gives for column 0 of one of the box's rows."""
    cdef const double* map = &positions.mapped.map[a][0]
    return map[0] * positions.box.start[0] + map[1] * (positions.box.start[1] + row) + map[3]


cdef inline void use_written(Positions* positions, int dims) noexcept nogil:
    """From now on the positions are what the written rows hold."""
    cdef int a
    positions.mapped = NULL
    for a in range(dims):
        positions.field[a] = <const char*>&positions.written[a]
        positions.scaling[a] = Scaling(0, 1, 0)


cdef inline void write_mapped(
    const Positions* positions, int dims, int a, real* row
) noexcept nogil:
    """Each position comes from its own index, so none drifts."""
    cdef const Source* source = positions.mapped
    cdef Vec[real] slope = Vec[real](source.map[a][2]), origin, p
    cdef Vec[real] first = count_from(Vec[real](positions.box.start[2]))
    cdef int64_t width = lanes(row), cols = positions.box.cols, i, j, at
    cdef const real* field = <const real*>positions.field[a]
    cdef bint mixes = source.mixes
    cdef int component
    for i in range(positions.box.rows):
        origin = Vec[real](row_origin(positions, a, i))
        for j in range(ceil_div(cols, width)):
            at = i * cols + j * width
            p = (first + Vec[real](j * width)) * slope + origin
            if mixes:
                for component in range(dims):
                    p = p + (load(<const real*>positions.field[component] + at)
                             * Vec[real](source.mix[a][component]))
            elif field != NULL:
                p = p + load(field + at)
            store(row + at, p)
    store(row + positions.count, Vec[real](0))


cdef inline void apply_map(const Geometry* g, Positions* positions) noexcept nogil:
    """Write out positions that have a map, for a stage that reads only a field."""
    cdef int a
    if positions.mapped == NULL:
        return
    for a in range(g.dims):
        if g.double_positions:
            apart(write_mapped[double])(positions, g.dims, a, <double*>&positions.written[a])
        else:
            apart(write_mapped[float])(positions, g.dims, a, <float*>&positions.written[a])
    use_written(positions, g.dims)


cdef inline void read_field(
    const Geometry* g, const View* view, const Box* box, const Box* following, Positions* positions
) noexcept nogil:
    """In place if that gives whole vectors of the positions' type, else through a copy."""
    cdef Plane rows = rows_plane(positions.copied, g.double_positions)
    cdef int a
    if (view.kind == (FLOAT64 if g.double_positions else FLOAT32) and view.stride[4] == rows.col
            and is_one_run(view, box) and box.cols * rows.col % BYTES == 0):
        rows = plane(box_in(view, box, 0), view.stride[1], rows.col)
    else:
        transfer(READ_DOUBLES if g.double_positions else READ_FLOATS, rows, view, box, 0, g.dims)
        for a in range(g.dims):
            memset(moved(rows, a, positions.count).data, 0, BYTES)
    positions.upcoming_itemsize = view.itemsize
    for a in range(g.dims):
        positions.field[a] = rows.data + a * rows.row
        positions.upcoming[a] = box_in(view, following, a)
        if magnitude(view.stride[1]) == view.itemsize:
            # The components alternate, so each axis fetches one part of the whole.
            positions.upcoming[a] = (
                box_in(view, following, 0 if view.stride[1] > 0 else g.dims - 1)
                + a * following.rows * following.cols * view.itemsize)


cdef inline void find_positions(
    const Geometry* g, const Source* source, const Box* box, const Box* following,
    Positions* positions
) noexcept nogil:
    cdef int a
    positions.count, positions.box, positions.upcoming_itemsize = box.rows * box.cols, box[0], 0
    positions.mapped = source if source.has_map else <const Source*>NULL
    for a in range(g.dims):
        positions.field[a], positions.upcoming[a] = <const char*>NULL, <const char*>positions
        positions.scaling[a] = source.scaling[a]
    if source.field.data != NULL:
        read_field(g, &source.field, box, following, positions)
    if source.mixes:
        apply_map(g, positions)
