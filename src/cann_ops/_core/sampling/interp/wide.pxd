# Interpolation with more than two taps an axis, and with float64 weights on types that are
# otherwise blended in float32.
#
# Such a window does not fit in registers, so it is summed as it is read: first each column (one tap
# of the last axis, over all the other axes), and then the columns. If the last axis is contiguous,
# one load fetches four taps and so serves four columns.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport stored
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row
from sampling.interp.gather cimport (
    LAST_AXIS, LoadPattern, SampleContext, is_common, is_read, shifted
)
from sampling.weights.filters cimport MAX_TAPS
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    BYTES, Real, Vec, bitmask, broadcast, can_be_nan, fma, gather, gather_quads, has_quads, keep,
    lanes, load, load_real, noinline, opaque, prefetch, spread_in_quads, store_n, store_n_real,
    store_real, store_reals, transpose_quads
)

cdef enum Lanes:
    POINTS, QUADS, CHANNELS


cdef inline Vec[stored] weight_at(
    const Row* row, const stored* x, int64_t point, int quad_lane, const Lanes kind
) noexcept nogil:
    cdef const Real[stored]* weights = <const Real[stored]*>row + point
    if kind == CHANNELS:
        return broadcast(weights)
    return spread_in_quads(load_real(weights), quad_lane) if kind == QUADS else load_real(weights)


cdef inline Vec[stored] add_tap(
    const SampleContext* ctx, Vec[stored] total, Vec[stored] value, Vec[stored] weight,
    const bint nan_safe
) noexcept nogil:
    """See blend_corners in gather.pxd for `nan_safe`."""
    if nan_safe:
        value = keep(is_read(weight, Vec[stored](-0.0 if ctx.exact_weights else 0.0)), value)
    return fma(value, weight, total)


cdef inline Vec[stored] sum_column(
    const SampleContext* ctx, const stored* x, int64_t point, int column, const int taps,
    const Lanes kind, const bint nan_safe
) noexcept nogil:
    cdef const Geometry* g = ctx.geometry
    cdef const Row* weights = &ctx.stencil.weight[0]
    cdef const int64_t* offsets = ctx.stencil.offset + point
    cdef const int64_t* step = g.step + column
    cdef Vec[stored] total = Vec[stored](0), sheet, value
    cdef int i, j
    for i in range(taps if g.dims == 3 else 1):
        sheet = Vec[stored](0)
        for j in range(taps):
            if kind == POINTS:
                value = gather(shifted(x, step[0]), offsets)
            else:
                value = load(shifted(x, step[0] + offsets[0]))
            sheet = add_tap(ctx, sheet, value,
                            weight_at(&weights[(g.dims - 2) * taps + j], x, point, column, kind),
                            nan_safe)
            step += taps
        if g.dims == 2:
            return sheet
        total = add_tap(ctx, total, sheet, weight_at(&weights[i], x, point, column, kind), nan_safe)
    return total


cdef inline Vec[stored] sum_window(
    const SampleContext* ctx, const stored* x, int64_t point, const int taps, const Lanes kind,
    const bint nan_safe
) noexcept nogil:
    cdef const Row* weights = &ctx.stencil.weight[(ctx.geometry.dims - 1) * taps]
    cdef Vec[stored] columns[MAX_TAPS]
    cdef Vec[stored] total = Vec[stored](0)
    cdef int k
    for k in range(taps):
        columns[k] = sum_column(ctx, x, point, k, taps, kind, nan_safe)
    for k in range(taps):
        total = add_tap(ctx, total, columns[k], weight_at(&weights[k], x, point, 0, kind), nan_safe)
    return total


cdef inline Vec[stored] sum_quads(
    const SampleContext* ctx, const stored* x, int64_t point, const int dims
) noexcept nogil:
    """As sum_window, with one load for a row's four taps. No axis may be shorter than that."""
    cdef const Row* weights = &ctx.stencil.weight[0]
    cdef int64_t down = ctx.geometry.step[4], deep = ctx.geometry.step[16] if dims == 3 else 0
    cdef Vec[stored] columns[4]
    cdef Vec[stored] spread[4]
    cdef Vec[stored] sheet, total = Vec[stored](0)
    cdef const stored* plane
    cdef const stored* row
    cdef int column, i, j
    for column in range(4):
        for j in range(4):
            spread[j] = weight_at(&weights[(dims - 2) * 4 + j], x, point, column, QUADS)
        plane, columns[column] = x, Vec[stored](0)
        for i in range(4 if dims == 3 else 1):
            row, sheet = plane, Vec[stored](0)
            for j in range(4):
                sheet = fma(gather_quads(opaque(row), ctx.stencil.offset + point + column, False),
                            spread[j], sheet)
                row = shifted(row, down)
            columns[column] = sheet if dims == 2 else fma(
                sheet, weight_at(&weights[i], x, point, column, QUADS), columns[column])
            plane = shifted(plane, deep)
    transpose_quads(&columns[0])
    for j in range(4):
        total = fma(columns[j], weight_at(&weights[(dims - 1) * 4 + j], x, point, 0, POINTS), total)
    return total


