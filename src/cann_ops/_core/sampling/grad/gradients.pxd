# The gradient with respect to the positions.
#
# It depends only on each corner's dot product with the incoming gradient over the channels. Those
# are computed first, one Row a corner, and then blended like samples, with slopes as weights.

from libc.stdint cimport int64_t

from base.copies cimport clear_rows
from base.numbers cimport ceil_div, round_up
from base.types cimport FLOAT16, FLOAT32, FLOAT64, Kind, inexact, real
from base.views cimport View2D
from sampling.coords.geometry cimport Geometry, corners_of
from sampling.coords.rows cimport Row, vectors_in
from sampling.interp.gather cimport (
    LAST_AXIS, SINGLE, LoadPattern, blend_corners, gather_corners, load_pattern, shifted
)
from sampling.weights.stencil cimport MAX_WEIGHTS, Derivatives, Stencil
from simd.vectors cimport (
    BYTES, Mask, Real, Vec, add_lanes, bfloat, bitmask, fma, half, iota, keep, lanes, load,
    load_real, noinline, prefetch
)

cdef struct DotProducts:
    const Geometry* geometry
    const Stencil* stencil
    Kind kind  # of the input
    int64_t channel_stride
    bint channel_lanes
    Row* dots


cdef inline void dot_point_lanes(
    const DotProducts* d, int first, const inexact* x, const char* gradient, const int corners,
    const LoadPattern pattern
) noexcept nogil:
    cdef const int64_t* offsets = &d.stencil.offset[0]
    cdef Row* dots = d.dots + first
    cdef Vec[inexact] values[8]
    cdef Vec[inexact]* total
    cdef int64_t step[8]
    cdef int64_t next_channel = d.channel_stride
    cdef int i, k
    for k in range(corners):
        step[k] = d.geometry.step[first + k]
    for i in range(ceil_div(d.stencil.count, lanes(x))):
        for k in range(lanes(x) // 2):
            prefetch(shifted(x, next_channel + step[corners - 1]), offsets[i * lanes(x) + 2 * k])
        gather_corners(x, step, offsets + i * lanes(x), values, corners, pattern)
        for k in range(corners):
            total = <Vec[inexact]*>&dots[k] + i
            total[0] = fma(values[k], (<const Vec[inexact]*>gradient)[i], total[0])


cdef inline void dot_channel_lanes(
    const DotProducts* d, int first, const inexact* x, View2D gradient, int64_t channels,
    const int corners
) noexcept nogil:
    cdef const int64_t* offsets = &d.stencil.offset[0]
    cdef const int64_t* step = &d.geometry.step[first]
    cdef Row* dots = d.dots + first
    cdef Vec[inexact] totals[8]
    cdef Vec[inexact] weight, tail = iota(Vec[inexact](0))
    cdef int64_t width = lanes(x), at, point
    cdef Mask[inexact] fresh = tail > Vec[inexact](width - 1 - channels % width)
    cdef const inexact* pixel
    cdef const Real[inexact]* row
    cdef int k
    for point in range(d.stencil.count):
        pixel = shifted(x, offsets[point])
        row = <const Real[inexact]*>(gradient.data + point * gradient.row)
        for k in range(corners):
            totals[k] = Vec[inexact](0)
        at = 0
        while at + width <= channels:
            weight = load_real(row + at)
            for k in range(corners):
                totals[k] = fma(load(shifted(pixel + at, step[k])), weight, totals[k])
            at += width
        if at < channels:
            at = channels - width  # This overlaps the previous vector.
            for k in range(corners):
                tail = load(shifted(pixel + at, step[k])) * load_real(row + at)
                totals[k] = totals[k] + keep(fresh, tail)
        for k in range(corners):
            add_lanes(<Real[inexact]*>&dots[k] + point, totals[k])


cdef inline void dot_corners(
    const DotProducts* d, int first, const inexact* x, View2D gradient, int64_t channels,
    const int corners
) noexcept nogil:
    """Process `corners` corners of each window, starting at corner `first`."""
    cdef bint paired = load_pattern(d.geometry, sizeof(inexact)) == LAST_AXIS
    cdef int64_t channel
    if d.channel_lanes:
        dot_channel_lanes(d, first, x, gradient, channels, corners)
        return
    for channel in range(channels):
        if paired:
            dot_point_lanes(d, first, x, gradient.data + channel * gradient.col, corners, LAST_AXIS)
        else:
            dot_point_lanes(d, first, x, gradient.data + channel * gradient.col, corners, SINGLE)
        x = shifted(x, d.channel_stride)


cdef inline void dot_as(
    const DotProducts* d, const inexact* x, View2D gradient, int64_t channels
) noexcept nogil:
    cdef int group
    if d.geometry.corners == 4:
        dot_corners(d, 0, x, gradient, channels, 4)
    for group in range(d.geometry.corners // 8):
        dot_corners(d, 8 * group, x, gradient, channels, 8)


cdef inline void add_dots(
    const DotProducts* d, const char* x, View2D gradient, int64_t channels
) noexcept nogil:
    """The gradient is [point, channel], contiguous along the lanes, with aligned rows."""
    if d.kind == FLOAT32:
        noinline(dot_as[float])(d, <const float*>x, gradient, channels)
    elif d.kind == FLOAT64:
        noinline(dot_as[double])(d, <const double*>x, gradient, channels)
    elif d.kind == FLOAT16:
        noinline(dot_as[half])(d, <const half*>x, gradient, channels)
    else:
        noinline(dot_as[bfloat])(d, <const bfloat*>x, gradient, channels)


cdef inline void clear_dots(const DotProducts* d) noexcept nogil:
    clear_rows(<char*>d.dots, sizeof(Row), d.geometry.corners,
               round_up(d.stencil.count * (8 if d.geometry.double_weights else 4), BYTES))


cdef inline void blend_dot_rows(
    const DotProducts* d, const Derivatives* derivatives, int axis, real* row, const int dims,
    const int taps
) noexcept nogil:
    cdef Vec[real] values[16]  # enough for a trilinear or a bicubic window
    cdef Vec[real] weights[MAX_WEIGHTS]
    cdef Vec[real] factors[MAX_WEIGHTS]
    cdef Vec[real] zero = Vec[real](0), result
    cdef int i, k
    cdef const Row* dots = d.dots
    cdef const Row* rows[MAX_WEIGHTS]
    for k in range(dims * taps):
        rows[k] = &d.stencil.weight[k]
        if k // taps == axis:
            rows[k] = &derivatives.slope[k]
    for i in range(vectors_in(row, d.stencil.count)):
        for k in range(corners_of(dims, taps)):
            values[k] = (<const Vec[real]*>&dots[k])[i]
        for k in range(dims * taps):
            factors[k] = (<const Vec[real]*>rows[k])[i]
        result = blend_corners(values, factors, factors, dims, taps, False, zero)
        if bitmask(result != result):
            for k in range(corners_of(dims, taps)):
                values[k] = (<const Vec[real]*>&dots[k])[i]
            for k in range(dims * taps):
                weights[k] = (<const Vec[real]*>&d.stencil.weight[k])[i]
            result = blend_corners(values, factors, weights, dims, taps, True, zero)
        if axis >= 0:
            # Adding 0 turns -0 into +0.
            result = result * (<const Vec[real]*>&derivatives.gain[axis])[i] + zero
        (<Vec[real]*>row)[i] = result


cdef inline void blend_dots_as(
    const DotProducts* d, const Derivatives* derivatives, int axis, real* row
) noexcept nogil:
    if d.geometry.filter.taps > 2:
        blend_dot_rows(d, derivatives, axis, row, d.geometry.dims, d.geometry.filter.taps)
    elif d.geometry.dims == 2:
        blend_dot_rows(d, derivatives, axis, row, 2, 2)
    else:
        blend_dot_rows(d, derivatives, axis, row, 3, 2)


cdef inline void blend_dots(
    const DotProducts* d, const Derivatives* derivatives, int axis, Row* row
) noexcept nogil:
    """The gradient of one axis's field or, for axis -1, of a factor that scales the sample."""
    if d.geometry.double_weights:
        noinline(blend_dots_as[double])(d, derivatives, axis, <double*>row)
    else:
        noinline(blend_dots_as[float])(d, derivatives, axis, <float*>row)
