"""The B-spline prefilter: for each pole z, a causal and an anticausal recursion along a line.

    f[i] = x[i] + z f[i-1]        c[i] = (1 - z)^2 f[i] + z c[i+1]

With two poles, both causal recursions share one loop, and both anticausal ones another. Their
initial states are weighted sums of the line's elements, so only the planner knows the boundary.

Each lane filters one line, and a strip is a few vectors of lines. Adjacent lines are read and
written in place; others are transposed or cast through scratch memory. A task may filter a slice
along two axes, the second while the slice is still in the cache.
"""

from libc.stdint cimport int64_t
from libc.string cimport memset
from libcpp.atomic cimport atomic

from base.copies cimport copy_2d, read_block, view2d
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from base.types cimport FLOAT32, real
from base.views cimport View2D
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport NOT_FINITE, NOT_TINY, InitialState, PrefilterCall, Sweep
from separable.loops cimport Offsets, advanced, offsets_at
from simd.tuning cimport PREFILTER_TASK, STRIPS_AHEAD, STRIP_VECTORS
from simd.vectors cimport (
    BYTES, CACHE_LINE, Vec, absolute, bitmask, flush_denormals, fma, lanes, load, or_bits, prefetch,
    set_float_modes, store
)

cdef enum:
    STRIP = STRIP_VECTORS * BYTES

cdef struct Job:
    const PrefilterCall* call
    double gain
    int64_t width  # lines in a strip
    int64_t strips[2]  # in each sweep
    int64_t units  # of work: strips, or slices if there are two sweeps
    int64_t units_per_task
    atomic[int]* seen

cdef struct Strip:  # Each row of these views holds one element of every line.
    View2D source
    View2D between  # the causal result; it may be the source
    View2D target
    const char* fill  # a double for each line, or NULL for 0
    int64_t fill_step
    int64_t lines