cdef inline Vec[stored] sum_nan_safe(
    const SampleContext* ctx, const stored* x, int64_t point, bint channel_lanes
) noexcept nogil:
    """The slow, NaN-safe path, for any filter."""
    return sum_window(ctx, x, point, ctx.geometry.filter.taps,
                      CHANNELS if channel_lanes else POINTS, True)


cdef inline Vec[stored] wide_sample(
    const SampleContext* ctx, const stored* x, int64_t point, const Lanes kind
) noexcept nogil:
    cdef Vec[stored] result
    if is_common(x) and ctx.geometry.filter.taps == 4:
        result = (sum_window(ctx, x, point, 4, kind, False) if kind != QUADS
                  else sum_quads(ctx, x, point, 3) if ctx.geometry.dims == 3
                  else sum_quads(ctx, x, point, 2))
        if not (can_be_nan(x) and bitmask(result != result)):
            return result
    return noinline(sum_nan_safe[stored])(ctx, x, point, kind == CHANNELS)


cdef inline void blend_wide_points(
    const SampleContext* ctx, const stored* x, char* target, LoadPattern pattern
) noexcept nogil:
    """Write one channel's row of points."""
    cdef const Geometry* g = ctx.geometry
    cdef int64_t at = 0, count = ctx.stencil.count
    cdef Vec[stored] result
    cdef bint in_quads = has_quads(x) and pattern == LAST_AXIS and min(
        g.axis[0].length, g.axis[1].length) >= 4
    cdef int k
    while at < count:
        for k in range(lanes(x) // 2):
            prefetch(ctx.next_x + g.step[g.corners - 1], ctx.next_stencil.offset[at + 2 * k])
        if in_quads:
            result = wide_sample(ctx, x, at, QUADS)
        else:
            result = wide_sample(ctx, x, at, POINTS)
        store_n_real(<Real[stored]*>target + at, result, count - at)
        at += lanes(x)


cdef inline void blend_wide_channels(
    const SampleContext* ctx, const stored* x, char* target, int64_t pitch, int64_t channels
) noexcept nogil:
    """For each point, write its channels, which must fill at least one vector."""
    cdef const Geometry* g = ctx.geometry
    cdef int64_t point, i, at
    for point in range(ctx.stencil.count):
        prefetch(ctx.next_x + g.step[g.corners - 1], ctx.next_stencil.offset[point])
        for i in range(ceil_div(channels, lanes(x))):
            at = min(i * lanes(x), channels - lanes(x))  # The last vector overlaps the one before.
            store_real(<Real[stored]*>(target + point * pitch) + at,
                       wide_sample(ctx, x + at, point, CHANNELS))


cdef inline void add_pair(
    Vec[double]* totals, const Vec[double]* values, const Row* weights, int64_t at
) noexcept nogil:
    """Add two vectors of values times their weights, ignoring values of weight 0."""
    cdef Vec[double] weight
    cdef int half
    for half in range(2):
        weight = load(<const double*>weights + at + half * (BYTES >> 3))
        totals[half] = fma(keep(weight != Vec[double](0), values[half]), weight, totals[half])


cdef inline void widen_windows(
    const SampleContext* ctx, const stored* x, double* target, const int taps
) noexcept nogil:
    cdef const Geometry* g = ctx.geometry
    cdef const Stencil* stencil = ctx.stencil
    cdef const Row* weights = &stencil.weight[(g.dims - 2) * taps]
    cdef const int64_t* step
    cdef Vec[double] values[2]
    cdef Vec[double] row[2]
    cdef Vec[double] sheet[2]
    cdef Vec[double] total[2]
    cdef int64_t at = 0, width = BYTES >> 3
    cdef int i, j, k
    while at < stencil.count:
        for k in range(width):
            prefetch(ctx.next_x + g.step[g.corners - 1], ctx.next_stencil.offset[at + 2 * k])
        step = &g.step[0]
        total[0] = total[1] = Vec[double](0)
        for i in range(taps if g.dims == 3 else 1):
            sheet[0] = sheet[1] = Vec[double](0)
            for j in range(taps):
                row[0] = row[1] = Vec[double](0)
                for k in range(taps):
                    store_reals(values, True, gather(shifted(x, step[k]), stencil.offset + at))
                    add_pair(row, values, &weights[taps + k], at)
                add_pair(sheet, row, &weights[j], at)
                step += taps
            if g.dims == 3:
                add_pair(total, sheet, &stencil.weight[i], at)
        for k in range(2):
            if at < stencil.count:
                store_n(target + at, total[k] if g.dims == 3 else sheet[k], stencil.count - at)
            at += width


cdef inline void blend_in_doubles(
    const SampleContext* ctx, const stored* x, char* target
) noexcept nogil:
    """Write one channel's row of points. One vector of x widens to two vectors of doubles."""
    if sizeof(Real[stored]) == 8:
        return
    if ctx.geometry.filter.taps == 2:
        widen_windows(ctx, x, <double*>target, 2)
    else:
        widen_windows(ctx, x, <double*>target, ctx.geometry.filter.taps)
