# From a box's stencil to the output: the blend, wrapping, the fill, and any cast or transposition.

from libc.stdint cimport int64_t

from base.copies cimport subview, view2d
from base.numbers cimport Range
from base.types cimport BFLOAT16, FLOAT16, FLOAT32, FLOAT64, fits_float32
from base.views cimport View, View2D
from sampling.coords.geometry cimport Geometry
from sampling.coords.positions cimport Coords, Positions
from sampling.coords.rows cimport Row
from sampling.coords.tiles cimport (
    WRITE_BITS, WRITE_DOUBLES, WRITE_FLOATS, Box, Tiling, box_in, is_one_run, transfer
)
from sampling.interp.fills cimport blend_fill, fill_outside, fill_run
from sampling.interp.gather cimport LAST_AXIS, SINGLE, SampleContext
from sampling.interp.samples cimport Sampler, sample_any
from sampling.interp.wrapped cimport WrappedWindows, copy_corners, find_wrapped, place_samples
from sampling.weights.fixed_point cimport FixedPoint
from sampling.weights.stencil cimport Stencil, begin_stencil
from simd.tuning cimport STAGED_ROWS, TILE
from simd.vectors cimport CACHE_LINE, HAS_FMA, CacheLine, noinline

cdef struct Sample:
    Geometry geometry
    Coords coords
    Sampler sampler
    Tiling tiling
    View x  # [N, C, *spatial]
    View out  # [N, C, P0, P1, P2]
    View fill  # [N, C], or absent for zeros
    bint picks  # whether each sample is one of the input's values, rather than a sum
    int64_t item_stride  # x's batch stride if the rows of points are batch items, else 0
    int64_t ahead  # the prefetch distance in x, in bytes beyond what the next stencil reads
    int64_t tiles
    int64_t tiles_per_task
    int64_t groups  # channel groups, each with its own tasks

cdef struct Scratch:
    # A WrappedWindows follows this struct if the boundary mode wraps.
    Stencil stencil
    Stencil other_stencil  # Tiles take turns with the two.
    FixedPoint fixed
    Positions positions
    Row picked
    CacheLine staging[2 * TILE]  # samples that still need a cast or another layout


cdef inline void resample_wrapped(
    const Sample* job, const SampleContext* whole, const char* x, Range channels, View2D target,
    int64_t itemsize, WrappedWindows* wrapped
) noexcept nogil:
    cdef Sampler sampler = Sampler(job.x.kind, job.x.itemsize, 1, 0, job.sampler.ties, False,
                                   LAST_AXIS if job.x.itemsize > 1 else SINGLE)
    cdef SampleContext ctx = whole[0]
    cdef int64_t channel
    cdef int point = 0
    ctx.geometry, ctx.next_x = &wrapped.geometry, <char*>wrapped.corners
    ctx.stencil = ctx.next_stencil = &wrapped.stencil
    while point < whole.stencil.count:
        point = find_wrapped(wrapped, &job.geometry, whole.stencil, point, job.x.itemsize)
        for channel in range(channels.start, channels.stop if wrapped.stencil.count else 0):
            copy_corners(wrapped, x + channel * job.x.stride[1], job.x.itemsize)
            noinline(sample_any)(&sampler, &ctx, <char*>wrapped.corners, NULL, Range(0, 1),
                                 view2d(&wrapped.samples, 0, itemsize))
            place_samples(wrapped, subview(target, channel - channels.start, 0), itemsize)


