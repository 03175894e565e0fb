# From a stencil to samples: dispatch on the element type, the filter and the lane layout.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.copies cimport subview
from base.numbers cimport Range
from base.picks cimport pick_elements
from base.types cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT64, UINT8,
    Kind, fits_float32, stored
)
from base.views cimport View, View2D
from cann_ops._core.runtime.routines cimport routines
from sampling.coords.geometry cimport BLENDED, TO_NEAREST, Geometry, Ties
from sampling.interp.blend cimport blend_channels, blend_points, channel_pattern
from sampling.interp.bytes cimport blend_bytes
from sampling.interp.gather cimport (
    ADJACENT_CHANNELS, LoadPattern, SampleContext, can_pair, channels_of, load_pattern, shifted
)
from sampling.interp.labels cimport vote_points
from sampling.interp.wide cimport blend_in_doubles, blend_wide_channels, blend_wide_points
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport QUADS_BELOW
from simd.vectors cimport BYTES, Real, bfloat, boolean, half, noinline

cdef struct Sampler:
    # How a call reads its input, chosen once by sampler_of.
    Kind kind
    int64_t itemsize
    int64_t channels
    int64_t channel_stride
    Ties ties
    bint channel_lanes
    LoadPattern pattern  # used when lanes are points


cdef inline void pick_points(
    const SampleContext* ctx, const char* x, char* target, int64_t pitch, int64_t nbytes
) noexcept nogil:
    """Nearest sampling. fills.pxd later overwrites the points that are out of bounds."""
    pick_elements(target, pitch, x, &ctx.stencil.offset[0], ctx.stencil.count, nbytes,
                  ctx.next_x, &ctx.next_stencil.offset[0])


cdef inline void sample_points(
    const Sampler* sampler, SampleContext* ctx, const stored* x, const char* fill, char* target,
    int64_t pitch, LoadPattern pattern
) noexcept nogil:
    """With points as lanes, write a row for each channel of the pattern, `pitch` bytes apart."""
    cdef const Geometry* g = ctx.geometry
    cdef bint converts = not ctx.narrows and (g.filter.taps == 1 or sampler.ties != BLENDED)
    cdef stored* picked = <stored*>(<char*>ctx.picked if converts else target)
    if g.filter.taps == 1:
        pick_points(ctx, <const char*>x, <char*>picked, sizeof(stored), sizeof(stored))
    elif sizeof(Real[stored]) == 4 and g.double_weights and sampler.ties == BLENDED:
        noinline(blend_in_doubles[stored])(ctx, x, target)
    elif g.filter.taps > 2:
        noinline(blend_wide_points[stored])(ctx, x, target, pattern)
    elif sampler.ties != BLENDED and g.dims == 2:
        vote_points(ctx, x, fill, sampler.ties == TO_NEAREST, picked, 2)
    elif sampler.ties != BLENDED:
        vote_points(ctx, x, fill, sampler.ties == TO_NEAREST, picked, 3)
    elif g.dims == 2:
        blend_points(ctx, x, target, pitch, pattern, 2)
    else:
        blend_points(ctx, x, target, pitch, pattern, 3)
    if converts:
        routines.widen(target, g.double_weights, <char*>picked, sampler.kind, ctx.stencil.count)


cdef inline void sample_channels(
    SampleContext* ctx, const stored* x, char* target, int64_t pitch, int64_t channels
) noexcept nogil:
    """With channels as lanes, write a row for each point, `pitch` bytes apart."""
    cdef const Geometry* g = ctx.geometry
    if g.filter.taps == 1:
        pick_points(ctx, <const char*>x, target, pitch, channels * sizeof(stored))
    elif g.filter.taps > 2:
        noinline(blend_wide_channels[stored])(ctx, x, target, pitch, channels)
    elif g.dims == 2:
        blend_channels(ctx, x, target, pitch, channels, 2)
    else:
        blend_channels(ctx, x, target, pitch, channels, 3)


