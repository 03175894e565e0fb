# Tables for resize's averaging modes, in which a result is a weighted mean over its footprint.
#
# A footprint that is too long for the separable kernel is split into parts. One pass sums each
# part, with weights scaled so that a second pass, a plain mean of the parts, gives the result.

from cpython.exc cimport PyErr_CheckSignals
from libc.math cimport fabs
from libc.stdint cimport int64_t

from base.numbers cimport Range, ceil_div, clip, gcd
from plan.request cimport AREA, OVERLAP, SCALED, WINDOWED, AxisPlan, Scale
from sampling.weights.filters cimport keys_at, lanczos_at
from separable.sums cimport MAX_TAPS
from separable.tables cimport skip_if_zero

cdef extern from *:
    ctypedef long long int128 "__int128"

cdef struct Ramp:  # divmod(offset + step * i, divisor), stepped through i without division
    int64_t whole
    int64_t rest
    int64_t whole_step
    int64_t rest_step
    int64_t divisor

cdef struct Footprint:  # the input pixels under one result
    int64_t result
    Ramp low
    Ramp high
    Range pixels


cdef inline Ramp ramp_at(int64_t i, int64_t step, int64_t offset, int64_t divisor) noexcept nogil:
    cdef int128 total = <int128>step * i + offset
    cdef int64_t whole = <int64_t>(total // divisor)
    cdef int64_t rest = <int64_t>(total - <int128>whole * divisor)
    if rest < 0:
        whole, rest = whole - 1, rest + divisor
    return Ramp(whole, rest, step // divisor, step % divisor, divisor)


cdef inline void advance(Ramp* ramp) noexcept nogil:
    cdef bint carries = ramp.rest >= ramp.divisor - ramp.rest_step
    ramp.whole += ramp.whole_step + carries
    ramp.rest += ramp.rest_step - (ramp.divisor if carries else 0)


cdef inline void size_table(AxisPlan* axis, int filter_taps, int64_t results) noexcept nogil:
    """Set the taps, parts and rows of a resized axis's table."""
    cdef const Scale* s = &axis.scale
    cdef int64_t pixels = filter_taps
    if axis.weighting == WINDOWED:
        pixels = min(ceil_div(axis.width * filter_taps, s.divisor), s.old)
    elif axis.weighting != SCALED:  # A footprint starts at most 1 - gcd / new into a pixel.
        pixels = ceil_div(s.old + s.new - gcd(s.old, s.new), s.new)
    axis.parts, axis.totalled = ceil_div(pixels, MAX_TAPS), -1
    axis.taps = ceil_div(pixels, axis.parts)
    axis.rows = Range(s.first_result * axis.parts, (s.first_result + results) * axis.parts)


cdef inline void average_parts(AxisPlan* axis, int64_t results) noexcept nogil:
    """After its parts are summed, turn an axis's plan into the pass that averages them."""
    axis.weighting, axis.scale.old = AREA, axis.scale.new * axis.parts
    axis.scale.first_pixel, axis.scale.counted = axis.rows.start, axis.rows
    size_table(axis, 0, results)


cdef inline Footprint footprint_at(
    const AxisPlan* axis, int filter_taps, int64_t result
) noexcept nogil:
    cdef const Scale* s = &axis.scale
    cdef int64_t centre = axis.centre + s.divisor, reach = axis.width * (filter_taps // 2)
    if axis.weighting == WINDOWED:
        return Footprint(result, ramp_at(result, s.step, centre - reach, s.divisor),
                         ramp_at(result, s.step, centre + reach - 1, s.divisor), Range(0, 0))
    return Footprint(result, ramp_at(result, s.old, 0, s.new), ramp_at(result, s.old, s.old, s.new),
                     Range(0, 0))


cdef inline double weight_of(
    const AxisPlan* axis, int filter_taps, const Footprint* footprint, int64_t pixel
) noexcept nogil:
    """The weight of one pixel, before normalisation."""
    cdef const Scale* s = &axis.scale
    cdef int64_t start, stop
    cdef double d
    if axis.weighting == AREA:
        return 1
    if axis.weighting == OVERLAP:  # In integer units, a pixel is `new` long.
        start = footprint.low.rest if pixel == footprint.low.whole else 0
        stop = footprint.high.rest if pixel == footprint.high.whole else s.new
        return <double>(stop - start) / s.new
    d = fabs(<double>pixel * s.divisor - <double>footprint.result * s.step - axis.centre)
    d /= axis.width
    # PyTorch takes the cubic with a = -0.5 from Pillow when it antialiases.
    return 1 - d if filter_taps == 2 else keys_at(d, -0.5) if filter_taps == 4 else lanczos_at(d)


cdef inline void weigh_part(
    double* weights, const AxisPlan* axis, int filter_taps, const Footprint* footprint, int64_t part
) noexcept nogil:
    cdef int64_t tap, first = footprint.pixels.start + part * axis.taps
    for tap in range(axis.taps):
        weights[tap] = skip_if_zero(weight_of(axis, filter_taps, footprint, first + tap)
                                    if first + tap < footprint.pixels.stop else 0)


cdef inline double total_weight(const AxisPlan* axis, int filter_taps,
                                const Footprint* footprint) except? 0 nogil:
    cdef double weights[MAX_TAPS]
    cdef double lane[8]  # Pairwise sums round less than one running sum.
    cdef double total = 0, part_total
    cdef int64_t part
    cdef int tap, blocked = axis.taps // 8 * 8
    for part in range(axis.parts):
        if part % 4096 == 4095:
            with gil:
                PyErr_CheckSignals()
        weigh_part(weights, axis, filter_taps, footprint, part)
        for tap in range(blocked):
            lane[tap % 8] = weights[tap] + (lane[tap % 8] if tap >= 8 else 0)
        part_total = (((lane[0] + lane[1]) + (lane[2] + lane[3]))
                      + ((lane[4] + lane[5]) + (lane[6] + lane[7])))
        for tap in range(blocked, axis.taps):
            part_total += weights[tap]
        total += part_total
    return total


cdef inline void normalise(double* weights, int taps, bint float_weights) noexcept nogil:
    """Round the weights so that they sum to exactly 1, and an input of ones gives ones."""
    cdef double rounder = 1.5 * (1 << 29 if float_weights else 2), before = 0, share
    cdef int tap
    for tap in range(1, taps):
        weights[tap] += weights[tap - 1]
    for tap in range(taps):
        share = weights[tap] / weights[taps - 1] + rounder - rounder
        weights[tap], before = skip_if_zero(share - before), share


cdef inline int tabulate_averages(
    AxisPlan* planned, int filter_taps, bint float_weights, int64_t* index, double* weights
) except -1 nogil:
    """Write the table's rows, with indices into the whole input."""
    cdef AxisPlan axis = planned[0]  # a copy, which the compiler can keep in registers
    cdef Footprint footprint = footprint_at(&axis, filter_taps, axis.rows.start // axis.parts)
    cdef int64_t _, tap, count, first, taps = axis.taps, part = axis.rows.start % axis.parts
    cdef bint ends_inside_pixel
    # AREA footprints have at most two lengths, so the weights for each are computed once.
    cdef double* known[2]
    cdef double* same
    known[0] = known[1] = NULL
    for _ in range(axis.rows.start, axis.rows.stop):
        ends_inside_pixel = axis.weighting != WINDOWED and footprint.high.rest > 0
        footprint.pixels = Range(max(footprint.low.whole, 0),
                                 clip(footprint.high.whole + ends_inside_pixel, 0, axis.scale.old))
        count = footprint.pixels.stop - footprint.pixels.start
        same, first = known[count & 1], footprint.pixels.start + part * taps
        for tap in range(taps):
            index[tap] = min(first + tap, footprint.pixels.stop - 1)
            weights[tap] = same[tap] if same != NULL else 0
        if same == NULL and axis.parts == 1:
            weigh_part(weights, &axis, filter_taps, &footprint, 0)
            normalise(weights, taps, float_weights)
            known[count & 1] = weights if axis.weighting == AREA else NULL
        elif same == NULL:
            if planned.totalled != footprint.result:
                planned.total = total_weight(&axis, filter_taps, &footprint)
                planned.totalled = footprint.result
            weigh_part(weights, &axis, filter_taps, &footprint, part)
            for tap in range(taps):
                weights[tap] *= axis.parts / planned.total
        index, weights, part = index + taps, weights + taps, part + 1
        if part == axis.parts:
            part, footprint.result = 0, footprint.result + 1
            advance(&footprint.low)
            advance(&footprint.high)
    return 0