cdef inline void find_states(
    Vec[real]* states, const InitialState* initial, const Strip* strip, const real* precision,
    const int poles
) noexcept nogil:
    cdef real of_fill[STRIP >> 2]
    cdef const real* row
    cdef double fill = 0
    cdef int p, v, term, line
    for p in range(poles):
        for line in range(STRIP // sizeof(real) if strip.fill_step else 1):
            if strip.fill != NULL and line < strip.lines:
                fill = (<const double*>(strip.fill + line * strip.fill_step))[0]
            of_fill[line] = <real>(<real>initial.fill_weight[p] * fill)
        for v in range(STRIP_VECTORS):
            states[p * STRIP_VECTORS + v] = (
                load(&of_fill[v * lanes(precision)]) if strip.fill_step else Vec[real](of_fill[0]))
    for term in range(initial.terms):
        row = <const real*>(strip.source.data + initial.index[term] * strip.source.row)
        for p in range(poles):
            for v in range(STRIP_VECTORS):
                states[p * STRIP_VECTORS + v] = fma(
                    Vec[real](initial.weight[term][p]), load(row + v * lanes(row)),
                    states[p * STRIP_VECTORS + v])


cdef inline int recurse(
    const real* precision, const Job* job, const Sweep* sweep, Strip strip, const int poles
) noexcept nogil:
    cdef Vec[real] before[2 * STRIP_VECTORS]
    cdef Vec[real] after[2 * STRIP_VECTORS]
    cdef Vec[real] z[2]
    cdef Vec[real] value, gain = Vec[real](job.gain), exponents = Vec[real](0)
    cdef int64_t i, length = sweep.along.length // sweep.ways.length
    cdef const real* source
    cdef real* target
    cdef int p, v, seen = 0
    for p in range(poles):
        z[p] = Vec[real](job.call.pole[p])
    find_states(after, &sweep.after, &strip, precision, poles)
    find_states(before, &sweep.before, &strip, precision, poles)
    for i in range(length):
        source = <const real*>(strip.source.data + i * strip.source.row)
        target = <real*>(strip.between.data + i * strip.between.row)
        for v in range((STRIP + CACHE_LINE - 1) // CACHE_LINE):
            prefetch(source, STRIPS_AHEAD * STRIP + v * CACHE_LINE)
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
    # The OR is below 2^-95 only if no coefficient has any of the top three exponent bits.
    return seen | NOT_TINY * (bitmask(~(absolute(exponents) < Vec[real](2.0 ** -95))) != 0)


cdef void filter_strip(const Job* job, const Sweep* sweep, Strip strip) noexcept nogil:
    cdef int seen
    if job.call.out.kind == FLOAT32 and job.call.poles == 1:
        seen = recurse(<const float*>NULL, job, sweep, strip, 1)
    elif job.call.out.kind == FLOAT32:
        seen = recurse(<const float*>NULL, job, sweep, strip, 2)
    elif job.call.poles == 1:
        seen = recurse(<const double*>NULL, job, sweep, strip, 1)
    else:
        seen = recurse(<const double*>NULL, job, sweep, strip, 2)
    if seen & ~job.seen.load():
        job.seen.fetch_or(seen)


cdef inline View2D one_way(View2D p, int64_t way, int64_t ways) noexcept nogil:
    return view2d(p.data + way * p.row, ways * p.row, p.col)


cdef void sweep_strip(
    const Job* job, const Sweep* sweep, Offsets at, int64_t index, char* scratch
) noexcept nogil:
    cdef Range lines = range_of(index, job.width, sweep.lines.length)
    cdef int64_t way, ways = sweep.ways.length, count = lines.stop - lines.start
    cdef int64_t itemsize = job.call.out.itemsize
    cdef const char* fill = job.call.fill
    at = advanced(at, &sweep.lines, lines.start)
    cdef View2D x = view2d(sweep.source.data + at.x, sweep.along.step.x, sweep.lines.step.x)
    cdef View2D out = view2d(job.call.out.data + at.out, sweep.along.step.out, sweep.lines.step.out)
    cdef View2D held = view2d(scratch, STRIP, itemsize), source = x, target = out
    if count < job.width or x.col != itemsize or sweep.source.kind != job.call.out.kind:
        source = held
        if count < job.width:
            memset(scratch, 0, sweep.along.length * STRIP)  # Unused lanes must not set `seen`.
        read_block(held, itemsize == 8, x, &sweep.source, sweep.along.length, count)
    if count < job.width or out.col != itemsize:
        target = held
    for way in range(ways):
        filter_strip(job, sweep, Strip(
            one_way(source, way, ways), one_way(held, way, ways), one_way(target, way, ways),
            fill + (at.fill + way * sweep.ways.step.fill), sweep.lines.step.fill, count))
    if target.data == scratch:
        copy_2d(out, held, sweep.along.length, count, itemsize)


cdef void sweep_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    cdef const Job* job = <const Job*>context
    cdef const PrefilterCall* call = job.call
    cdef Range units = range_of(task, job.units_per_task, job.units)
    cdef int64_t unit, strip
    cdef Offsets at
    cdef int k
    # Over a background of zeros, a float32 recursion soon decays into slow denormals.
    cdef size_t modes = flush_denormals(call.out.kind == FLOAT32)
    for unit in range(units.start, units.stop):
        if call.sweeps == 1:
            at = offsets_at(&call.slices, unit // job.strips[0])
            sweep_strip(job, &call.sweep[0], at, unit % job.strips[0], worker.scratch)
            continue
        at = offsets_at(&call.slices, unit)
        for k in range(2):
            for strip in range(job.strips[k]):
                if interrupted(worker):
                    break
                sweep_strip(job, &call.sweep[k], at, strip, worker.scratch)
            at.x = at.out
    set_float_modes(modes)


cdef int prefilter(const PrefilterCall* call, int threads) except -1:
    """Return the flags NOT_FINITE and NOT_TINY, as found among the coefficients."""
    cdef Job job
    cdef atomic[int] seen
    cdef int64_t longest = 0, elements
    cdef int k
    seen.store(0)
    job.call, job.seen, job.gain, job.width = call, &seen, 1, STRIP // call.out.itemsize
    for k in range(call.poles):
        job.gain *= (1 - call.pole[k]) * (1 - call.pole[k])
    for k in range(call.sweeps):
        job.strips[k] = ceil_div(call.sweep[k].lines.length, job.width)
        longest = max(longest, call.sweep[k].along.length)
    job.units, elements = call.slices.count, call.sweep[0].along.length * job.width
    if call.sweeps == 1:
        job.units *= job.strips[0]
    else:
        elements *= job.strips[0]
    job.units_per_task = per_task(job.units, PREFILTER_TASK // elements, threads)
    run_tasks(sweep_task, &job, ceil_div(job.units, job.units_per_task), threads, longest * STRIP)
    return seen.load()


def register():
    kernels.prefilter = prefilter