cdef inline void sample_typed(
    const Sampler* sampler, SampleContext* ctx, const stored* x, const char* fill, Range channels,
    View2D target
) noexcept nogil:
    """When lanes are points, each channel prefetches the input of the next."""
    cdef const Stencil* next_stencil = ctx.next_stencil
    cdef const char* next_x = ctx.next_x
    cdef int64_t channel = channels.start, stride = sampler.channel_stride, done
    cdef LoadPattern pattern = sampler.pattern
    if sampler.channel_lanes:
        noinline(sample_channels[stored])(ctx, x + channels.start, target.data, target.col,
                                          channels.stop - channels.start)
        return
    while channel < channels.stop:
        if sampler.pattern == ADJACENT_CHANNELS:
            pattern = channel_pattern(ctx.geometry, x, channels.stop - channel)
        elif channel + 1 < sampler.channels:
            ctx.next_stencil = ctx.stencil
            ctx.next_x = <const char*>x + (channel + 1) * stride
        done = channel - channels.start
        noinline(sample_points[stored])(sampler, ctx, shifted(x, channel * stride),
                                        fill if fill == NULL else fill + done * sizeof(stored),
                                        subview(target, done, 0).data, target.row, pattern)
        ctx.next_stencil, ctx.next_x = next_stencil, next_x
        channel += channels_of(pattern)


cdef inline void sample_any(
    const Sampler* sampler, SampleContext* ctx, const char* x, const char* fill, Range channels,
    View2D target
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point].

    Only votes and integer blends read `fill`, which starts at the first of these channels.
    """
    cdef Kind kind = sampler.kind
    if ctx.geometry.in_integers:
        noinline(blend_bytes)(ctx, x, sampler.channel_stride, fill, channels, target)
    elif kind == FLOAT32:
        sample_typed(sampler, ctx, <const float*>x, fill, channels, target)
    elif kind == FLOAT64:
        sample_typed(sampler, ctx, <const double*>x, fill, channels, target)
    elif kind == FLOAT16:
        sample_typed(sampler, ctx, <const half*>x, fill, channels, target)
    elif kind == BFLOAT16:
        sample_typed(sampler, ctx, <const bfloat*>x, fill, channels, target)
    elif kind == INT8:
        sample_typed(sampler, ctx, <const int8_t*>x, fill, channels, target)
    elif kind == INT16:
        sample_typed(sampler, ctx, <const int16_t*>x, fill, channels, target)
    elif kind == INT32:
        sample_typed(sampler, ctx, <const int32_t*>x, fill, channels, target)
    elif kind == INT64:
        sample_typed(sampler, ctx, <const int64_t*>x, fill, channels, target)
    elif kind == UINT8:
        sample_typed(sampler, ctx, <const uint8_t*>x, fill, channels, target)
    elif kind == UINT16:
        sample_typed(sampler, ctx, <const uint16_t*>x, fill, channels, target)
    elif kind == UINT32:
        sample_typed(sampler, ctx, <const uint32_t*>x, fill, channels, target)
    elif kind == UINT64:
        sample_typed(sampler, ctx, <const uint64_t*>x, fill, channels, target)
    else:
        sample_typed(sampler, ctx, <const boolean*>x, fill, channels, target)


cdef inline Sampler sampler_of(
    const Geometry* g, const View* x, const View* out, Ties ties
) noexcept:
    cdef Sampler sampler = Sampler(x.kind, x.itemsize, x.shape[1], x.stride[1], ties, False,
                                   load_pattern(g, x.itemsize))
    cdef bint interleaved = x.stride[1] == x.itemsize and ties == BLENDED
    cdef bint to_planes = out.stride[1] != out.itemsize
    sampler.channel_lanes = interleaved and x.shape[1] >= BYTES // (8 if g.double_weights else 4)
    if g.in_integers:
        sampler.channel_lanes = not to_planes
    elif g.filter.taps == 1:
        sampler.channel_lanes = x.kind == out.kind and (
            sampler.channel_lanes or (interleaved and not to_planes))
    elif g.double_weights and fits_float32(x.kind):
        sampler.channel_lanes = False
    elif interleaved and g.filter.taps == 2 and can_pair(g, x.itemsize, -1):
        sampler.pattern = ADJACENT_CHANNELS
        # Quads produce rows of points, which saves a transpose when the output is planar.
        if x.kind in (FLOAT32, FLOAT16, BFLOAT16) and x.shape[1] < QUADS_BELOW and to_planes:
            sampler.channel_lanes = False
    return sampler
