"""Builds the separable kernel's table of taps from positions along one axis.

It reuses the sampler's stages, so the two kernels agree on every filter and boundary mode.
"""

from libc.stdint cimport int64_t
from libc.string cimport memcpy, memset

from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, run_tasks, run_with_gil
from base.types cimport FLOAT64
from base.views cimport View, view_of
from cann_ops._core.runtime.dispatch cimport kernels
from sampling.coords.geometry cimport FLOAT_ROUNDER, Geometry, SampleParams, set_geometry
from sampling.coords.positions cimport Positions, use_written
from sampling.coords.rows cimport vectors_in
from sampling.coords.transforms cimport snapped
from sampling.weights.boundaries cimport WRAP, Axis, nearest_as_scipy
from sampling.weights.by_axis cimport place_taps, split_positions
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
    double* fill_weight

cdef struct Scratch:
    Positions positions
    Stencil stencil


cdef inline void write_rows(
    const Tabulate* job, const Stencil* stencil, Range rows, const int taps
) noexcept nogil:
    cdef int64_t* index = job.index + rows.start * taps
    cdef double* weights = job.weights + rows.start * taps
    cdef double* fill_weight = job.fill_weight + rows.start
    cdef int64_t i, start, length = job.geometry.axis[0].length
    cdef bint reads, wraps = job.geometry.axis[0].boundary.extend == WRAP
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
        fill_weight[i] = (<const double*>&stencil.axis_fill_weight[0])[i] if reads else 1
        index, weights = index + taps, weights + taps


cdef void tabulate_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Tabulate* job = <const Tabulate*>context
    cdef const Axis* axis = &job.geometry.axis[0]
    cdef Scratch* scratch = <Scratch*>worker.scratch
    cdef Range run = range_of(task, TILE, job.count)
    cdef int taps = job.geometry.filter.taps, count = run.stop - run.start, i
    cdef Vec[double]* positions = <Vec[double]*>&scratch.positions.written[0]
    memset(<double*>positions + count, 0, BYTES)
    memcpy(&scratch.positions.written[0], job.positions + run.start, count * sizeof(double))
    for i in range(vectors_in(job.positions, count)):
        positions[i] = snapped(positions[i], job.geometry.snaps_to)
        if job.geometry.as_scipy and taps == 1:
            positions[i] = nearest_as_scipy(axis, positions[i])
    scratch.positions.count, scratch.positions.next_itemsize = count, 0
    scratch.positions.next_field[0] = <const char*>scratch
    use_written(&scratch.positions, 1)
    begin_stencil(&scratch.stencil, count, True)
    split_positions(&job.geometry, &scratch.positions, 0, &scratch.stencil, NULL, <double*>NULL)
    place_taps(&job.geometry, 0, &scratch.stencil, NULL, <double*>NULL)
    if taps == 2:
        write_rows(job, &scratch.stencil, run, 2)
    else:
        write_rows(job, &scratch.stencil, run, taps)


cdef int tabulate(
    const SampleParams* params, bint float_weights, Table* table, int threads
) except -1:
    """On entry table.fill_weight holds the positions, which are snapped before use.

    With `float_weights`, linear weights sum to exactly 1 in float32 too.
    """
    cdef Tabulate job
    cdef View axis = view_of(None)
    axis.kind, axis.itemsize, axis.shape[2] = FLOAT64, 8, table.length
    set_geometry(&job.geometry, &axis, 1, params)
    if float_weights:
        job.geometry.weight_rounder = FLOAT_ROUNDER
    job.positions, job.count = table.fill_weight, table.dim.length
    job.index, job.weights, job.fill_weight = table.index, table.weights, table.fill_weight
    if job.count <= TILE:
        return run_with_gil(tabulate_task, &job, sizeof(Scratch))
    return run_tasks(tabulate_task, &job, ceil_div(job.count, TILE), threads, sizeof(Scratch))


def register():
    kernels.tabulate = tabulate
