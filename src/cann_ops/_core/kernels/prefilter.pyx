"""The B-spline prefilter: for each pole z, one recursion along a line and one back.

    f[i] = x[i] + z f[i-1]        c[i] = (1 - z)^2 f[i] + z c[i+1]

With two poles, both go forward in one loop and both back in another. The states with which the
loops start are weighted sums of the line's elements, so Python alone knows the edge rule.

Lanes are lines, and a strip is a few vectors of them. Where the lines lie side by side a strip is
read and written in place; otherwise it is transposed or cast through scratch memory. A task may
take a slice along two axes, the second while it is still in the cache.
"""

cimport numpy as cnp
from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.atomic cimport atomic

from base.casts cimport read_block
from base.copies cimport Plane, copy_plane, plane
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT32, FLOAT64, real
from base.views cimport View
from separable.extents cimport (
    Extent, Loops, Place, Reach, advanced, elements_of, extent_of, holds, no_reach, place_of,
    read_loops
)
from simd.tuning cimport PREFILTER_TASK, STRIPS_AHEAD, STRIP_VECTORS
from simd.vectors cimport (
    BYTES, LINE, Vec, absolute, bitmask, flush_denormals, fma, lanes, load, or_bits, prefetch,
    set_float_modes, store
)

cdef enum:
    STRIP = STRIP_VECTORS * BYTES

cdef enum:  # what has been seen among the coefficients; as in layouts.py
    NOT_FINITE = 1
    NOT_TINY = 2

cdef struct Sweep:
    View source
    Extent lines
    Extent along
    int64_t ways
    int64_t strips
    int64_t terms
    const int64_t* index
    const char* weights

cdef struct Job:
    View out
    Loops slices
    int sweeps
    Sweep sweep[2]
    int poles
    double pole[2]
    double gain
    double fill
    int64_t width  # lines in a strip
    int64_t units  # strips, or with two sweeps slices
    int64_t units_per_task
    atomic[int]* seen

cdef struct Strip:  # a row has one element of each line
    Plane source
    Plane between  # the two loops; it may be the source
    Plane target


cdef inline void find_states(
    Vec[real]* states, const real* weights, const int64_t* index, int64_t terms, Plane source,
    double fill, const int poles
) noexcept nogil:
    cdef const real* row
    cdef int64_t term
    cdef int p, v
    for p in range(poles):
        for v in range(STRIP_VECTORS):
            states[p * STRIP_VECTORS + v] = Vec[real](weights[terms * poles + p] * fill)
    for term in range(terms):
        row = <const real*>(source.data + index[term] * source.row)
        for p in range(poles):
            for v in range(STRIP_VECTORS):
                states[p * STRIP_VECTORS + v] = fma(
                    Vec[real](weights[term * poles + p]), load(row + v * lanes(row)),
                    states[p * STRIP_VECTORS + v])


