# A source gives the positions of a box of points, in the input's pixels. It is one of:
#
#     a field, scaled          grid_sample's grid, or warp's coordinates
#     a map of the index       warp's matrix: see maps.pxd
#     the map plus a field     warp's displacement; with a matrix too, the field goes through that
#
# A field is scaled with PyTorch's own roundings, so that ties fall alike.

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport Plane, moved, plane
from base.numbers cimport magnitude
from base.types cimport FLOAT32, FLOAT64, real
from base.views cimport View, same_shape, view_of
from sampling.coords.geometry cimport FLOAT_ROUNDER, Geometry
from sampling.coords.maps cimport Map, Term, row_origin, set_map, snapped
from sampling.coords.rows cimport Row, rows_plane
from sampling.coords.tiles cimport (
    READ_DOUBLES, READ_FLOATS, Box, box_in, is_one_run, point_view, transfer
)
from sampling.weights.edges cimport EVERYWHERE
from simd.vectors cimport BYTES, Vec, count_from, fma, lanes, load, noinline, select, store

cdef struct Scaling:
    double add  # position = fma(field + add, scale, fused) - shift
    double scale
    double fused
    double shift

cdef enum Units:  # of a field; see Source in contracts.py
    PIXEL_UNITS, BETWEEN_CENTRES, BETWEEN_EDGES, BETWEEN_EDGES_FUSED

cdef struct Source:
    View field  # [N, axis, P0, P1, P2], or absent
    Units units
    bint has_map
    View matrices  # [N, row, column], or absent for the identity
    int order[3]  # the column of each axis of the points
    # complete_source works out the rest.
    Scaling scaling[3]
    int64_t shape[3]  # of the points
    Map map  # of the first matrix
    bint snaps  # see Note [Exact positions] in maps.pxd

cdef struct Positions:
    # A recipe for one tile's positions, so that the next stage can make them in registers.
    int count
    const char* field[3]  # a row for each axis: in the caller's array, one of these, or NULL
    Row copied[3]
    Row written[3]
    Scaling scaling[3]
    const Map* map  # NULL unless it is yet to be applied, at the box's points
    Map own_map  # if each batch item has its own
    bint has_matrix  # through which a field goes too
    bint snaps
    Row scale  # 1 over the map's divisor
    Box box
    const char* upcoming[3]  # the next tile's field, to be fetched meanwhile
    int64_t upcoming_itemsize


cdef inline void map_item(
    Map* map, const Geometry* g, const Source* source, int64_t n
) noexcept nogil:
    cdef const View* matrices = &source.matrices
    set_map(map, g, <const double*>(matrices.data + n * matrices.stride[0]),
            matrices.shape[1] > g.dims, &source.order[0], &source.shape[0])


cdef inline int read_source(Source* source, object given) except -1:
    """From the Source of contracts.py."""
    cdef int a
    field, units, order, matrices = given
    source.field, source.matrices = point_view(field), view_of(matrices)
    source.units = (BETWEEN_CENTRES if units == "centres" else BETWEEN_EDGES if units == "edges"
                    else PIXEL_UNITS if units == "pixels" else BETWEEN_EDGES_FUSED)
    source.has_map = order is not None
    assert matrices is None or cnp.PyArray_ISCARRAY_RO(matrices)
    for a in range(len(order) if source.has_map else 0):
        source.order[a] = order[a]
    return 0


cdef inline int complete_source(Source* source, const Geometry* g, const View* points) except -1:
    cdef bint has_field = source.field.data != NULL, has_matrices = source.matrices.data != NULL
    cdef int a
    assert source.field.shape[1] == g.dims if has_field else source.has_map
    assert not has_field or same_shape(&source.field, points, 2)
    for a in range(g.dims):
        if source.units == BETWEEN_CENTRES:
            source.scaling[a] = Scaling(1, (g.axis[a].length - 1) / 2.0, 0, 0)
        elif source.units == BETWEEN_EDGES:
            source.scaling[a] = Scaling(1, g.axis[a].length / 2.0, 0, 0.5)
        elif source.units == BETWEEN_EDGES_FUSED:
            source.scaling[a] = Scaling(1, g.axis[a].length / 2.0, -0.5, 0)
        else:
            source.scaling[a] = Scaling(0, 1, 0, 0)
    assert not (g.as_scipy and source.has_map) or (
        not has_field and source.matrices.shape[1] == g.dims)
    if has_matrices:
        assert source.has_map and g.double_positions and source.matrices.kind == FLOAT64
        assert source.matrices.shape[2] == g.dims + 1
        assert source.matrices.shape[0] in (1, points.shape[0])
        assert source.matrices.shape[1] - g.dims in (0, 1)
    # Rounding the weights to float32 does as much, unless a domain looks at the position first.
    source.snaps = has_matrices and (
        g.weight_rounder != FLOAT_ROUNDER or g.filter.taps != 2
        or g.axis[0].edge.domain != EVERYWHERE)
    if source.has_map:
        for a in range(3):
            source.shape[a] = points.shape[a + 2]
        map_item(&source.map, g, source, 0)
    return 0


