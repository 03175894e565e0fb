# Splitting the output points into tiles, and copying a tile's part of an array.
#
# Arrays that hold something for each point are viewed as [N, C, P0, P1, P2]. A tile is a box of
# rows along P1 and columns along P2.
#
# A supertile is a band of tile rows. Its tiles are visited down, then across, and then through
# every P0. Under a smooth transform, each tile therefore finds most of its input in the cache.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.copies cimport copy_2d, subview, view2d
from base.numbers cimport ceil_div, even_share, magnitude
from base.views cimport View, View2D, view_of
from cann_ops._core.runtime.routines cimport routines
from simd.tuning cimport IMAGE_SUPERTILE, SQUARE_TILE, SUPERTILE
from simd.vectors cimport noinline

cdef struct Tiling:
    int64_t shape[3]
    int64_t rows  # of a full tile
    int64_t cols
    int64_t tiles_down
    int64_t tiles_across
    int64_t supertile  # its height in tiles
    int64_t tiles  # in one batch item

cdef struct Box:
    int64_t n  # the batch item
    int64_t supertile_start  # the rows of tiles in this box's supertile
    int64_t supertile_stop
    int64_t start[3]
    int64_t rows
    int64_t cols


cdef inline View point_view(cnp.ndarray array) except *:
    """View an array [N, C, *points] with exactly three axes of points."""
    cdef View view = view_of(array)
    cdef int axis, absent = 5 - view.rank
    assert array is None or 2 <= view.rank <= 5
    for axis in range(4, 1, -1):
        view.shape[axis] = view.shape[axis - absent] if axis - absent >= 2 else 1
        view.stride[axis] = view.stride[axis - absent] if axis - absent >= 2 else 0
    return view


cdef inline void merge_points(View** views, int count, int64_t tile) noexcept:
    """If tiles would be underfilled, merge adjacent point axes where every view allows it."""
    cdef int inner = 4, outer, i
    cdef bint joins
    cdef int64_t length, stride
    if views[0].shape[3] * views[0].shape[4] >= 4 * tile and views[0].shape[4] >= 16:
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


cdef inline void cut_tiles(Tiling* tiling, const View* field, const View* like, int tile) noexcept:
    """Split the points of `like` into tiles of at most `tile` points, which is whole vectors."""
    cdef int64_t most = tile
    cdef int axis
    for axis in range(3):
        tiling.shape[axis] = like.shape[axis + 2]
    if 0 < magnitude(field.stride[3]) < magnitude(field.stride[4]):
        most = SQUARE_TILE
    most = max(most, tile // tiling.shape[1] // SQUARE_TILE * SQUARE_TILE)
    tiling.cols = min(tiling.shape[2], even_share(tiling.shape[2], most, SQUARE_TILE))
    tiling.rows = min(tiling.shape[1], tile // tiling.cols)
    tiling.tiles_across = ceil_div(tiling.shape[2], tiling.cols)
    tiling.tiles_down = ceil_div(tiling.shape[1], tiling.rows)
    tiling.supertile = even_share(
        tiling.tiles_down, SUPERTILE if tiling.shape[0] > 1 else IMAGE_SUPERTILE, 1)
    tiling.tiles = tiling.shape[0] * tiling.tiles_down * tiling.tiles_across


cdef inline Box box_of(const Tiling* tiling, int64_t index) noexcept nogil:
    """Tiles are numbered by batch item, supertile, P0, column and row, slowest first."""
    cdef Box box
    cdef int64_t sheets = tiling.shape[0] * tiling.tiles_across
    box.n, index = index // tiling.tiles, index % tiling.tiles
    box.supertile_start = index // (sheets * tiling.supertile) * tiling.supertile
    box.supertile_stop = min(box.supertile_start + tiling.supertile, tiling.tiles_down)
    index -= box.supertile_start * sheets
    box.start[1] = (box.supertile_start
                    + index % (box.supertile_stop - box.supertile_start)) * tiling.rows
    index //= box.supertile_stop - box.supertile_start
    box.start[2] = index % tiling.tiles_across * tiling.cols
    box.start[0] = index // tiling.tiles_across
    size_box(tiling, &box)
    return box


cdef inline void size_box(const Tiling* tiling, Box* box) noexcept nogil:
    box.rows = min(tiling.rows, tiling.shape[1] - box.start[1])
    box.cols = min(tiling.cols, tiling.shape[2] - box.start[2])


cdef inline Box box_after(const Tiling* tiling, Box box, int64_t index) noexcept nogil:
    """The same as box_of(index + 1), but usually without its divisions."""
    if tiling.tiles == 1:
        box.n += 1
        return box
    box.start[1] += tiling.rows
    if box.start[1] == box.supertile_stop * tiling.rows:
        return noinline(box_of)(tiling, index + 1)
    size_box(tiling, &box)
    return box


cdef inline char* box_in(const View* view, const Box* box, int64_t channel) noexcept nogil:
    return (view.data + box.n * view.stride[0] + channel * view.stride[1]
            + box.start[0] * view.stride[2] + box.start[1] * view.stride[3]
            + box.start[2] * view.stride[4])


cdef inline bint is_one_run(const View* view, const Box* box) noexcept nogil:
    """Whether all the box's points are evenly spaced in the view."""
    return box.rows == 1 or view.stride[3] == box.cols * view.stride[4]


cdef enum Transfer:
    READ_FLOATS, READ_DOUBLES, WRITE_FLOATS, WRITE_DOUBLES, WRITE_BITS


cdef inline void transfer_2d(
    Transfer how, View2D buffer, View2D array, const View* view, int64_t rows, int64_t cols
) noexcept nogil:
    if how == WRITE_BITS:
        copy_2d(array, buffer, rows, cols, view.itemsize)
    else:
        routines.cast_block(buffer, how in (READ_DOUBLES, WRITE_DOUBLES), array, view, rows, cols,
                            how in (READ_FLOATS, READ_DOUBLES))


cdef inline void transfer(
    Transfer how, View2D buffer, const View* view, const Box* box, int64_t first, int64_t channels
) noexcept nogil:
    """Move some channels of a box between the view and a buffer of [channel, point]."""
    cdef View2D array = view2d(box_in(view, box, first), view.stride[1], view.stride[4]), part
    cdef int64_t i
    if is_one_run(view, box):
        transfer_2d(how, buffer, array, view, channels, box.rows * box.cols)
    elif channels > 1 and (buffer.col > buffer.row or magnitude(array.row) < magnitude(array.col)
                           < magnitude(view.stride[3])):
        for i in range(box.rows):
            transfer_2d(how, subview(buffer, 0, i * box.cols),
                        view2d(array.data + i * view.stride[3], array.row, array.col), view,
                        channels, box.cols)
    else:
        for i in range(channels):
            part = view2d(buffer.data + i * buffer.row, box.cols * buffer.col, buffer.col)
            transfer_2d(how, part, view2d(array.data + i * array.row, view.stride[3], array.col),
                        view, box.rows, box.cols)
