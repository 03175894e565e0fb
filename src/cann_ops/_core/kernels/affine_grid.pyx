"""affine_grid, grid[n, d, h, w] = theta[n] @ (x[w], y[h], z[d], 1), and its gradient.

A row of the grid is treated as a flat array. With two or three components a point, the pattern of
components in the lanes repeats every three vectors, so three vectors hold a column of theta.

Each batch item is split into pieces (whole rows, or part of one) regardless of the thread count.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.numbers cimport Range, ceil_div, clip, range_of
from base.tasks cimport Worker, per_task, run_tasks
from base.types cimport FLOAT16, FLOAT32, FLOAT64, inexact
from base.views cimport View, view_of
from simd.tuning cimport GRID_PIECE, GRID_TASK_PIECES, PREFETCH_BYTES
from simd.vectors cimport (
    CACHE_LINE, CacheLine, Real, Vec, add_lanes, bfloat, broadcast, fma, half, iota, keep, lanes,
    load, load_n, load_real, noinline, prefetch, select, store, store_n
)

cdef enum:
    MAX_ROWS = 128  # of a piece; this bounds the rounding error of its sums

cdef struct Grid:
    CacheLine components[3]  # which component of a point each lane of three vectors holds
    View grid  # [N, D, H, W, dims], dense
    const char* x  # for each element of a row, followed by a cache line of padding
    const char* y
    const char* z
    char* matrices  # [N, dims, 4]; for the gradient [N, piece, dims, 4]
    bint backward
    bint fused  # whether to use fused multiply-add
    int64_t dims
    int64_t rows  # of an item
    int64_t elements  # of a row
    int64_t piece_rows
    int64_t row_pieces
    int64_t item_pieces
    int64_t task_pieces

cdef struct Piece:
    int64_t index
    int64_t n
    Range rows
    Range elements


cdef inline Vec[inexact] transform(
    Vec[inexact] x, Vec[inexact] y, Vec[inexact] z, const Vec[inexact]* columns, const bint fused
) noexcept nogil:
    """Sum in the order of a matrix product, to match PyTorch bit for bit."""
    if fused:
        return fma(z, columns[6], fma(y, columns[3], x * columns[0])) + columns[9]
    return x * columns[0] + y * columns[3] + z * columns[6] + columns[9]


cdef inline void fill_row(
    inexact* row, const Real[inexact]* x, Vec[inexact] y, Vec[inexact] z, int64_t count,
    int64_t limit, const Vec[inexact]* columns, const bint fused
) noexcept nogil:
    """The last store may spill into later rows, up to `limit`; they are overwritten later."""
    cdef int64_t width = lanes(row), at = 0
    cdef int v
    while at + 3 * width <= count:
        for v in range(3):
            prefetch(<const char*>(row + at), PREFETCH_BYTES)
            store(row + at, transform(load_real(x + at), y, z, columns + v, fused))
            at += width
    for v in range(3):
        if at < count:
            store_n(row + at, transform(load_real(x + at), y, z, columns + v, fused), limit - at)
            at += width


cdef inline void sum_row(
    const inexact* row, const Real[inexact]* x, int64_t count, int64_t limit, Vec[inexact]* x_sums,
    Vec[inexact]* sums
) noexcept nogil:
    """Add the row to one set of sums, and the row times x to another."""
    cdef Vec[inexact] lane = iota(Vec[inexact](0)), values
    cdef int64_t width = lanes(row), at = 0
    cdef int v
    while at + 3 * width <= count:
        for v in range(3):
            values = load(row + at)
            x_sums[v], sums[v] = fma(values, load_real(x + at), x_sums[v]), sums[v] + values
            at += width
    for v in range(3):
        if at < count:
            values = load(row + at) if at + width <= limit else load_n(row + at, limit - at)
            values = keep(lane < Vec[inexact](count - at), values)
            x_sums[v], sums[v] = fma(values, load_real(x + at), x_sums[v]), sums[v] + values
            at += width


cdef inline void process_rows(
    const Grid* job, const Piece* piece, inexact* row, Vec[inexact]* columns, const bint backward
) noexcept nogil:
    """columns[3 * j + v] is column j of theta, or of its gradient, in the lanes of vector v."""
    cdef const Real[inexact]* x = <const Real[inexact]*>job.x + piece.elements.start
    cdef const Real[inexact]* ys = <const Real[inexact]*>job.y
    cdef const Real[inexact]* zs = <const Real[inexact]*>job.z
    cdef int64_t count = piece.elements.stop - piece.elements.start, height = job.grid.shape[2]
    cdef int64_t limit = (piece.rows.stop - piece.rows.start) * count  # elements left in the piece
    cdef int64_t d = piece.rows.start // height, h = piece.rows.start % height
    cdef Vec[inexact] y, z
    cdef Vec[inexact] row_sums[3]
    cdef int v
    while limit:
        y, z = broadcast(ys + h), broadcast(zs + d)
        if backward:
            for v in range(3):
                row_sums[v] = Vec[inexact](0)
            sum_row(<const inexact*>row, x, count, limit, columns, row_sums)
            for v in range(3):
                columns[3 + v] = fma(row_sums[v], y, columns[3 + v])
                columns[6 + v] = fma(row_sums[v], z, columns[6 + v])
                columns[9 + v] = row_sums[v] + columns[9 + v]
        elif job.fused:
            fill_row(row, x, y, z, count, limit, columns, True)
        else:
            fill_row(row, x, y, z, count, limit, columns, False)
        row, limit, h = row + count, limit - count, h + 1
        if h == height:
            d, h = d + 1, 0


cdef inline void fill_piece(const Grid* job, const Piece* piece, inexact* first) noexcept nogil:
    cdef const Real[inexact]* theta = <const Real[inexact]*>job.matrices + piece.n * job.dims * 4
    cdef const Vec[inexact]* components = <const Vec[inexact]*>job.components
    cdef Vec[inexact] columns[12]
    cdef Vec[inexact] column
    cdef int j, v
    for j in range(4):
        for v in range(3):
            column = select(components[v] == Vec[inexact](1), broadcast(theta + 4 + j),
                            broadcast(theta + 4 * (job.dims - 1) + j))
            columns[3 * j + v] = select(components[v] == Vec[inexact](0), broadcast(theta + j),
                                        column)
    process_rows(job, piece, first, columns, False)


cdef inline void sum_piece(const Grid* job, const Piece* piece, inexact* first) noexcept nogil:
    cdef Real[inexact]* totals = <Real[inexact]*>job.matrices + piece.index * job.dims * 4
    cdef const Vec[inexact]* components = <const Vec[inexact]*>job.components
    cdef Vec[inexact] columns[12]
    cdef Vec[inexact] total
    cdef int i, j, v
    for j in range(12):
        columns[j] = Vec[inexact](0)
    process_rows(job, piece, first, columns, True)
    for i in range(job.dims):
        for j in range(4):
            total = Vec[inexact](0)
            for v in range(3):
                total = total + keep(components[v] == Vec[inexact](i), columns[3 * j + v])
            add_lanes(totals + 4 * i + j, total)


cdef inline void run_piece(const Grid* job, const Piece* piece, inexact* grid) noexcept nogil:
    grid += (piece.n * job.rows + piece.rows.start) * job.elements + piece.elements.start
    if job.backward:
        sum_piece(job, piece, grid)
    else:
        fill_piece(job, piece, grid)


cdef void grid_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Grid* job = <const Grid*>context
    cdef Range pieces = range_of(task, job.task_pieces, job.grid.shape[0] * job.item_pieces)
    cdef int64_t index, part
    cdef Piece piece
    for index in range(pieces.start, pieces.stop):
        piece.index, piece.n, part = index, index // job.item_pieces, index % job.item_pieces
        piece.rows = range_of(part // job.row_pieces, job.piece_rows, job.rows)
        piece.elements = range_of(part % job.row_pieces, GRID_PIECE * job.dims, job.elements)
        if job.grid.kind == FLOAT32:
            noinline(run_piece[float])(job, &piece, <float*>job.grid.data)
        elif job.grid.kind == FLOAT64:
            noinline(run_piece[double])(job, &piece, <double*>job.grid.data)
        elif job.grid.kind == FLOAT16:
            noinline(run_piece[half])(job, &piece, <half*>job.grid.data)
        else:
            noinline(run_piece[bfloat])(job, &piece, <bfloat*>job.grid.data)


cdef inline int computed_type(const Grid* job) noexcept:
    return cnp.NPY_FLOAT64 if job.grid.kind == FLOAT64 else cnp.NPY_FLOAT32


cdef char* reals_of(const Grid* job, cnp.ndarray array, int64_t least) except NULL:
    assert cnp.PyArray_ISCARRAY_RO(array) and cnp.PyArray_TYPE(array) == computed_type(job)
    assert cnp.PyArray_SIZE(array) >= least
    return cnp.PyArray_BYTES(array)


cdef int set_job(Grid* job, cnp.ndarray grid, tuple axes) except -1:
    cdef int lane
    job.grid = view_of(grid)
    job.dims, job.rows = job.grid.shape[4], job.grid.shape[1] * job.grid.shape[2]
    job.elements = job.grid.shape[3] * job.dims
    assert job.dims in (2, 3) and cnp.PyArray_SIZE(grid) and cnp.PyArray_IS_C_CONTIGUOUS(grid)
    job.x = reals_of(job, axes[0], job.elements + CACHE_LINE // 4)
    job.y = reals_of(job, axes[1], job.grid.shape[2])
    job.z = reals_of(job, axes[2], job.grid.shape[1])
    for lane in range(3 * CACHE_LINE // max(job.grid.itemsize, 4)):
        if job.grid.kind == FLOAT64:
            (<double*>job.components)[lane] = lane % job.dims
        else:
            (<float*>job.components)[lane] = lane % job.dims
    job.piece_rows = clip(GRID_PIECE // job.grid.shape[3], 1, MAX_ROWS)
    job.row_pieces = ceil_div(job.grid.shape[3], GRID_PIECE)
    job.item_pieces = ceil_div(job.rows, job.piece_rows) * job.row_pieces
    return 0


cdef int run(Grid* job, int threads) except -1:
    cdef int64_t pieces = job.grid.shape[0] * job.item_pieces
    job.task_pieces = per_task(pieces, GRID_TASK_PIECES, threads)
    return run_tasks(grid_task, job, ceil_div(pieces, job.task_pieces), threads, 0)


def fill(
    cnp.ndarray theta not None, tuple axes, cnp.ndarray grid not None, bint fused, int threads
):
    """See the Grid structure for the shapes. All but the grid have the compute type."""
    cdef Grid job
    set_job(&job, grid, axes)
    job.backward, job.matrices = False, reals_of(&job, theta, job.grid.shape[0] * job.dims * 4)
    job.fused = fused
    run(&job, threads)


def partial_gradients(cnp.ndarray grid not None, tuple axes, int threads):
    """Each piece's sum of the outer products of its points with (x, y, z, 1)."""
    cdef Grid job
    cdef cnp.npy_intp shape[4]
    set_job(&job, grid, axes)
    shape[0], shape[1], shape[2], shape[3] = job.grid.shape[0], job.item_pieces, job.dims, 4
    cdef cnp.ndarray sums = cnp.PyArray_ZEROS(4, shape, computed_type(&job), 0)
    job.backward, job.matrices = True, cnp.PyArray_BYTES(sums)
    run(&job, threads)
    return sums
