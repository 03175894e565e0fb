# The positions of a tile's points, in input pixels. A call's Coords are one of:
#
#     a scaled field             grid_sample's grid, or warp's coordinates
#     a transform of the index   warp's matrix; see transforms.pxd
#     a transform and a field    warp's displacement, which is added before any matrix is applied
#
# A field is scaled with the same roundings as in PyTorch, so that ties match.

cimport numpy as cnp
from libc.math cimport NAN
from libc.stdint cimport int64_t
from libc.string cimport memset

from base.copies cimport subview, view2d
from base.numbers cimport magnitude
from base.types cimport FLOAT32, FLOAT64, real
from base.views cimport View, View2D, same_shape, view_of
from sampling.coords.geometry cimport FLOAT_ROUNDER, Geometry
from sampling.coords.rows cimport Row, rows_view
from sampling.coords.tiles cimport (
    READ_DOUBLES, READ_FLOATS, Box, box_in, is_one_run, point_view, transfer
)
from sampling.coords.transforms cimport MatrixRow, Transform, row_origin, set_transform, snapped
from sampling.weights.boundaries cimport EVERYWHERE
from simd.vectors cimport BYTES, Vec, fma, iota, lanes, load, noinline, select, store

cdef struct Scaling:
    double add  # position = fma(field + add, scale, fused) - shift
    double scale
    double fused
    double shift

cdef enum Units:  # of a field; see Coords in contracts.py
    PIXEL_UNITS, BETWEEN_CENTRES, BETWEEN_EDGES, BETWEEN_EDGES_FUSED

cdef struct Coords:
    View field  # [N, axis, P0, P1, P2], or absent
    Units units
    bint has_transform
    View matrices  # [N, row, column], or absent for the identity
    int order[3]  # the matrix column of each axis of the points
    # complete_coords fills in the rest.
    Scaling scaling[3]
    int64_t shape[3]  # of the points
    Transform transform  # from the first matrix
    bint snaps  # see Note [Exact positions] in transforms.pxd

cdef struct Positions:
    # How to compute one tile's positions, so that the next stage can keep them in registers.
    int count
    const char* field[3]  # for each axis: a row of the caller's array, a Row below, or NULL
    Row copied[3]
    Row written[3]
    Scaling scaling[3]
    const Transform* transform  # still to be applied to the box's points, or NULL
    Transform own_transform  # used if each batch item has its own matrix
    bint has_matrix  # whether the transform is a matrix, which then multiplies the field too
    bint snaps
    Row scale  # the reciprocal of the projective divisor
    Box box
    const char* next_field[3]  # the next tile's field, for prefetching
    int64_t next_itemsize


cdef inline void set_item_transform(
    Transform* transform, const Geometry* g, const Coords* coords, int64_t n
) noexcept nogil:
    cdef const View* matrices = &coords.matrices
    set_transform(transform, g, <const double*>(matrices.data + n * matrices.stride[0]),
                  matrices.shape[1] > g.dims, &coords.order[0], &coords.shape[0])


cdef inline int read_coords(Coords* coords, object given) except -1:
    """Read the Coords tuple of contracts.py."""
    cdef int a
    field, units, order, matrices = given
    coords.field, coords.matrices = point_view(field), view_of(matrices)
    coords.units = (BETWEEN_CENTRES if units == "centres" else BETWEEN_EDGES if units == "edges"
                    else PIXEL_UNITS if units == "pixels" else BETWEEN_EDGES_FUSED)
    coords.has_transform = order is not None
    assert matrices is None or cnp.PyArray_ISCARRAY_RO(matrices)
    for a in range(len(order) if coords.has_transform else 0):
        coords.order[a] = order[a]
    return 0


