"""The taps of positions along one axis, as a table for the separable kernel.

They come from the sampler's own stages, so the two agree on every filter and edge rule.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, run_briefly, run_tasks
from base.types cimport FLOAT64
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from sampling.coords.geometry cimport FLOAT_ROUNDER, Geometry, Rules, follow_rules
from sampling.coords.maps cimport snapped
from sampling.coords.rows cimport vectors_in
from sampling.coords.sources cimport Positions, use_written
from sampling.weights.by_axis cimport place_taps, split_positions
from sampling.weights.edges cimport WRAP, Axis, nearest_as_scipy
from sampling.weights.stencil cimport Stencil, begin_stencil
from separable.tables cimport Table, skip_if_zero
from simd.tuning cimport TILE
from simd.vectors cimport BYTES, Vec

cdef struct Tabulate:
    Geometry geometry
    const double* positions
    int64_t count
    int64_t* index
    double* weights
    double* missing

cdef struct Room:
    Positions positions
    Stencil stencil


cdef inline void write_rows(
    const Tabulate* job, const Stencil* stencil, Range rows, const int taps
) noexcept nogil:
    cdef int64_t* index = job.index + rows.start * taps
    cdef double* weights = job.weights + rows.start * taps
    cdef double* missing = job.missing + rows.start
    cdef int64_t i, start, length = job.geometry.axis[0].length
    cdef bint reads, wraps = job.geometry.axis[0].edge.fold == WRAP
    cdef double weight
    cdef int tap
    for i in range(rows.stop - rows.start):
        reads, start = False, <int64_t>(<const double*>&stencil.start[0])[i]
        for tap in range(taps):
            index[tap] = start + tap
            if start + tap >= length:
                index[tap] = (start + tap) % length if wraps else length - 1
            weight = (<const double*>&stencil.weight[tap])[i]
            weights[tap], reads = skip_if_zero(weight), reads | (weight != 0)
        missing[i] = (<const double*>&stencil.lost[0])[i] if reads else 1
        index, weights = index + taps, weights + taps


cdef void tabulate_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Tabulate* job = <const Tabulate*>context
    cdef const Axis* axis = &job.geometry.axis[0]
    cdef Room* room = <Room*>worker.scratch
    cdef Range run = range_of(task, TILE, job.count)
    cdef int taps = job.geometry.filter.taps, count = run.stop - run.start, i
    cdef Vec[double]* positions = <Vec[double]*>&room.positions.written[0]
    memset(<double*>positions + count, 0, BYTES)
    memcpy(&room.positions.written[0], job.positions + run.start, count * sizeof(double))
    for i in range(vectors_in(job.positions, count)):
        positions[i] = snapped(positions[i], job.geometry.snaps_to)
        if job.geometry.as_scipy and taps == 1:
            positions[i] = nearest_as_scipy(axis, positions[i])
    room.positions.count, room.positions.upcoming_itemsize = count, 0
    room.positions.upcoming[0] = <const char*>room
    use_written(&room.positions, 1)
    begin_stencil(&room.stencil, count, True)
    split_positions(&job.geometry, &room.positions, 0, &room.stencil, NULL, <double*>NULL)
    place_taps(&job.geometry, 0, &room.stencil, NULL, <double*>NULL)
    if taps == 2:
        write_rows(job, &room.stencil, run, 2)
    else:
        write_rows(job, &room.stencil, run, taps)


cdef int tabulate(const Rules* rules, bint float_weights, Table* table, int threads) except -1:
    """The table's column of fill weights holds the positions, which are snapped first.

    With `float_weights`, linear weights sum to exactly 1 in float32 too.
    """
    cdef Tabulate job
    cdef View line = view_of(None)
    line.kind, line.itemsize, line.shape[2] = FLOAT64, 8, table.length
    follow_rules(&job.geometry, &line, 1, rules)
    if float_weights:
        job.geometry.weight_rounder = FLOAT_ROUNDER
    job.positions, job.count = table.missing, table.extent.length
    job.index, job.weights, job.missing = table.index, table.weights, table.missing
    if job.count <= TILE:
        return run_briefly(tabulate_task, &job, sizeof(Room))
    return run_tasks(tabulate_task, &job, ceil_div(job.count, TILE), threads, sizeof(Room))


def register():
    kernels.tabulate = tabulate
