# The passes down the planes and the rows, which make one line from rows of x.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from base.casts cimport widen
from base.copies cimport copy_plane, plane
from separable.job cimport TURNED, Job, Room
from separable.pixels cimport pick_pixels
from separable.sums cimport MAX_TAPS, Term, sum_rows, term_of
from separable.tables cimport find_terms, is_read, missing_at
from simd.vectors cimport noinline


cdef inline void set_real(char* target, bint doubles, double value) noexcept nogil:
    if doubles:
        (<double*>target)[0] = value
    else:
        (<float*>target)[0] = <float>value


cdef inline void spread_fill(const Job* job, Room* room, const char* source) noexcept nogil:
    """Lay the fill out as a row of the tile, and as a transposed pixel."""
    cdef int64_t i, lane, channel = 0
    cdef double value
    room.fill_source = source
    for i in range(room.length + job.lanes):
        if i < room.length:
            memcpy(&value, source + channel * job.channels.step.fill, sizeof(double))
        set_real(room.fill + i * job.size, job.doubles, value)
        if job.turns and i < job.x_pixel:
            for lane in range(job.group):
                set_real(room.turned_fill + i * TURNED + lane * job.size, job.doubles, value)
        channel += 1
        if channel == job.channels.length:
            source, channel = source + job.across[0].extent.step.fill, 0


cdef inline void convert_row(
    const Job* job, const Room* room, char* target, const char* row
) noexcept nogil:
    """The tile's part of a row of x, as consecutive elements of the type of the computation."""
    cdef int64_t k, itemsize = job.x.itemsize, nbytes = job.x_pixel * itemsize
    cdef int64_t step = job.channels.step.x, pixels = room.tile.pixels
    cdef char* raw = target if job.x.kind == job.kind else room.raw
    if room.tile.listed and step == itemsize:
        pick_pixels(raw, nbytes, row, room.offsets, pixels, nbytes)
    elif room.tile.listed:
        for k in range(job.x_pixel):
            pick_pixels(raw + k * itemsize, nbytes, row + k * step, room.offsets, pixels, itemsize)
    elif room.dense and raw != target:
        raw = <char*>row
    else:
        copy_plane(plane(raw, nbytes, itemsize), plane(row, job.across[0].extent.step.x, step),
                   pixels, job.x_pixel, itemsize)
    if raw != target:
        noinline(widen)(target, job.doubles, raw, job.x.kind, room.length)


cdef inline void sum_held(
    const Job* job, const Room* room, char* target, Term* terms, int count, double missing
) noexcept nogil:
    """Sum rows in the room, which the terms give from its start, and the fill."""
    if missing != 0:
        terms[count] = term_of(room.fill - <char*>room, missing, job.doubles)
        count += 1
    sum_rows(target, <char*>room, job.kind, terms, count, max(room.length, job.lanes), 0)


cdef inline void sum_planes(
    const Job* job, const Room* room, char* target, const char* row
) noexcept nogil:
    cdef Term terms[MAX_TAPS + 1]
    cdef char* converted
    cdef int k
    if job.planes.index == NULL:
        noinline(convert_row)(job, room, target, row)
    elif room.in_place and room.plane_missing == 0:
        sum_rows(target, row, job.x.kind, room.plane, room.plane_terms, room.length,
                 2 * job.rows.extent.step.x)
    else:
        for k in range(room.plane_terms):
            converted = room.converted + k * job.pitch
            noinline(convert_row)(job, room, converted, row + room.plane[k].at)
            terms[k] = Term(converted - <char*>room, room.plane[k].weight)
        sum_held(job, room, target, terms, room.plane_terms, room.plane_missing)


cdef inline void start_plane(const Job* job, Room* room, int64_t index) noexcept nogil:
    cdef int64_t slot
    for slot in range(job.slots):
        room.holds[slot] = room.reader[slot] = -1
    if job.planes.index != NULL:
        room.plane_terms = find_terms(room.plane, &job.planes, index, 0, job.planes.extent.step.x,
                                      job.doubles)
        room.plane_missing = missing_at(&job.planes, index)


cdef inline void make_line(
    const Job* job, Room* room, char* target, const char* x, int64_t line
) noexcept nogil:
    """x is where the tile starts in the first row of the first plane."""
    cdef Term terms[MAX_TAPS + 1]
    cdef int64_t tap, index, slot, ahead = 1, step = job.rows.extent.step.x, taps = job.rows.taps
    cdef double missing = missing_at(&job.rows, line)
    cdef char* kept
    cdef int count = 0
    if job.rows.index == NULL:
        noinline(convert_row)(job, room, target, x + line * step)
        return
    if room.in_place and job.planes.index == NULL and missing == 0:
        count = find_terms(terms, &job.rows, line, 0, step, job.doubles)
        if line + 1 < job.rows.extent.length:
            ahead = job.rows.index[(line + 1) * taps] - job.rows.index[line * taps] or 1
        sum_rows(target, x, job.x.kind, terms, count, room.length, ahead * step)
        return
    for tap in range(line * taps, (line + 1) * taps):
        if not is_read(&job.rows, tap):
            continue
        index = job.rows.index[tap]
        slot = index & (job.slots - 1)
        kept = room.kept + slot * job.pitch
        if room.holds[slot] != index:
            if room.reader[slot] == line:  # another tap needs what is there
                kept = room.kept + (job.slots + count) * job.pitch
            else:
                room.holds[slot] = index
            sum_planes(job, room, kept, x + index * step)
        room.reader[slot] = line
        terms[count] = term_of(kept - <char*>room, job.rows.weights[tap], job.doubles)
        count += 1
    sum_held(job, room, target, terms, count, missing)