cdef inline void sample_some(
    const Sample* job, SampleContext* ctx, int64_t n, Range channels, View2D target,
    int64_t itemsize, Scratch* scratch
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point]."""
    cdef const Geometry* g = &job.geometry
    cdef const Stencil* stencil = ctx.stencil
    cdef const char* x = job.x.data + n * job.x.stride[0]
    cdef const char* fill = job.fill.data
    cdef int64_t count = channels.stop - channels.start
    if fill != NULL:
        fill += n * job.fill.stride[0] + channels.start * job.fill.itemsize
    if stencil.is_empty:
        fill_run(target, fill, count, stencil.count, itemsize)
        return
    noinline(sample_any)(&job.sampler, ctx, x, fill, channels, target)
    if stencil.wraps:
        resample_wrapped(job, ctx, x, channels, target, itemsize, <WrappedWindows*>(scratch + 1))
    if g.filter.taps == 1:
        fill_outside(stencil, target, fill, count, itemsize)
    elif stencil.has_fill_weight and not job.picks and g.double_weights:
        blend_fill(g, stencil, target, <const double*>fill, count)
    elif stencil.has_fill_weight and not job.picks:
        blend_fill(g, stencil, target, <const float*>fill, count)


cdef inline bint writes_final_type(const Sample* job, const Stencil* stencil) noexcept nogil:
    """Whether samples are produced in the output's type, rather than in the compute type."""
    cdef const Geometry* g = &job.geometry
    if g.in_integers or job.out.kind == (FLOAT64 if g.double_weights else FLOAT32):
        return True
    if stencil.is_empty and job.fill.data == NULL:
        return True
    if job.out.kind != job.x.kind or job.picks:
        return job.out.kind == job.x.kind
    if g.double_weights and fits_float32(job.x.kind):
        return False
    return g.filter.taps == 2 and not (stencil.has_fill_weight or stencil.wraps) and (
        job.sampler.channel_lanes or job.x.itemsize <= 2)


cdef inline void sample_box(
    const Sample* job, SampleContext* ctx, const View* out, const Box* box, Range channels,
    Scratch* scratch
) noexcept nogil:
    """Write directly to the output if it is contiguous along the lanes, else through staging."""
    cdef bint final = writes_final_type(job, ctx.stencil), doubles = job.geometry.double_weights
    cdef bint channel_lanes = job.sampler.channel_lanes or (
        ctx.stencil.is_empty and final and out.stride[1] == out.itemsize)
    cdef int64_t itemsize = out.itemsize if final else 8 if doubles else 4
    cdef int64_t first = channels.start, count
    cdef View2D staged
    ctx.narrows = final and out.kind == job.x.kind
    if final and is_one_run(out, box) and out.stride[1 if channel_lanes else 4] == itemsize:
        staged = view2d(box_in(out, box, first), out.stride[1], out.stride[4])
        noinline(sample_some)(job, ctx, box.n, channels, staged, itemsize, scratch)
        return
    while first < channels.stop:
        count = channels.stop - first
        if channel_lanes:
            # Stage one cache line of each point at a time. The last group also takes the remainder.
            count = count if count * itemsize < 2 * CACHE_LINE else CACHE_LINE // itemsize
            staged = view2d(scratch.staging, itemsize, count * itemsize)
        else:
            count = min(count, <int64_t>STAGED_ROWS)
            staged = view2d(scratch.staging, TILE * itemsize + CACHE_LINE, itemsize)
        noinline(sample_some)(job, ctx, box.n, Range(first, first + count), staged, itemsize,
                              scratch)
        transfer(WRITE_BITS if final else WRITE_DOUBLES if doubles else WRITE_FLOATS, staged, out,
                 box, first, count)
        first += count


cdef inline void fill_box(
    const Sample* job, const View* out, Box box, Range channels, Scratch* scratch, Stencil* spare
) noexcept nogil:
    cdef SampleContext ctx
    ctx.stencil = spare
    begin_stencil(spare, box.rows * box.cols, job.geometry.needs_fill_weight)
    spare.is_empty = True
    if box.cols:
        noinline(sample_box)(job, &ctx, out, &box, channels, scratch)


cdef inline SampleContext start_task(const Sample* job, Scratch* scratch) noexcept nogil:
    cdef bint is_float = job.x.kind in (FLOAT32, FLOAT64, FLOAT16, BFLOAT16)
    scratch.fixed.transform = NULL
    return SampleContext(
        geometry=&job.geometry, stencil=&scratch.stencil, exact_weights=job.geometry.exact_weights,
        narrows=False, picked=&scratch.picked, next_stencil=&scratch.stencil, next_x=job.x.data,
        phase=0, nan_safe=job.geometry.exact_weights and not HAS_FMA and is_float)
