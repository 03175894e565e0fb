# The per-call constants of sampling: the filter, the boundary mode, the input's axes and the
# precision. Every stage reads them, and none changes them.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memset

from base.numbers cimport magnitude
from base.types cimport fits_float32
from base.views cimport View
from sampling.weights.boundaries cimport Axis, Boundary, axis_of, boundary_named
from sampling.weights.filters cimport HALF_UP, MAX_TAPS, SPLINE, Filter, filter_named

cdef enum:
    MAX_CORNERS = MAX_TAPS * MAX_TAPS * MAX_TAPS
    FLOAT_ROUNDER = 1 << 29  # Adding and subtracting this rounds a double to a multiple of 2^-23.

cdef enum Ties:  # BLENDED, unless taps vote for labels: then, which label wins a tie.
    BLENDED, TO_SMALLEST, TO_NEAREST

cdef struct Extrapolation:  # of a spline's coefficients along one axis; see weights/slides.pxd
    const double* rows  # or NULL
    int64_t count

cdef struct SampleParams:  # how a position becomes a sample
    Filter filter
    Boundary boundary
    Ties ties
    bint has_ignore_label
    uint64_t ignore_label  # the bits of a label that gets no votes; a narrow one's come first
    # warp's behaviour: a NaN at weight 0 is ignored, and linear weights sum to exactly 1.
    bint exact_weights
    bint as_scipy  # whether to sum and remap positions in SciPy's order, so that ties match
    double snaps_to  # in pixels, or 0 for no snapping; see Note [Exact positions] in transforms.pxd
    bint double_positions  # whether positions need float64
    bint double_weights  # whether to blend in float64 even if the input's type is narrower
    bint in_integers  # whether bytes are blended as in Note [Byte weights], in byte_weights.pxd
    Extrapolation extrapolation[3]
    # Only the planner reads these two.
    bint prefilters  # whether x holds a spline's samples rather than its coefficients
    bint pads_splines  # whether to reproduce SciPy's finite padding of a constant or clamped border

cdef struct Geometry:
    Filter filter
    int dims  # 2 or 3
    int corners  # pixels in a window: taps ** dims
    bint double_positions
    bint double_taps  # whether by_axis.pxd places and weighs taps in float64
    bint double_weights
    bint fits_floats  # whether float32 holds every index, and int32 every offset
    bint exact_weights  # These six are as in SampleParams.
    bint in_integers
    bint as_scipy
    double snaps_to
    bint has_ignore_label
    uint64_t ignore_label
    double weight_rounder  # with exact_weights, rounds a fraction t so that 1 - t is exact
    bint needs_fill_weight  # whether the stencil must record the weight that is out of bounds
    Axis axis[3]  # in array order
    int64_t step[MAX_CORNERS]  # byte offset of each corner from the first, last axis fastest


cdef inline SampleParams default_params(
    str filter, str boundary, bint double_positions, bint exact_weights
) except *:
    """The arguments are the fields of SampleParams in contracts.py."""
    cdef SampleParams params
    memset(&params, 0, sizeof(SampleParams))
    params.filter, params.boundary = filter_named(filter), boundary_named(boundary)
    params.double_positions, params.exact_weights = double_positions, exact_weights
    params.snaps_to = 0.5
    return params


cdef inline bint picks(const SampleParams* params) noexcept nogil:
    """Whether each sample is one of the input's values, rather than a sum."""
    return params.filter.taps == 1 or params.ties != BLENDED


cdef inline bint interpolates(const SampleParams* params) noexcept nogil:
    """Whether sampling at a pixel's centre gives exactly that pixel."""
    return params.filter.curve != SPLINE or params.prefilters


cdef inline int corners_of(const int dims, const int taps) noexcept nogil:
    return taps * (taps if dims > 1 else 1) * (taps if dims > 2 else 1)


cdef inline void set_geometry(
    Geometry* g, const View* x, int dims, const SampleParams* params
) noexcept:
    """x is [N, C, *spatial]."""
    cdef Filter filter = params.filter
    cdef Axis* axis
    cdef int64_t extent = 0, longest = 0, offset
    cdef int a, tap, corner, known = 1
    g.filter, g.dims, g.corners = filter, dims, corners_of(dims, filter.taps)
    for a in range(dims):
        axis = &g.axis[a]
        axis[0] = axis_of(x.shape[a + 2], x.stride[a + 2], params.boundary, filter.taps,
                          filter.curve == HALF_UP)
        axis.extrapolation = params.extrapolation[a].rows
        axis.extrapolated = params.extrapolation[a].count
        axis.low, axis.high = axis.low - axis.extrapolated, axis.high + axis.extrapolated
        extent, longest = extent + axis.length * magnitude(axis.stride), max(longest, axis.length)
    g.step[0] = 0
    for a in range(dims - 1, -1, -1):
        for tap in range(1, filter.taps):
            # On an axis shorter than the window, the masked taps repeat its last pixel.
            offset = min(tap, g.axis[a].length - 1) * g.axis[a].stride
            for corner in range(known):
                g.step[tap * known + corner] = g.step[corner] + offset
        known *= filter.taps
    g.exact_weights, g.as_scipy, g.snaps_to = params.exact_weights, params.as_scipy, params.snaps_to
    g.has_ignore_label, g.ignore_label = params.has_ignore_label, params.ignore_label
    g.in_integers = params.in_integers
    g.double_weights = params.double_weights or not fits_float32(x.kind)
    # Offsets are summed in integers as wide as the positions, so 2 GiB or more needs doubles.
    g.double_positions = g.double_weights or params.double_positions or extent >> 31 != 0
    g.fits_floats = extent >> 31 == 0 and longest >> 23 == 0
    g.double_taps = g.double_positions and (
        g.double_weights or not g.fits_floats or (filter.taps <= 2 and not g.exact_weights))
    g.needs_fill_weight, g.weight_rounder = False, 0
    if g.exact_weights:
        g.weight_rounder = FLOAT_ROUNDER if g.double_positions and not g.double_weights else 1