cdef inline int recurse(
    const real* weights, const Job* job, const Sweep* sweep, Strip strip, const int poles
) noexcept nogil:
    cdef Vec[real] before[2 * STRIP_VECTORS]
    cdef Vec[real] after[2 * STRIP_VECTORS]
    cdef Vec[real] z[2]
    cdef Vec[real] value, gain = Vec[real](job.gain), exponents = Vec[real](0)
    cdef int64_t i, terms = sweep.terms, length = sweep.along.length // sweep.ways
    cdef const real* source
    cdef real* target
    cdef int p, v, seen = 0
    for p in range(poles):
        z[p] = Vec[real](job.pole[p])
    find_states(after, weights + (terms + 1) * poles, sweep.index + terms, terms, strip.source,
                job.fill, poles)
    find_states(before, weights, sweep.index, terms, strip.source, job.fill, poles)
    for i in range(length):
        source = <const real*>(strip.source.data + i * strip.source.row)
        target = <real*>(strip.between.data + i * strip.between.row)
        for v in range((STRIP + LINE - 1) // LINE):
            prefetch(source, STRIPS_AHEAD * STRIP + v * LINE)
        for v in range(STRIP_VECTORS):
            value = load(source + v * lanes(source))
            for p in range(poles):
                value = fma(z[p], before[p * STRIP_VECTORS + v], value)
                before[p * STRIP_VECTORS + v] = value
            store(target + v * lanes(source), value)
    for i in range(length - 1, -1, -1):
        source = <const real*>(strip.between.data + i * strip.between.row)
        target = <real*>(strip.target.data + i * strip.target.row)
        for v in range(STRIP_VECTORS):
            value = gain * load(source + v * lanes(source))
            for p in range(poles):
                value = fma(z[p], after[p * STRIP_VECTORS + v], value)
                after[p * STRIP_VECTORS + v] = value
            store(target + v * lanes(source), value)
            exponents = or_bits(exponents, value)
    # A NaN or an infinity anywhere in a line reaches its last state.
    for v in range(STRIP_VECTORS):
        value = after[(poles - 1) * STRIP_VECTORS + v]
        seen |= NOT_FINITE * (bitmask(value - value != Vec[real](0)) != 0)
    # A float below 2^-95 has none of its exponent's three top bits.
    return seen | NOT_TINY * (bitmask(~(absolute(exponents) < Vec[real](2.0 ** -95))) != 0)


cdef void filter_strip(const Job* job, const Sweep* sweep, Strip strip) noexcept nogil:
    cdef int seen
    if job.out.kind == FLOAT32 and job.poles == 1:
        seen = recurse(<const float*>sweep.weights, job, sweep, strip, 1)
    elif job.out.kind == FLOAT32:
        seen = recurse(<const float*>sweep.weights, job, sweep, strip, 2)
    elif job.poles == 1:
        seen = recurse(<const double*>sweep.weights, job, sweep, strip, 1)
    else:
        seen = recurse(<const double*>sweep.weights, job, sweep, strip, 2)
    if seen & ~job.seen.load():
        job.seen.fetch_or(seen)


cdef inline Plane one_way(Plane p, int64_t way, int64_t ways) noexcept nogil:
    return plane(p.data + way * p.row, ways * p.row, p.col)


cdef void sweep_strip(
    const Job* job, const Sweep* sweep, Place at, int64_t index, char* scratch
) noexcept nogil:
    cdef Range lines = range_of(index, job.width, sweep.lines.length)
    cdef int64_t way, count = lines.stop - lines.start, itemsize = job.out.itemsize
    at = advanced(at, &sweep.lines, lines.start)
    cdef Plane x = plane(sweep.source.data + at.x, sweep.along.step.x, sweep.lines.step.x)
    cdef Plane out = plane(job.out.data + at.out, sweep.along.step.out, sweep.lines.step.out)
    cdef Plane held = plane(scratch, STRIP, itemsize), source = x, target = out
    if count < job.width or x.col != itemsize or sweep.source.kind != job.out.kind:
        source = held
        if count < job.width:
            memset(scratch, 0, sweep.along.length * STRIP)  # or idle lanes would be seen too
        read_block(held, itemsize == 8, x, &sweep.source, sweep.along.length, count)
    if count < job.width or out.col != itemsize:
        target = held
    for way in range(sweep.ways):
        filter_strip(job, sweep, Strip(one_way(source, way, sweep.ways),
                                       one_way(held, way, sweep.ways),
                                       one_way(target, way, sweep.ways)))
    if target.data == scratch:
        copy_plane(out, held, sweep.along.length, count, itemsize)


cdef void sweep_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const Sweep* first = &job.sweep[0]
    cdef Range units = range_of(task, job.units_per_task, job.units)
    cdef int64_t unit, strip
    cdef Place at
    # Over a background of zeros, every line of floats soon decays through the denormals.
    cdef size_t modes = flush_denormals(job.out.kind == FLOAT32)
    for unit in range(units.start, units.stop):
        if job.sweeps == 1:
            at = place_of(&job.slices, unit // first.strips)
            sweep_strip(job, first, at, unit % first.strips, worker.scratch)
            continue
        at = place_of(&job.slices, unit)
        for strip in range(first.strips):
            if interrupted(worker):
                break
            sweep_strip(job, first, at, strip, worker.scratch)
        at.x = at.out
        for strip in range(job.sweep[1].strips):
            if interrupted(worker):
                break
            sweep_strip(job, &job.sweep[1], at, strip, worker.scratch)
    set_float_modes(modes)


cdef int read_sweep(
    Sweep* sweep, const Job* job, given, cnp.ndarray source, cnp.ndarray out, Reach reach
) except -1:
    cdef cnp.ndarray index = given.index, weights = given.weights
    cdef int64_t term
    sweep.source = elements_of(source)
    sweep.lines, sweep.along = extent_of(given.lines, &reach), extent_of(given.along, &reach)
    assert holds(source, reach.low.x, reach.high.x) and holds(out, reach.low.out, reach.high.out)
    sweep.ways, sweep.strips = given.ways, ceil_div(sweep.lines.length, job.width)
    assert sweep.ways >= 1 and sweep.along.length % sweep.ways == 0
    assert cnp.PyArray_ISCARRAY_RO(index) and cnp.PyArray_ITEMSIZE(index) == 8
    assert cnp.PyArray_ISCARRAY_RO(weights) and cnp.PyArray_TYPE(weights) == cnp.PyArray_TYPE(out)
    sweep.terms = cnp.PyArray_SIZE(index) // 2
    assert cnp.PyArray_SIZE(weights) == 2 * (sweep.terms + 1) * job.poles
    sweep.index, sweep.weights = <int64_t*>cnp.PyArray_DATA(index), cnp.PyArray_BYTES(weights)
    for term in range(2 * sweep.terms):
        assert 0 <= sweep.index[term] < sweep.along.length // sweep.ways
    return 0


def sweep(
    cnp.ndarray x not None, cnp.ndarray out not None, tuple slices, tuple sweeps, tuple poles,
    double fill, int threads
):
    """Filter each slice of x into out, which is x or does not meet it. A second sweep reads out.

    Return what was seen.
    """
    cdef Job job
    cdef atomic[int] seen
    cdef Reach reach = no_reach()
    cdef int64_t longest = 0, elements
    cdef int k
    job.out, job.sweeps, job.poles = elements_of(out), len(sweeps), len(poles)
    assert job.out.kind in (FLOAT32, FLOAT64) and 1 <= job.sweeps <= 2 and 1 <= job.poles <= 2
    job.gain, job.fill, job.width = 1, fill, STRIP // job.out.itemsize
    for k in range(job.poles):
        job.pole[k] = poles[k]
        job.gain *= (1 - job.pole[k]) * (1 - job.pole[k])
    seen.store(0)
    job.seen = &seen
    read_loops(&job.slices, slices, &reach)
    for k in range(job.sweeps):
        read_sweep(&job.sweep[k], &job, sweeps[k], out if k else x, out, reach)
        reach.low.x, reach.high.x = reach.low.out, reach.high.out
        longest = max(longest, job.sweep[k].along.length)
    job.units, elements = job.slices.count, job.sweep[0].along.length * job.width
    if job.sweeps == 1:
        job.units *= job.sweep[0].strips
    else:
        elements *= job.sweep[0].strips
    job.units_per_task = per_task(job.units, PREFILTER_TASK // elements, threads)
    run_tasks(sweep_task, &job, ceil_div(job.units, job.units_per_task), threads, longest * STRIP)
    return seen.load()