cdef inline int complete_coords(Coords* coords, const Geometry* g, const View* points) except -1:
    cdef bint has_field = coords.field.data != NULL, has_matrices = coords.matrices.data != NULL
    cdef int a
    assert coords.field.shape[1] == g.dims if has_field else coords.has_transform
    assert not has_field or same_shape(&coords.field, points, 2)
    for a in range(g.dims):
        if coords.units == BETWEEN_CENTRES:
            coords.scaling[a] = Scaling(1, (g.axis[a].length - 1) / 2.0, 0, 0)
        elif coords.units == BETWEEN_EDGES:
            coords.scaling[a] = Scaling(1, g.axis[a].length / 2.0, 0, 0.5)
        elif coords.units == BETWEEN_EDGES_FUSED:
            coords.scaling[a] = Scaling(1, g.axis[a].length / 2.0, -0.5, 0)
        else:
            coords.scaling[a] = Scaling(0, 1, 0, 0)
    assert not (g.as_scipy and coords.has_transform) or (
        not has_field and coords.matrices.shape[1] == g.dims)
    if has_matrices:
        assert coords.has_transform and g.double_positions and coords.matrices.kind == FLOAT64
        assert coords.matrices.shape[2] == g.dims + 1
        assert coords.matrices.shape[0] in (1, points.shape[0])
        assert coords.matrices.shape[1] - g.dims in (0, 1)
    # Rounding linear weights to float32 makes snapping redundant, unless a domain is tested first.
    coords.snaps = has_matrices and (
        g.weight_rounder != FLOAT_ROUNDER or g.filter.taps != 2
        or g.axis[0].boundary.domain != EVERYWHERE)
    if coords.has_transform:
        for a in range(3):
            coords.shape[a] = points.shape[a + 2]
        set_item_transform(&coords.transform, g, coords, 0)
    return 0


cdef inline Vec[real] in_pixels(const Scaling* s, Vec[real] value) noexcept nogil:
    value = fma(value + Vec[real](s.add), Vec[real](s.scale), Vec[real](s.fused))
    return value - Vec[real](s.shift)


cdef inline void use_written(Positions* positions, int dims) noexcept nogil:
    """Make the `written` rows the positions, with no further scaling or transform."""
    cdef int a
    positions.transform = NULL
    for a in range(dims):
        positions.field[a] = <const char*>&positions.written[a]
        positions.scaling[a] = Scaling(0, 1, 0, 0)


cdef inline void write_transformed(
    const Positions* positions, int dims, int a, real* row
) noexcept nogil:
    """Write axis a. For a == dims, write 1 / divisor, which is NaN beyond the horizon."""
    cdef MatrixRow m = positions.transform.row[a]
    cdef Vec[real] slope = Vec[real](m.slope[2]), rounder = Vec[real](m.rounder)
    cdef Vec[real] origin, column, p
    cdef int64_t width = lanes(row), cols = positions.box.cols, i, at
    cdef bint displaced = positions.field[0] != NULL, mixes = displaced and positions.has_matrix
    cdef bint is_projective = positions.transform.is_projective, snaps = positions.snaps
    cdef int component
    for i in range(positions.box.rows):
        origin = Vec[real](row_origin(&m, &positions.box, i))
        column, at = iota(Vec[real](positions.box.start[2])), i * cols
        while at < (i + 1) * cols:
            p = ((column * slope + rounder) - rounder) + origin
            if mixes:
                for component in range(dims):
                    p = p + (load(<const real*>positions.field[component] + at)
                             * Vec[real](m.mix[component]))
            elif displaced:
                p = p + load(<const real*>positions.field[a] + at)
            if a == dims:
                p = select(p > Vec[real](0), Vec[real](1) / p, Vec[real](NAN))
            elif is_projective:
                p = p * load(<const real*>&positions.scale + at)
            store(row + at, snapped(p, 0.5) if snaps and a < dims else p)
            column, at = column + Vec[real](width), at + width
    store(row + positions.count, Vec[real](0))