cdef inline Vec[real] in_pixels(const Scaling* s, Vec[real] value) noexcept nogil:
    value = fma(value + Vec[real](s.add), Vec[real](s.scale), Vec[real](s.fused))
    return value - Vec[real](s.shift)


cdef inline void use_written(Positions* positions, int dims) noexcept nogil:
    """From now on the positions are what the written rows hold."""
    cdef int a
    positions.map = NULL
    for a in range(dims):
        positions.field[a] = <const char*>&positions.written[a]
        positions.scaling[a] = Scaling(0, 1, 0, 0)


cdef inline void write_mapped(
    const Positions* positions, int dims, int a, real* row
) noexcept nogil:
    """Axis `dims` is the divisor, of which the reciprocal is written: NaN beyond the horizon."""
    cdef Term term = positions.map.term[a]
    cdef Vec[real] slope = Vec[real](term.slope[2]), rounder = Vec[real](term.rounder)
    cdef Vec[real] origin, column, p
    cdef int64_t width = lanes(row), cols = positions.box.cols, i, at
    cdef bint displaced = positions.field[0] != NULL, mixes = displaced and positions.has_matrix
    cdef bint divides = positions.map.divides, snaps = positions.snaps
    cdef int component
    for i in range(positions.box.rows):
        origin = Vec[real](row_origin(&term, &positions.box, i))
        column, at = count_from(Vec[real](positions.box.start[2])), i * cols
        while at < (i + 1) * cols:
            p = ((column * slope + rounder) - rounder) + origin
            if mixes:
                for component in range(dims):
                    p = p + (load(<const real*>positions.field[component] + at)
                             * Vec[real](term.mix[component]))
            elif displaced:
                p = p + load(<const real*>positions.field[a] + at)
            if a == dims:
                p = select(p > Vec[real](0), Vec[real](1) / p, Vec[real](NAN))
            elif divides:
                p = p * load(<const real*>&positions.scale + at)
            store(row + at, snapped(p, 0.5) if snaps and a < dims else p)
            column, at = column + Vec[real](width), at + width
    store(row + positions.count, Vec[real](0))


cdef inline void write_as_scipy(
    const Geometry* g, const Positions* positions, int a, double* row
) noexcept nogil:
    """For a map alone, with no divisor."""
    cdef const Term* term = &positions.map.term[a]
    cdef const Box* box = &positions.box
    cdef const int* axes = &positions.map.axis_of_column[0]
    cdef Vec[double] products[3]
    cdef Vec[double] column, p
    cdef int64_t width = lanes(row), i, at
    cdef int j
    products[0] = Vec[double](term.slope[0] * box.start[0])
    for i in range(box.rows):
        products[1] = Vec[double](term.slope[1] * (box.start[1] + i))
        column, at = count_from(Vec[double](box.start[2])), i * box.cols
        while at < (i + 1) * box.cols:
            products[2], p = column * Vec[double](term.slope[2]), Vec[double](term.constant)
            for j in range(g.dims):
                p = p + products[axes[j]]
            store(row + at, snapped(p, g.snaps_to))
            column, at = column + Vec[double](width), at + width
    store(row + positions.count, Vec[double](0))


cdef inline void apply_map(const Geometry* g, Positions* positions) noexcept nogil:
    """Write out positions that have a map, for a stage that reads only a field."""
    cdef int a
    if positions.map == NULL:
        return
    if positions.map.divides:
        noinline(write_mapped[double])(positions, g.dims, g.dims, <double*>&positions.scale)
    for a in range(g.dims):
        if g.as_scipy:
            noinline(write_as_scipy)(g, positions, a, <double*>&positions.written[a])
        elif g.double_positions:
            noinline(write_mapped[double])(positions, g.dims, a, <double*>&positions.written[a])
        else:
            noinline(write_mapped[float])(positions, g.dims, a, <float*>&positions.written[a])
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
    positions.map = &source.map if source.has_map else <const Map*>NULL
    positions.has_matrix, positions.snaps = source.matrices.data != NULL, source.snaps
    if source.matrices.shape[0] > 1:
        map_item(&positions.own_map, g, source, box.n)
        positions.map = &positions.own_map
    for a in range(g.dims):
        positions.field[a], positions.upcoming[a] = <const char*>NULL, <const char*>positions
        positions.scaling[a] = source.scaling[a]
    if source.field.data != NULL:
        read_field(g, &source.field, box, following, positions)
