"""The prefilter, which turns samples into the coefficients of the B-spline through them.

The input is never padded. The prefilter is linear, so the effect of a line's infinite extension is
a weighted sum of the line's own elements and the fill.
"""

from libc.float cimport DBL_EPSILON, FLT_EPSILON
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy, memset
from libcpp.algorithm cimport sort
from libcpp.utility cimport pair
from numpy cimport ndarray

from base.types cimport FLOAT64
from base.views cimport elements_of, kind_of
from cann_ops._core.arrays cimport copy_into, is_below, may_alias
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.calls cimport (
    NOT_FINITE, NOT_TINY, SPLINE_REACH, STATE_TERMS, InitialState, PrefilterCall, Sweep
)
from plan.layout cimport (
    Order, add_loop, allocate, dim_along, memory_order, real_type, shape_of, take_loop, unit_dim
)
from plan.request cimport bit
from sampling.coords.geometry cimport Extrapolation, SampleParams
from sampling.weights.boundaries cimport (
    CLAMP, CONSTANT, EVERYWHERE, REFLECT, Axis, Boundary, axis_of, remapped
)
from separable.loops cimport Dim, Loops
from simd.vectors cimport Vec, iota, lanes, select, store

from functools import partial

import numpy as np

from cann_ops._core.plan import constants, rewrites

cdef enum:
    MAX_LINE = 12288  # elements; the kernel holds a strip of lines in scratch memory
    ENOUGH_LINES = 24  # to fill most of a strip
    CACHED_SLICE = 1 << 18  # elements
    ENOUGH_SLICES = 8  # to share among threads
    NEAR_END = 64  # An initial state depends only on elements this close to an end.

cdef struct Extension:  # how a line continues beyond its ends
    Boundary boundary
    bint is_padded

# These caches hold mathematical constants, and have fewer than a hundred keys.
cdef dict RESPONSES = {order: constants.responses(order, SPLINE_REACH) for order in constants.POLES}
cdef dict EXTRAPOLATIONS = {}
cdef double POLES[6][2]  # by order; the second repeats the first if there is only one
for degree, roots in constants.POLES.items():
    POLES[degree][0], POLES[degree][1] = roots[0], roots[len(roots) - 1]

MAX_PREFILTER_LINE = MAX_LINE


class UnfitForPrefilter(Exception):
    """The data is not finite, or so large or small that the prefilter overflowed or lost bits."""


cdef bint decays(const SampleParams* params) noexcept:
    """Whether the coefficients outside tend to a limit, rather than repeating."""
    return (params.prefilters and params.boundary.domain == EVERYWHERE
            and params.boundary.extend in (CONSTANT, CLAMP))


cdef bint pads(const SampleParams* params) noexcept:
    return params.pads_splines and decays(params)


cdef Extension extension_of(const SampleParams* params) noexcept:
    cdef bint has_domain = params.boundary.domain != EVERYWHERE
    return Extension(Boundary(REFLECT, 0, EVERYWHERE) if has_domain else params.boundary,
                     pads(params))


cdef void extend_indices(
    double* element, int64_t start, int count, int64_t length, Extension how
) noexcept:
    """Write the input index for each position from `start` on, or `length` for the fill.

    The output is written in whole vectors.
    """
    cdef Boundary beyond = Boundary(REFLECT, 0 if how.boundary.extend == CONSTANT else 0.5,
                                    EVERYWHERE)
    cdef Axis axis = axis_of(length, 0, how.boundary, 1, False)
    cdef Axis padded = axis_of(length + 2 * PADDING, 0, beyond, 1, False)
    cdef Vec[double] index, unused = Vec[double](0), end = Vec[double](length)
    cdef int at = 0
    while at < count:
        index = iota(Vec[double](start + at))
        if how.is_padded:
            index = remapped(&padded, index + Vec[double](PADDING), &unused) - Vec[double](PADDING)
        index = remapped(&axis, index, &unused)
        store(element + at, select(~(index < Vec[double](0)) & (index < end), index, end))
        at += lanes(element)


cdef ndarray extended(int64_t start, int count, int64_t length, Extension how):
    cdef ndarray elements = np.empty(count + 8)
    extend_indices(<double*>elements.data, start, count, length, how)
    return elements[:count].astype(np.int64)


