# The vertical passes, over planes and rows, which produce one output row from rows of x.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from base.copies cimport copy_2d, view2d
from base.picks cimport pick_elements
from cann_ops._core.runtime.routines cimport routines
from separable.job cimport GROUP_BYTES, Job, Scratch
from separable.sums cimport MAX_TAPS, Term, sum_rows, term_of
from separable.tables cimport fill_weight_at, find_terms, is_read
from simd.vectors cimport noinline


cdef inline void set_real(char* target, bint doubles, double value) noexcept nogil:
    if doubles:
        (<double*>target)[0] = value
    else:
        (<float*>target)[0] = <float>value


cdef inline void spread_fill(const Job* job, Scratch* scratch, const char* source) noexcept nogil:
    """Expand the fill to one row of the tile, and to one transposed pixel."""
    cdef int64_t i, lane, channel = 0
    cdef double value
    scratch.fill_source = source
    for i in range(scratch.length + job.lanes):
        if i < scratch.length:
            memcpy(&value, source + channel * job.channels.step.fill, sizeof(double))
        set_real(scratch.fill + i * job.size, job.doubles, value)
        if job.transposes and i < job.x_pixel:
            for lane in range(job.group):
                set_real(scratch.transposed_fill + i * GROUP_BYTES + lane * job.size,
                         job.doubles, value)
        channel += 1
        if channel == job.channels.length:
            source, channel = source + job.horizontal[0].dim.step.fill, 0


cdef inline void convert_row(
    const Job* job, const Scratch* scratch, char* target, const char* row
) noexcept nogil:
    """Copy the tile's part of a row of x to contiguous elements of the compute type."""
    cdef int64_t k, itemsize = job.x.itemsize, nbytes = job.x_pixel * itemsize
    cdef int64_t step = job.channels.step.x, pixels = scratch.tile.pixels
    cdef char* raw = target if job.x.kind == job.kind else scratch.raw
    if scratch.tile.gathers and step == itemsize:
        pick_elements(raw, nbytes, row, scratch.offsets, pixels, nbytes, NULL, NULL)
    elif scratch.tile.gathers:
        for k in range(job.x_pixel):
            pick_elements(raw + k * itemsize, nbytes, row + k * step, scratch.offsets, pixels,
                          itemsize, NULL, NULL)
    elif scratch.dense and raw != target:
        raw = <char*>row
    else:
        copy_2d(view2d(raw, nbytes, itemsize), view2d(row, job.horizontal[0].dim.step.x, step),
                pixels, job.x_pixel, itemsize)
    if raw != target:
        routines.widen(target, job.doubles, raw, job.x.kind, scratch.length)


cdef inline void sum_scratch_rows(
    const Job* job, const Scratch* scratch, char* target, Term* terms, int count, double fill_weight
) noexcept nogil:
    """Sum the fill and some scratch rows. The terms' offsets count from the start of `scratch`."""
    if fill_weight != 0:
        terms[count] = term_of(scratch.fill - <char*>scratch, fill_weight, job.doubles)
        count += 1
    sum_rows(target, <char*>scratch, job.kind, terms, count, max(scratch.length, job.lanes), 0)


cdef inline void sum_planes(
    const Job* job, const Scratch* scratch, char* target, const char* row
) noexcept nogil:
    cdef Term terms[MAX_TAPS + 1]
    cdef char* converted
    cdef int k
    if job.planes.index == NULL:
        noinline(convert_row)(job, scratch, target, row)
    elif scratch.in_place and scratch.plane_fill_weight == 0:
        sum_rows(target, row, job.x.kind, scratch.plane, scratch.plane_terms, scratch.length,
                 2 * job.rows.dim.step.x)
    else:
        for k in range(scratch.plane_terms):
            converted = scratch.converted + k * job.pitch
            noinline(convert_row)(job, scratch, converted, row + scratch.plane[k].at)
            terms[k] = Term(converted - <char*>scratch, scratch.plane[k].weight)
        sum_scratch_rows(job, scratch, target, terms, scratch.plane_terms,
                         scratch.plane_fill_weight)


cdef inline void start_plane(const Job* job, Scratch* scratch, int64_t index) noexcept nogil:
    cdef int64_t slot
    for slot in range(job.slots):
        scratch.slot_row[slot] = scratch.slot_reader[slot] = -1
    if job.planes.index != NULL:
        scratch.plane_terms = find_terms(scratch.plane, &job.planes, index, 0,
                                         job.planes.dim.step.x, job.doubles)
        scratch.plane_fill_weight = fill_weight_at(&job.planes, index)


cdef inline void vertical_pass(
    const Job* job, Scratch* scratch, char* target, const char* x, int64_t out_row
) noexcept nogil:
    """Compute one output row. x points to the tile's start in the first row of the first plane."""
    cdef Term terms[MAX_TAPS + 1]
    cdef int64_t tap, index, slot, ahead = 1, step = job.rows.dim.step.x, taps = job.rows.taps
    cdef double fill_weight = fill_weight_at(&job.rows, out_row)
    cdef char* cached
    cdef int count = 0
    if job.rows.index == NULL:
        noinline(convert_row)(job, scratch, target, x + out_row * step)
        return
    if scratch.in_place and job.planes.index == NULL and fill_weight == 0:
        count = find_terms(terms, &job.rows, out_row, 0, step, job.doubles)
        if out_row + 1 < job.rows.dim.length:
            ahead = job.rows.index[(out_row + 1) * taps] - job.rows.index[out_row * taps] or 1
        sum_rows(target, x, job.x.kind, terms, count, scratch.length, ahead * step)
        return
    for tap in range(out_row * taps, (out_row + 1) * taps):
        if not is_read(&job.rows, tap):
            continue
        index = job.rows.index[tap]
        slot = index & (job.slots - 1)
        cached = scratch.cached + slot * job.pitch
        if scratch.slot_row[slot] != index:
            if scratch.slot_reader[slot] == out_row:  # Another tap of this row needs the slot.
                cached = scratch.cached + (job.slots + count) * job.pitch
            else:
                scratch.slot_row[slot] = index
            sum_planes(job, scratch, cached, x + index * step)
        scratch.slot_reader[slot] = out_row
        terms[count] = term_of(cached - <char*>scratch, job.rows.weights[tap], job.doubles)
        count += 1
    sum_scratch_rows(job, scratch, target, terms, count, fill_weight)
