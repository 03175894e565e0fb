# The sampler's first stage: the coordinates of a box of points.
#
# They come from a field (a grid, or positions), from an affine map of the point's index, or from
# the sum of that map and a displacement field.


cdef void set_map(Points* points, tuple order, list matrix) except *:
    """The last axes of points are the matrix's columns in this order. None is the identity."""
    cdef int dims = len(order), a, j
    points.affine, points.mixes = True, matrix is not None and points.field.data != NULL
    for a in range(dims):
        for j in range(dims):
            points.mix[a][j] = (a == j) if matrix is None else <double>matrix[a][j]
        points.matrix[a][0], points.matrix[a][3] = 0, 0 if matrix is None else matrix[a][dims]
        for j in range(dims):
            points.matrix[a][3 - dims + j] = points.mix[a][<int>order[j]]


cdef void apply_map(
    const Points* points, const Tile* tile, int dims, int a, real* row
) noexcept nogil:
    """Write one axis's positions. Each comes from its own index, so none drifts."""
    cdef Vec[real] slope = Vec[real](tile.map.across[a]), origin, p
    cdef Vec[real] first = count_from(Vec[real](tile.map.first_col))
    cdef int64_t width = lanes(row), cols = tile.map.cols, i, j, at
    cdef const real* field = <const real*>tile.field[a]
    cdef bint mixes = points.mixes
    cdef int component
    for i in range(tile.count // cols):
        origin = Vec[real](row_origin(&tile.map, a, i))
        for j in range(ceil_div(cols, width)):
            at = i * cols + j * width
            p = (first + Vec[real](j * width)) * slope + origin
            if mixes:
                for component in range(dims):
                    p = p + (load(<const real*>tile.field[component] + at)
                             * Vec[real](points.mix[a][component]))
            elif field != NULL:
                p = p + load(field + at)
            store(row + at, p)


cdef void read_field(
    const Geometry* g, const Points* points, const Box* box, const Box* following, Tile* tile
) noexcept nogil:
    cdef const View* view = &points.field
    cdef int64_t size = 8 if g.double_positions else 4
    # Displacements wait in rows that only gradients use.
    cdef Plane rows = plane(<char*>tile.slope if points.affine else <char*>tile.position, ROW_BYTES,
                            size)
    cdef int a
    if (reads_sources(g) and view.kind == (FLOAT64 if g.double_positions else FLOAT32)
            and view.stride[4] == size and is_one_run(view, box) and box.cols * size % BYTES == 0):
        rows = plane(box_in(view, box, 0), view.stride[1], size)
    else:
        transfer(READ_DOUBLES if g.double_positions else READ_FLOATS, rows, view, box, 0, g.dims)
    tile.upcoming_size = view.size
    for a in range(g.dims):
        tile.field[a] = rows.data + a * rows.row
        if magnitude(view.stride[1]) == view.size:
            tile.upcoming[a] = (box_in(view, following, 0 if view.stride[1] > 0 else g.dims - 1)
                                + a * following.rows * following.cols * view.size)
        else:
            tile.upcoming[a] = box_in(view, following, a)


cdef void locate_box(
    const Geometry* g, const Points* points, const Box* box, const Box* following, Tile* tile
) noexcept nogil:
    """Fill the tile with the geometry of a box of points."""
    cdef Map* map = &tile.map
    cdef int a
    tile.count, tile.mapped, tile.upcoming_size = box.rows * box.cols, points.affine, 0
    for a in range(g.dims):
        tile.field[a], tile.upcoming[a] = <const char*>NULL, <const char*>tile
    if points.field.data != NULL:
        read_field(g, points, box, following, tile)
    if points.affine:
        map.first_row, map.first_col, map.cols = box.start[1], box.start[2], box.cols
        for a in range(g.dims):
            map.sheet[a], map.down[a] = points.matrix[a][0] * box.start[0], points.matrix[a][1]
            map.across[a], map.shift[a] = points.matrix[a][2], points.matrix[a][3]
    if points.affine and (points.mixes or not reads_sources(g)):
        for a in range(g.dims):
            if g.double_positions:
                apply_map(points, tile, g.dims, a, <double*>tile.position[a])
            else:
                apply_map(points, tile, g.dims, a, <float*>tile.position[a])
        for a in range(g.dims):
            tile.field[a] = <const char*>tile.position[a]
        tile.mapped = False
    locate(g, tile)
