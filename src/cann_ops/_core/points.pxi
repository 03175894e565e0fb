# Cutting the output points into tiles, and moving a tile's part of an array.
#
# Arrays that hold something for each point are viewed as [N, C, P0, P1, P2]. A tile is a box of
# rows along P1 and columns along P2.
#
# Tiles are visited down a band of rows before across it, and the band is taken through every P0.
# Under a smooth transform, a tile then finds most of its input in the cache.

cdef enum:
    BAND = 12
    SQUARE_TILE = 16  # columns, when the field is consecutive along the rows instead

cdef struct Points:
    View field
    int64_t shape[3]
    int64_t rows  # of a full tile
    int64_t cols
    int64_t tiles_down
    int64_t tiles_across
    int64_t band  # tiles down
    int64_t tiles  # of one batch item
    bint affine
    bint mixes
    double matrix[3][4]  # from (P0, P1, P2, 1) to each axis's position
    double mix[3][3]  # from the field's components to each axis's position

cdef struct Box:
    int64_t n
    int64_t band_start
    int64_t band_stop
    int64_t start[3]
    int64_t rows
    int64_t cols


cdef View point_view(cnp.ndarray array) noexcept:
    """View [N, C, ...] with exactly three axes of points."""
    cdef View view = view_of(array)
    cdef int axis, absent = 5 - view.rank
    for axis in range(4, 1, -1):
        view.shape[axis] = view.shape[axis - absent] if axis - absent >= 2 else 1
        view.stride[axis] = view.stride[axis - absent] if axis - absent >= 2 else 0
    return view


cdef void merge_points(View** views, int count) noexcept:
    """Join neighbouring axes of points where every view allows it, if tiles would not be full."""
    cdef int inner = 4, outer, i
    cdef bint joins
    cdef int64_t length, stride
    if views[0].shape[3] * views[0].shape[4] >= 4 * TILE and views[0].shape[4] >= 16:
        return
    for outer in range(3, 1, -1):
        joins = True
        for i in range(count):
            joins &= (views[i].shape[outer] == 1 or views[i].shape[inner] == 1
                      or views[i].stride[outer] == views[i].shape[inner] * views[i].stride[inner])
        if not joins:
            inner -= 1
        for i in range(count):
            length, stride = views[i].shape[outer], views[i].stride[outer]
            views[i].shape[outer], views[i].stride[outer] = 1, 0
            if views[i].shape[inner] == 1:
                views[i].stride[inner] = stride
            views[i].shape[inner] *= length


cdef void cut_tiles(Points* points, const View* like) noexcept:
    cdef int64_t most = TILE
    cdef int axis
    for axis in range(3):
        points.shape[axis] = like.shape[axis + 2]
    if 0 < magnitude(points.field.stride[3]) < magnitude(points.field.stride[4]):
        most = max(<int64_t>SQUARE_TILE, TILE // points.shape[1] // SQUARE_TILE * SQUARE_TILE)
    points.cols = min(points.shape[2], even_share(points.shape[2], most, SQUARE_TILE))
    points.rows = min(points.shape[1], TILE // points.cols)
    points.tiles_across = ceil_div(points.shape[2], points.cols)
    points.tiles_down = ceil_div(points.shape[1], points.rows)
    points.band = even_share(points.tiles_down, BAND, 1)
    points.tiles = points.shape[0] * points.tiles_down * points.tiles_across


cdef inline Box box_of(const Points* points, int64_t index) noexcept nogil:
    """The index counts tiles through the whole batch: by band, P0, column, and then row."""
    cdef Box box
    cdef int64_t sheets = points.shape[0] * points.tiles_across
    box.n, index = index // points.tiles, index % points.tiles
    box.band_start = index // (sheets * points.band) * points.band
    box.band_stop = min(box.band_start + points.band, points.tiles_down)
    index -= box.band_start * sheets
    box.start[1] = (box.band_start + index % (box.band_stop - box.band_start)) * points.rows
    index //= box.band_stop - box.band_start
    box.start[2] = index % points.tiles_across * points.cols
    box.start[0] = index // points.tiles_across
    size_box(points, &box)
    return box


cdef inline void size_box(const Points* points, Box* box) noexcept nogil:
    box.rows = min(points.rows, points.shape[1] - box.start[1])
    box.cols = min(points.cols, points.shape[2] - box.start[2])


cdef inline Box box_after(const Points* points, Box box, int64_t index) noexcept nogil:
    """The same as box_of(index + 1), mostly without its divisions."""
    if points.tiles == 1:
        box.n += 1
        return box
    box.start[1] += points.rows
    if box.start[1] == box.band_stop * points.rows:
        return box_of(points, index + 1)
    size_box(points, &box)
    return box


cdef inline char* box_in(const View* view, const Box* box, int64_t channel) noexcept nogil:
    return (view.data + box.n * view.stride[0] + channel * view.stride[1]
            + box.start[0] * view.stride[2] + box.start[1] * view.stride[3]
            + box.start[2] * view.stride[4])


cdef inline bint is_one_run(const View* view, const Box* box) noexcept nogil:
    """Whether a single stride leads through all the box's points."""
    return box.rows == 1 or view.stride[3] == box.cols * view.stride[4]


cdef enum Transfer:
    READ_FLOATS, READ_DOUBLES, WRITE_FLOATS, WRITE_DOUBLES, WRITE_BITS


cdef inline void transfer_plane(
    Transfer how, Plane buffer, Plane array, const View* view, int64_t rows, int64_t cols
) noexcept nogil:
    if how == WRITE_BITS:
        copy_plane(array, buffer, rows, cols, view.size)
    else:
        cast_block(buffer, how == READ_DOUBLES or how == WRITE_DOUBLES, array, view, rows, cols,
                   how == READ_FLOATS or how == READ_DOUBLES)


cdef void transfer(
    Transfer how, Plane buffer, const View* view, const Box* box, int64_t first, int64_t channels
) noexcept nogil:
    """Move some channels of a box between the view and a buffer of [channel, point]."""
    cdef Plane array = plane(box_in(view, box, first), view.stride[1], view.stride[4])
    cdef int64_t i
    if is_one_run(view, box):
        transfer_plane(how, buffer, array, view, channels, box.rows * box.cols)
    elif channels > 1 and (buffer.col > buffer.row or magnitude(array.row) < magnitude(array.col)
                           < magnitude(view.stride[3])):
        for i in range(box.rows):
            transfer_plane(how, moved(buffer, 0, i * box.cols),
                           plane(array.data + i * view.stride[3], array.row, array.col),
                           view, channels, box.cols)
    else:
        for i in range(channels):
            transfer_plane(how, plane(buffer.data + i * buffer.row, box.cols * buffer.col,
                                      buffer.col),
                           plane(array.data + i * array.row, view.stride[3], array.col),
                           view, box.rows, box.cols)
