# Samples from a stencil of more than two taps an axis, at either rank.
#
# Such a window outgrows the registers, so it is summed as it is read: each tap of the last axis
# over the other axes (a column), and then the columns. Where that axis is consecutive, one load
# fetches a row of four taps and so serves four columns.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport stored
from sampling.filters cimport MAX_TAPS
from sampling.gather cimport LAST_AXIS, Pairing, Reading, is_common, is_read, shifted
from sampling.geometry cimport Geometry
from sampling.rows cimport Row
from simd.vectors cimport (
    Real, Vec, apart, bitmask, broadcast, can_be_nan, fma, gather, gather_quads, has_quads, keep,
    lanes, load, load_real, prefetch, spread_in_quads, store_real, store_some_real, transpose_quads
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
    const Reading* reading, Vec[stored] total, Vec[stored] value, Vec[stored] weight,
    const bint careful
) noexcept nogil:
    """blend_corners says what care is."""
    if careful:
        value = keep(is_read(weight, Vec[stored](-0.0 if reading.exact else 0.0)), value)
    return fma(value, weight, total)


cdef inline Vec[stored] sum_column(
    const Reading* reading, const stored* x, int64_t point, int column, const int taps,
    const Lanes kind, const bint careful
) noexcept nogil:
    """With quads, all four columns of the points in lane `column` of each quad."""
    cdef const Geometry* g = reading.geometry
    cdef const Row* weights = &reading.stencil.weight[0]
    cdef const int64_t* offsets = reading.stencil.offset + point
    cdef const int64_t* step = g.step + (0 if kind == QUADS else column)
    cdef Vec[stored] total = Vec[stored](0), sheet, value
    cdef int i, j
    for i in range(taps if g.dims == 3 else 1):
        sheet = Vec[stored](0)
        for j in range(taps):
            if kind == QUADS:
                value = gather_quads(shifted(x, step[0]), offsets + column, False)
            elif kind == POINTS:
                value = gather(shifted(x, step[0]), offsets)
            else:
                value = load(shifted(x, step[0] + offsets[0]))
            sheet = add_tap(reading, sheet, value,
                            weight_at(&weights[(g.dims - 2) * taps + j], x, point, column, kind),
                            careful)
            step += taps
        if g.dims == 2:
            return sheet
        total = add_tap(reading, total, sheet, weight_at(&weights[i], x, point, column, kind),
                        careful)
    return total


cdef inline Vec[stored] sum_window(
    const Reading* reading, const stored* x, int64_t point, const int taps, const Lanes kind,
    const bint careful
) noexcept nogil:
    cdef const Row* weights = &reading.stencil.weight[(reading.geometry.dims - 1) * taps]
    cdef Vec[stored] columns[MAX_TAPS]
    cdef Vec[stored] total = Vec[stored](0)
    cdef int k
    for k in range(taps):
        columns[k] = sum_column(reading, x, point, k, taps, kind, careful)
    if kind == QUADS:
        transpose_quads(&columns[0])
    for k in range(taps):
        total = add_tap(reading, total, columns[k],
                        weight_at(&weights[k], x, point, 0, POINTS if kind == QUADS else kind),
                        careful)
    return total


cdef inline Vec[stored] sum_with_care(
    const Reading* reading, const stored* x, int64_t point, bint channel_lanes
) noexcept nogil:
    """Any filter and any values, but slowly."""
    return sum_window(reading, x, point, reading.geometry.filter.taps,
                      CHANNELS if channel_lanes else POINTS, True)


cdef inline Vec[stored] wide_sample(
    const Reading* reading, const stored* x, int64_t point, const Lanes kind
) noexcept nogil:
    cdef Vec[stored] result
    if is_common(x) and reading.geometry.filter.taps == 4:
        result = sum_window(reading, x, point, 4, kind, False)
        if not (can_be_nan(x) and bitmask(result != result)):
            return result
    return apart(sum_with_care[stored])(reading, x, point, kind == CHANNELS)


cdef inline void blend_wide_points(
    const Reading* reading, const stored* x, char* target, Pairing pairing
) noexcept nogil:
    """Write one channel's row of points."""
    cdef const Geometry* g = reading.geometry
    cdef int64_t at = 0, count = reading.stencil.count
    cdef Vec[stored] result
    cdef int k
    while at < count:
        for k in range(lanes(x) // 2):
            prefetch(reading.next_x + g.step[g.corners - 1],
                     reading.next_stencil.offset[at + 2 * k])
        if has_quads(x) and pairing == LAST_AXIS:
            result = wide_sample(reading, x, at, QUADS)
        else:
            result = wide_sample(reading, x, at, POINTS)
        store_some_real(<Real[stored]*>target + at, result, count - at)
        at += lanes(x)


cdef inline void blend_wide_channels(
    const Reading* reading, const stored* x, char* target, int64_t pitch, int64_t channels
) noexcept nogil:
    """Write a row of channels, at least a vector's worth, for each point."""
    cdef const Geometry* g = reading.geometry
    cdef int64_t point, i, at
    for point in range(reading.stencil.count):
        prefetch(reading.next_x + g.step[g.corners - 1], reading.next_stencil.offset[point])
        for i in range(ceil_div(channels, lanes(x))):
            at = min(i * lanes(x), channels - lanes(x))  # the last vector overlaps the one before
            store_real(<Real[stored]*>(target + point * pitch) + at,
                       wide_sample(reading, x + at, point, CHANNELS))
