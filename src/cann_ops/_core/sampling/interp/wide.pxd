# Samples from a stencil of more than two taps an axis, at either rank; and from any stencil whose
# weights are doubles, for a type that is otherwise blended in floats.
#
# Such a window outgrows the registers, so it is summed as it is read: each tap of the last axis
# over the other axes (a column), and then the columns. Where that axis is consecutive, one load
# fetches a row of four taps and so serves four columns.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div
from base.types cimport stored
from sampling.coords.geometry cimport Geometry
from sampling.coords.rows cimport Row
from sampling.interp.gather cimport LAST_AXIS, Pairing, Reading, is_common, is_read, shifted
from sampling.weights.filters cimport MAX_TAPS
from sampling.weights.stencil cimport Stencil
from simd.vectors cimport (
    BYTES, Real, Vec, bitmask, broadcast, can_be_nan, fma, gather, gather_quads, has_quads, keep,
    lanes, load, load_real, noinline, prefetch, spread_in_quads, store_real, store_reals,
    store_some, store_some_real, transpose_quads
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
    const bint nan_safe
) noexcept nogil:
    """blend_corners says what care is."""
    if nan_safe:
        value = keep(is_read(weight, Vec[stored](-0.0 if reading.exact else 0.0)), value)
    return fma(value, weight, total)


cdef inline Vec[stored] sum_column(
    const Reading* reading, const stored* x, int64_t point, int column, const int taps,
    const Lanes kind, const bint nan_safe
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
                            nan_safe)
            step += taps
        if g.dims == 2:
            return sheet
        total = add_tap(reading, total, sheet, weight_at(&weights[i], x, point, column, kind),
                        nan_safe)
    return total


cdef inline Vec[stored] sum_window(
    const Reading* reading, const stored* x, int64_t point, const int taps, const Lanes kind,
    const bint nan_safe
) noexcept nogil:
    cdef const Row* weights = &reading.stencil.weight[(reading.geometry.dims - 1) * taps]
    cdef Vec[stored] columns[MAX_TAPS]
    cdef Vec[stored] total = Vec[stored](0)
    cdef int k
    for k in range(taps):
        columns[k] = sum_column(reading, x, point, k, taps, kind, nan_safe)
    if kind == QUADS:
        transpose_quads(&columns[0])
    for k in range(taps):
        total = add_tap(reading, total, columns[k],
                        weight_at(&weights[k], x, point, 0, POINTS if kind == QUADS else kind),
                        nan_safe)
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
    return noinline(sum_with_care[stored])(reading, x, point, kind == CHANNELS)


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


cdef inline void add_pair(
    Vec[double]* totals, const Vec[double]* values, const Row* weights, int64_t at
) noexcept nogil:
    """Add two vectors of values times their weights. A weight of 0 reads nothing."""
    cdef Vec[double] weight
    cdef int half
    for half in range(2):
        weight = load(<const double*>weights + at + half * (BYTES >> 3))
        totals[half] = fma(keep(weight != Vec[double](0), values[half]), weight, totals[half])


cdef inline void widen_windows(
    const Reading* reading, const stored* x, double* target, const int taps
) noexcept nogil:
    cdef const Geometry* g = reading.geometry
    cdef const Stencil* stencil = reading.stencil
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
            prefetch(reading.next_x + g.step[g.corners - 1],
                     reading.next_stencil.offset[at + 2 * k])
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
                store_some(target + at, total[k] if g.dims == 3 else sheet[k], stencil.count - at)
            at += width


cdef inline void blend_in_doubles(
    const Reading* reading, const stored* x, char* target
) noexcept nogil:
    """Write one channel's row of points. A vector of x's elements is two of doubles."""
    if sizeof(Real[stored]) == 8:
        return
    if reading.geometry.filter.taps == 2:
        widen_windows(reading, x, <double*>target, 2)
    else:
        widen_windows(reading, x, <double*>target, reading.geometry.filter.taps)