cdef Extrapolation extrapolation_of(
    const SampleParams* params, int64_t length, bint doubles
) except *:
    """The weights that give the coefficients outside an axis; see sampling/weights/slides.pxd."""
    if not decays(params):
        return Extrapolation(NULL, 0)
    cdef int order = params.filter.taps - 1
    cdef bint clamps = params.boundary.extend == CLAMP
    # Where the signal is constant, the coefficients are that constant plus a power of each pole. So
    # a few coefficients, one for each unknown, determine the rest at any axis length.
    length = min(length, order // 2 + clamps)
    key = order << 5 | length << 3 | clamps << 2 | pads(params) << 1 | doubles
    cdef ndarray rows = EXTRAPOLATIONS.get(key)
    if rows is None:
        elements = extended(-2 * SPLINE_REACH, 3 * SPLINE_REACH + length, length,
                            extension_of(params))
        rows = EXTRAPOLATIONS.setdefault(key, constants.extrapolation(
            RESPONSES[order], elements, length, clamps, PADDING * pads(params), real_type(doubles)))
    return Extrapolation(<const double*>rows.data, rows.shape[0])


cdef void copy_state(InitialState* copy, const InitialState* state) noexcept:
    copy.terms = state.terms
    memcpy(copy.fill_weight, state.fill_weight, sizeof(state.fill_weight))
    memcpy(copy.index, state.index, state.terms * sizeof(state.index[0]))
    memcpy(copy.weight, state.weight, state.terms * sizeof(state.weight[0]))


cdef int set_states(InitialState* states, const SampleParams* params, int64_t length,
                    bint doubles) except -1:
    cdef ndarray responses = RESPONSES[params.filter.taps - 1]  # [end, pole, offset]
    cdef const double* response = <const double*>responses.data
    cdef int poles = responses.shape[1], slots = min(length, 2 * NEAR_END), terms = 0
    cdef double negligible = (DBL_EPSILON if doubles else FLT_EPSILON) / 16
    cdef double element[STATE_TERMS + 8]
    cdef double sums[2][2 * NEAR_END + 1][2]  # The fill's sums follow the slots.
    cdef pair[double, int] sizes[2][2 * NEAR_END]
    cdef InitialState* state
    cdef int64_t slot, skipped = length - slots
    cdef double total
    cdef int end, k, p, count
    for end in range(2):
        extend_indices(element, (length if end else -1) - SPLINE_REACH,
                       STATE_TERMS if end else SPLINE_REACH + 1, length, extension_of(params))
        memset(sums[end], 0, (slots + 1) * sizeof(sums[0][0]))
        for p in range(poles):
            slot, total = 0, 0
            # The causal recursion reads nothing ahead of its position.
            for k in range(STATE_TERMS if end else SPLINE_REACH + 1):
                if element[k] != (element[k - 1] if k else -1):
                    sums[end][slot][p], slot = total, <int64_t>element[k]
                    slot -= skipped if slot >= NEAR_END else 0
                    total = sums[end][slot][p]
                total += response[(end * poles + p) * STATE_TERMS + k]
            sums[end][slot][p] = total
        count = 0
        for k in range(slots):
            sizes[end][k] = pair[double, int](max(fabs(sums[end][k][0]), fabs(sums[end][k][1])), k)
            count += sizes[end][k].first > negligible
        terms = max(terms, count)
    for end in range(2):
        state = &states[end]
        state.terms, state.fill_weight = terms, sums[end][slots]
        sort(&sizes[end][0], &sizes[end][slots])  # Summing the smallest first rounds least.
        for k in range(terms):
            slot = sizes[end][slots - terms + k].second
            state.index[k] = slot + (skipped if slot >= NEAR_END else 0)
            state.weight[k] = sums[end][slot]
    return 0


cdef void arrange(
    Sweep* sweep, Loops* slices, const Order* order, int place, ndarray x, ndarray fill, ndarray out
) noexcept:
    """Set up the sweep of axis order[place]. One other axis gives the lines, and the rest loop."""
    cdef int k, slower = 0, lines = -1
    cdef int64_t most = 0
    slices.rank, slices.count = 0, 1
    for k in range(out.ndim):
        if k == place:
            slower = slices.rank
        else:
            add_loop(slices, dim_along(order.axis[k], x, fill, out),
                     k < place or slices.rank > slower)
    for k in range(slices.rank):
        if slices.axis[k].length >= most:
            lines, most = k, min(slices.axis[k].length, <int64_t>ENOUGH_LINES)
    sweep.source, sweep.ways = elements_of(x), unit_dim()
    sweep.along = dim_along(order.axis[place], x, None, out)
    cdef Dim* faster = &slices.axis[slower]
    if (lines < slower and slices.rank == slower + 1
            and sweep.along.step.x == faster.length * faster.step.x
            and sweep.along.step.out == faster.length * faster.step.out
            and sweep.along.length * faster.length <= MAX_LINE):
        sweep.ways = take_loop(slices, slower)
        sweep.along = Dim(sweep.along.length * sweep.ways.length, sweep.ways.step)
    sweep.lines = take_loop(slices, lines)


cdef bint can_follow(const PrefilterCall* call, const Loops* slices, int64_t size) noexcept:
    """Whether a second sweep should be fused with the call's first, slice by slice."""
    cdef int k
    if call.slices.rank != slices.rank or size > CACHED_SLICE:
        return False
    for k in range(slices.rank):
        if (call.slices.axis[k].length != slices.axis[k].length
                or call.slices.axis[k].step.out != slices.axis[k].step.out):
            return False
    return slices.count >= ENOUGH_SLICES or size <= CACHED_SLICE // 16


cdef int sweep_axes(ndarray x, ndarray fill, ndarray out, uint64_t axes,
                    const SampleParams* params) except -1:
    """The first sweep reads x, and the rest work in place. The fastest axis comes first."""
    cdef Order order = memory_order(out)
    cdef PrefilterCall call
    cdef Sweep* sweep
    cdef Loops slices
    cdef InitialState states[2]  # at the start of a line, and at its end
    cdef int64_t length = 0
    cdef int k, count = 0, seen = 0
    for k in range(out.ndim):
        count += axes >> k & 1
    cdef int threads = threads_for(out.size * count / 4.0)
    call.out, call.sweeps = elements_of(out), 0
    call.fill = <char*>NULL if fill is None else fill.data
    call.poles, call.pole = (params.filter.taps - 1) // 2, POLES[params.filter.taps - 1]
    for k in range(out.ndim - 1, -1, -1):
        if not axes & bit(order.axis[k]):
            continue
        sweep = &call.sweep[call.sweeps]
        arrange(sweep, &slices, &order, k, x, fill, out)
        if out.shape[order.axis[k]] != length:
            length = out.shape[order.axis[k]]
            set_states(states, params, length, kind_of(out) == FLOAT64)
        copy_state(&sweep.before, &states[0])
        copy_state(&sweep.after, &states[1])
        if call.sweeps and not can_follow(&call, &slices, sweep.lines.length * sweep.along.length):
            seen |= kernels.prefilter(&call, threads)
            call.sweep[0], call.sweeps = call.sweep[1], 0
        if not call.sweeps:
            call.slices = slices
        x, call.sweeps = out, call.sweeps + 1
        if call.sweeps == 2:
            seen |= kernels.prefilter(&call, threads)
            call.sweeps = 0
    return seen | kernels.prefilter(&call, threads) if call.sweeps else seen


def filter_last_axis(int order, ndarray x not None, ndarray out not None):
    """Filter the pieces of a long line. Their ends are discarded, so any boundary mode will do."""
    cdef SampleParams params
    params.filter.taps, params.boundary = order + 1, Boundary(CLAMP, 0, EVERYWHERE)
    params.prefilters, params.pads_splines = True, False
    return prefilter(x, None, out, bit(x.ndim - 1), &params)


cdef int prefilter(ndarray x, ndarray fill, ndarray out, uint64_t axes,
                   const SampleParams* params) except -1:
    """Filter x into out, a float32 or float64 array that may overlap it. Both must be native-endian
    and non-empty, and a fill finite. Return the flags NOT_FINITE and NOT_TINY.
    """
    cdef Extension how = extension_of(params)
    cdef uint64_t long_axes = 0
    cdef int a, seen, last = x.ndim - 1
    fill = None if fill is None or how.boundary.extend != CONSTANT else fill.astype(real_type(True))
    for a in range(x.ndim):
        # Repeating one element gives a constant, which is its own coefficient.
        if x.shape[a] == 1 and how.boundary.extend != CONSTANT:
            axes &= ~bit(a)
        long_axes |= axes & bit(a) * (x.shape[a] > MAX_LINE)
    # The first sweep reads x in place, unless it overlaps out or has an unsuitable layout.
    if x is not out and (axes == long_axes or may_alias(out, x) or (
            x.size >= 4096 and memory_order(x).axis[last] != memory_order(out).axis[last])):
        copy_into(out, x)
        x = out
    if not axes:
        return NOT_TINY if is_below(out, INFINITY) else NOT_FINITE
    seen = sweep_axes(x, fill, out, axes & ~long_axes, params)
    for a in range(x.ndim):
        if long_axes & bit(a):
            seen |= rewrites.filter_long_lines(
                partial(filter_last_axis, params.filter.taps - 1), out, a, fill,
                extended(-SPLINE_REACH, SPLINE_REACH, x.shape[a], how),
                extended(x.shape[a], SPLINE_REACH, x.shape[a], how))
    return seen


cdef ndarray coefficients_of(
    ndarray x, uint64_t axes, const SampleParams* params, bint doubles, ndarray fill, ndarray like
):
    """Return the coefficients, in the memory order of `like`, or in C order if that is None.

    Outside SciPy's dialects, raise UnfitForPrefilter for values that the prefilter cannot handle.
    """
    cdef ndarray result = allocate(shape_of(x), real_type(doubles), like,
                                   0 if like is None else axes)
    cdef int seen = prefilter(x, fill, result, axes, params)
    if not params.as_scipy and (
            seen & NOT_FINITE or (not seen & NOT_TINY and not doubles and x.any())):
        raise UnfitForPrefilter
    return result
