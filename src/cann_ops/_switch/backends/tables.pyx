"""The tables of taps that Pillow and PyTorch resize by, with their rounding of positions.

`single` means that the library computes a position in float32, and `fused` that its compiler
has fused the multiplication and the subtraction in it.
"""

cimport numpy as cnp
from libc.math cimport M_PI, ceil, cos, fabs, floor, fma, sin
from libc.stdint cimport int64_t
from numpy cimport npy_intp

from base.numbers cimport clip
from sampling.weights.filters cimport keys_at, lanczos_at

cdef enum Window:
    BOX, TRIANGLE, HAMMING, CUBIC, LANCZOS, MAGIC_2013, MAGIC_2021

# In that order, by Pillow's names.
SUPPORTS = {"BOX": 0.5, "BILINEAR": 1, "HAMMING": 1, "BICUBIC": 2, "LANCZOS": 3, "MKS2013": 2.5,
            "MKS2021": 4.5}
cdef list NAMES = list(SUPPORTS)


cdef inline double magic_2013(double d) noexcept:
    """John Costella's Magic Kernel Sharp, as is the next."""
    if d < 0.5:
        return (17 - 28 * d * d) / 16
    return (d - 1) * (d - 1.75) if d < 1.5 else (d - 2.5) * (d - 2.5) / -8


cdef inline double magic_2021(double d) noexcept:
    if d < 0.5:
        return (577 - 956 * d * d) / 576
    if d < 2.5:
        return (d - 1) * (140 * d - 239) / 144 if d < 1.5 else (d - 2) * (65 - 24 * d) / 144
    return (d - 3) * (4 * d - 15) / 144 if d < 3.5 else (d - 4.5) * (d - 4.5) / -288


cdef inline double weight_at(Window window, double offset, double support) noexcept:
    cdef double d = fabs(offset)
    if window == BOX:
        return -0.5 < offset <= 0.5
    if d >= support:
        return 0
    if window == TRIANGLE:
        return 1 - d
    if window == CUBIC:
        return keys_at(d, -0.5)
    if window == LANCZOS:
        return lanczos_at(d)
    if window == HAMMING:  # Pillow's two constants are float32.
        return sin(M_PI * d) / (M_PI * d) * (<float>0.54 + <float>0.46 * cos(M_PI * d)) if d else 1
    return magic_2013(d) if window == MAGIC_2013 else magic_2021(d)


cdef inline double rounded(double value, bint single) noexcept:
    return <float>value if single else value


cdef tuple new_table(int64_t count, int64_t taps, int64_t** index, double** weights):
    cdef npy_intp[2] shape = [count, taps]
    table = (cnp.PyArray_EMPTY(2, shape, cnp.NPY_INT64, 0),
             cnp.PyArray_EMPTY(2, shape, cnp.NPY_FLOAT64, 0))
    index[0], weights[0] = <int64_t*>cnp.PyArray_DATA(table[0]), <double*>cnp.PyArray_DATA(table[1])
    return table


def windowed(str name, int64_t length, int64_t count, double start, double scale, bint single):
    cdef Window window = <Window><int>NAMES.index(name)
    scale = rounded(scale, single)
    cdef double centre, total, support = SUPPORTS[name], shrinks = 1 / max(scale, 1)
    cdef double reach = support * max(scale, 1)
    cdef int64_t i, tap, first, used, taps = min(<int64_t>ceil(2 * reach + 1e-3), length)
    cdef int64_t* index
    cdef double* weights
    table = new_table(count, taps, &index, &weights)
    for i in range(count):
        centre, total = rounded(start + (i + 0.5) * scale, single), 0
        first = clip(<int64_t>(centre - reach + 0.5), 0, length - 1)
        used = clip(min(<int64_t>(centre + reach + 0.5), length) - first, 1, taps)
        for tap in range(used):
            weights[tap] = weight_at(window, (first + tap - centre + 0.5) * shrinks, support)
            total += weights[tap]
        total = 1 / total if total else 1
        for tap in range(taps):
            index[tap] = first + min(tap, used - 1)
            weights[tap] = weights[tap] * total if tap < used else -0.0
        index, weights = index + taps, weights + taps
    return table


cdef inline double position_of(int64_t i, double scale, bint single, bint fused) noexcept:
    if fused:
        return rounded(fma(scale, i + 0.5, -0.5), single)
    return rounded(rounded(scale * (i + 0.5), single) - 0.5, single)


def interpolating(
    int taps, int64_t length, int64_t count, double scale, bint aligns, bint single, bint fused
):
    cdef int64_t i, left
    cdef double position, share
    cdef int64_t* index
    cdef double* weights
    cdef int tap
    table, scale = new_table(count, taps, &index, &weights), rounded(scale, single)
    for i in range(count):
        position = rounded(scale * i, single) if aligns else position_of(i, scale, single, fused)
        position = max(position, 0) if taps == 2 else position
        left = min(<int64_t>floor(<float>position), length - 1)  # in float32 whatever the type
        share = min(max(position - left, 0), 1)
        for tap in range(taps):
            index[tap] = clip(left + tap + 1 - taps // 2, 0, length - 1)
            position = fabs(tap + 1 - taps // 2 - share)
            weights[tap] = 1 - position if taps == 2 else keys_at(position, -0.75)
        index, weights = index + taps, weights + taps
    return table


def nearest(int64_t length, int64_t count, double scale, str rule, bint single, bint fused):
    cdef bint from_edge = rule == "edge", from_centre = rule == "centre"
    cdef double position
    cdef int64_t i
    cdef int64_t* index
    cdef double* weights
    table, scale = new_table(count, 1, &index, &weights), rounded(scale, single)
    for i in range(count):
        position = (scale * i if from_edge else scale * (i + 0.5) if from_centre
                    else max(position_of(i, scale, single, fused), 0) + 0.5)
        index[i], weights[i] = clip(<int64_t><float>position, 0, length - 1), 1
    return table
