# From a stencil to samples: the choice among nearest, blend, wide and labels, for each type.

from libc.stdint cimport int16_t, int32_t, int64_t, int8_t, uint16_t, uint32_t, uint64_t, uint8_t

from base.casts cimport widen
from base.copies cimport Plane, moved
from base.numbers cimport Range
from base.types cimport (
    BFLOAT16, FLOAT16, FLOAT32, FLOAT64, INT16, INT32, INT64, INT8, UINT16, UINT32, UINT64, UINT8,
    Kind, stored
)
from base.views cimport View
from sampling.coords.geometry cimport BLENDED, TO_NEAREST, Geometry, Ties, is_narrow
from sampling.interp.blend cimport blend_channels, blend_points, channel_pairing
from sampling.interp.gather cimport (
    ADJACENT_CHANNELS, Pairing, Reading, can_pair, channels_of, pairing_of, shifted
)
from sampling.interp.labels cimport vote_points
from sampling.interp.nearest cimport pick_points
from sampling.interp.wide cimport blend_in_doubles, blend_wide_channels, blend_wide_points
from sampling.weights.stencil cimport Stencil
from simd.tuning cimport QUADS_BELOW
from simd.vectors cimport BYTES, Real, bfloat, boolean, half, noinline

cdef struct Sampler:
    # How a call reads its input.
    Kind kind
    int64_t itemsize
    int64_t channels
    int64_t channel_stride
    Ties ties
    bint channel_lanes
    Pairing pairing  # when lanes are points


cdef inline void sample_points(
    const Sampler* sampler, Reading* reading, const stored* x, const char* fill, char* target,
    int64_t pitch, Pairing pairing
) noexcept nogil:
    """Lanes are points: write a row for each channel of the pairing, `pitch` bytes apart."""
    cdef const Geometry* g = reading.geometry
    cdef bint converts = not reading.narrows and (g.filter.taps == 1 or sampler.ties != BLENDED)
    cdef stored* picked = <stored*>(<char*>reading.picked if converts else target)
    if g.filter.taps == 1:
        pick_points(reading, <const char*>x, <char*>picked, sizeof(stored), sizeof(stored))
    elif sizeof(Real[stored]) == 4 and g.double_weights and sampler.ties == BLENDED:
        noinline(blend_in_doubles[stored])(reading, x, target)
    elif g.filter.taps > 2:
        noinline(blend_wide_points[stored])(reading, x, target, pairing)
    elif sampler.ties != BLENDED and g.dims == 2:
        vote_points(reading, x, fill, sampler.ties == TO_NEAREST, picked, 2)
    elif sampler.ties != BLENDED:
        vote_points(reading, x, fill, sampler.ties == TO_NEAREST, picked, 3)
    elif g.dims == 2:
        blend_points(reading, x, target, pitch, pairing, 2)
    else:
        blend_points(reading, x, target, pitch, pairing, 3)
    if converts:
        noinline(widen)(target, g.double_weights, <char*>picked, sampler.kind,
                        reading.stencil.count)


cdef inline void sample_channels(
    Reading* reading, const stored* x, char* target, int64_t pitch, int64_t channels
) noexcept nogil:
    """Lanes are channels: write a row for each point, `pitch` bytes apart."""
    cdef const Geometry* g = reading.geometry
    if g.filter.taps == 1:
        pick_points(reading, <const char*>x, target, pitch, channels * sizeof(stored))
    elif g.filter.taps > 2:
        noinline(blend_wide_channels[stored])(reading, x, target, pitch, channels)
    elif g.dims == 2:
        blend_channels(reading, x, target, pitch, channels, 2)
    else:
        blend_channels(reading, x, target, pitch, channels, 3)


