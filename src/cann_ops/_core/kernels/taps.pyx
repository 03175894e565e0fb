"""The taps of positions along one axis, as a table for the separable kernel.

They come from the sampler's own stages, so the two agree on every filter and edge rule.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, run_tasks
from base.types cimport FLOAT64
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from sampling.coords.geometry cimport FLOAT_ROUNDER, Geometry, Rules, follow_rules
from sampling.coords.maps cimport snapped
from sampling.coords.rows cimport Row, vectors_in
from sampling.coords.sources cimport Positions, use_written
from sampling.interp.seams cimport start_of
from sampling.weights.by_axis cimport place_taps, split_positions
from sampling.weights.edges cimport WRAP, Axis, nearest_as_scipy
from sampling.weights.stencil cimport Stencil, begin_stencil
from separable.tables cimport Table
from simd.tuning cimport TILE
from simd.vectors cimport Vec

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


cdef void tabulate_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Tabulate* job = <const Tabulate*>context
    cdef const Axis* axis = &job.geometry.axis[0]
    cdef Room* room = <Room*>worker.scratch
    cdef Range run = range_of(task, TILE, job.count)
    cdef int taps = job.geometry.filter.taps, count = run.stop - run.start, i, tap
    cdef Vec[double]* positions = <Vec[double]*>&room.positions.written[0]
    cdef int64_t at, index
    cdef double weight
    cdef bint reads
    memset(&room.positions.written[0], 0, sizeof(Row))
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
    for i in range(count):
        reads = False
        for tap in range(taps):
            at, index = (run.start + i) * taps + tap, start_of(&job.geometry, &room.stencil, 0, i)
            job.index[at] = ((index + tap) % axis.length if axis.edge.fold == WRAP
                             else min(index + tap, axis.length - 1))
            weight = (<const double*>&room.stencil.weight[tap])[i]
            job.weights[at], reads = weight if weight else -0.0, reads or weight != 0
        job.missing[run.start + i] = (<const double*>&room.stencil.lost[0])[i] if reads else 1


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
    return run_tasks(tabulate_task, &job, ceil_div(job.count, TILE), threads, sizeof(Room))


def register():
    kernels.tabulate = tabulate