cdef inline void write_as_scipy(
    const Geometry* g, const Positions* positions, int a, double* row
) noexcept nogil:
    """Write axis a of an affine transform without a field, summing in SciPy's order."""
    cdef const MatrixRow* m = &positions.transform.row[a]
    cdef const Box* box = &positions.box
    cdef const int* axes = &positions.transform.axis_of_column[0]
    cdef Vec[double] products[3]
    cdef Vec[double] column, p
    cdef int64_t width = lanes(row), i, at
    cdef int j
    products[0] = Vec[double](m.slope[0] * box.start[0])
    for i in range(box.rows):
        products[1] = Vec[double](m.slope[1] * (box.start[1] + i))
        column, at = iota(Vec[double](box.start[2])), i * box.cols
        while at < (i + 1) * box.cols:
            products[2], p = column * Vec[double](m.slope[2]), Vec[double](m.constant)
            for j in range(g.dims):
                p = p + products[axes[j]]
            store(row + at, snapped(p, g.snaps_to))
            column, at = column + Vec[double](width), at + width
    store(row + positions.count, Vec[double](0))


cdef inline void apply_transform(const Geometry* g, Positions* positions) noexcept nogil:
    """Evaluate any pending transform into the `written` rows, for a stage that reads only those."""
    cdef int a
    if positions.transform == NULL:
        return
    if positions.transform.is_projective:
        noinline(write_transformed[double])(positions, g.dims, g.dims, <double*>&positions.scale)
    for a in range(g.dims):
        if g.as_scipy:
            noinline(write_as_scipy)(g, positions, a, <double*>&positions.written[a])
        elif g.double_positions:
            noinline(write_transformed[double])(positions, g.dims, a,
                                                <double*>&positions.written[a])
        else:
            noinline(write_transformed[float])(positions, g.dims, a, <float*>&positions.written[a])
    use_written(positions, g.dims)


cdef inline void read_field(
    const Geometry* g, const View* view, const Box* box, const Box* following, Positions* positions
) noexcept nogil:
    """Read the field in place if it is whole vectors of the positions' type, else copy it."""
    cdef View2D rows = rows_view(positions.copied, g.double_positions)
    cdef int a
    if (view.kind == (FLOAT64 if g.double_positions else FLOAT32) and view.stride[4] == rows.col
            and is_one_run(view, box) and box.cols * rows.col % BYTES == 0):
        rows = view2d(box_in(view, box, 0), view.stride[1], rows.col)
    else:
        transfer(READ_DOUBLES if g.double_positions else READ_FLOATS, rows, view, box, 0, g.dims)
        for a in range(g.dims):
            memset(subview(rows, a, positions.count).data, 0, BYTES)
    positions.next_itemsize = view.itemsize
    for a in range(g.dims):
        positions.field[a] = rows.data + a * rows.row
        positions.next_field[a] = box_in(view, following, a)
        if magnitude(view.stride[1]) == view.itemsize:
            # The components are interleaved, so each axis prefetches one part of the block.
            positions.next_field[a] = (
                box_in(view, following, 0 if view.stride[1] > 0 else g.dims - 1)
                + a * following.rows * following.cols * view.itemsize)


cdef inline void find_positions(
    const Geometry* g, const Coords* coords, const Box* box, const Box* following,
    Positions* positions
) noexcept nogil:
    cdef int a
    positions.count, positions.box, positions.next_itemsize = box.rows * box.cols, box[0], 0
    positions.transform = &coords.transform if coords.has_transform else <const Transform*>NULL
    positions.has_matrix, positions.snaps = coords.matrices.data != NULL, coords.snaps
    if coords.matrices.shape[0] > 1:
        set_item_transform(&positions.own_transform, g, coords, box.n)
        positions.transform = &positions.own_transform
    for a in range(g.dims):
        positions.field[a], positions.next_field[a] = <const char*>NULL, <const char*>positions
        positions.scaling[a] = coords.scaling[a]
    if coords.field.data != NULL:
        read_field(g, &coords.field, box, following, positions)