cdef inline void sample_typed(
    const Sampler* sampler, Reading* reading, const stored* x, const char* fill, Range channels,
    Plane target
) noexcept nogil:
    """With points as lanes, each channel fetches the input of the one after."""
    cdef const Stencil* next_stencil = reading.next_stencil
    cdef const char* next_x = reading.next_x
    cdef int64_t channel = channels.start, stride = sampler.channel_stride, done
    cdef Pairing pairing = sampler.pairing
    if sampler.channel_lanes:
        noinline(sample_channels[stored])(reading, x + channels.start, target.data, target.col,
                                          channels.stop - channels.start)
        return
    while channel < channels.stop:
        if sampler.pairing == ADJACENT_CHANNELS:
            pairing = channel_pairing(reading.geometry, x, channels.stop - channel)
        elif channel + 1 < sampler.channels:
            reading.next_stencil = reading.stencil
            reading.next_x = <const char*>x + (channel + 1) * stride
        done = channel - channels.start
        noinline(sample_points[stored])(sampler, reading, shifted(x, channel * stride),
                                        fill if fill == NULL else fill + done * sizeof(stored),
                                        moved(target, done, 0).data, target.row, pairing)
        reading.next_stencil, reading.next_x = next_stencil, next_x
        channel += channels_of(pairing)


cdef inline void sample_any(
    const Sampler* sampler, Reading* reading, const char* x, const char* fill, Range channels,
    Plane target
) noexcept nogil:
    """Write these channels of one batch item to the target, which is [channel, point].

    Only votes look at the fill, which starts at the first of these channels.
    """
    cdef Kind kind = sampler.kind
    if kind == FLOAT32:
        sample_typed(sampler, reading, <const float*>x, fill, channels, target)
    elif kind == FLOAT64:
        sample_typed(sampler, reading, <const double*>x, fill, channels, target)
    elif kind == FLOAT16:
        sample_typed(sampler, reading, <const half*>x, fill, channels, target)
    elif kind == BFLOAT16:
        sample_typed(sampler, reading, <const bfloat*>x, fill, channels, target)
    elif kind == INT8:
        sample_typed(sampler, reading, <const int8_t*>x, fill, channels, target)
    elif kind == INT16:
        sample_typed(sampler, reading, <const int16_t*>x, fill, channels, target)
    elif kind == INT32:
        sample_typed(sampler, reading, <const int32_t*>x, fill, channels, target)
    elif kind == INT64:
        sample_typed(sampler, reading, <const int64_t*>x, fill, channels, target)
    elif kind == UINT8:
        sample_typed(sampler, reading, <const uint8_t*>x, fill, channels, target)
    elif kind == UINT16:
        sample_typed(sampler, reading, <const uint16_t*>x, fill, channels, target)
    elif kind == UINT32:
        sample_typed(sampler, reading, <const uint32_t*>x, fill, channels, target)
    elif kind == UINT64:
        sample_typed(sampler, reading, <const uint64_t*>x, fill, channels, target)
    else:
        sample_typed(sampler, reading, <const boolean*>x, fill, channels, target)


cdef inline Sampler sampler_of(
    const Geometry* g, const View* x, const View* out, Ties ties
) noexcept:
    cdef Sampler sampler = Sampler(x.kind, x.itemsize, x.shape[1], x.stride[1], ties, False,
                                   pairing_of(g, x.itemsize))
    cdef bint interleaved = x.stride[1] == x.itemsize and ties == BLENDED
    cdef bint to_planes = out.stride[1] != out.itemsize
    sampler.channel_lanes = interleaved and x.shape[1] >= BYTES // (8 if g.double_weights else 4)
    if g.filter.taps == 1:
        sampler.channel_lanes = x.kind == out.kind and (
            sampler.channel_lanes or (interleaved and not to_planes))
    elif g.double_weights and is_narrow(x.kind, x.itemsize):
        sampler.channel_lanes = False
    elif interleaved and g.filter.taps == 2 and can_pair(g, x.itemsize, -1):
        sampler.pairing = ADJACENT_CHANNELS
        # Quads give rows of points, which spares an output of planes a transposition.
        if x.kind in (FLOAT32, FLOAT16, BFLOAT16) and x.shape[1] < QUADS_BELOW and to_planes:
            sampler.channel_lanes = False
    return sampler
