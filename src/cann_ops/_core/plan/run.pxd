# Running a plan: align the axes, take the slices, and pass the rest to the engine.

cimport numpy as cnp
from libc.stdint cimport int64_t, uint64_t
from numpy cimport ndarray, npy_intp

from base.numbers cimport Range, gcd
from base.views cimport elements_of, kind_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.affine cimport position_of, snapped_position
from plan.calls cimport MajorityCall, VotedAxis
from plan.engines.halving cimport run_halving
from plan.engines.sampler cimport run_sampler
from plan.engines.separable cimport convert_into, fill_outside_range, run_tables
from plan.layout cimport (
    Order, Shape, add_loop, allocate, cropped, dim_along, memory_order, permuted, real_type,
    shape_of, sliced, unit_dim
)
from plan.request cimport HALVING, MAJORITY, SLICE, TABLE, AxisPlan, Plan, Scale, axes_with, bit
from sampling.weights.boundaries cimport CENTRES


cdef inline VotedAxis voted_axis(const AxisPlan* axis, int a, ndarray x, ndarray out) noexcept:
    cdef const Scale* s = &axis.scale
    if axis.role != TABLE:
        return VotedAxis(dim_along(a, x, None, out), 1, 1, 0, 0)
    cdef int64_t unit = gcd(s.old, s.new)
    return VotedAxis(dim_along(a, x, None, out), s.old // unit, s.new // unit, s.first_result,
                     s.first_pixel)


cdef inline int run_majority(const Plan* plan, ndarray x, ndarray out) except -1:
    cdef ndarray winners = (out if kind_of(out) == kind_of(x)
                            else allocate(shape_of(out), x.descr, out, 0))
    cdef Order order = memory_order(x)
    cdef uint64_t inner = axes_with(plan, TABLE, 0)
    cdef MajorityCall call
    cdef int k, a, count = 0
    for a in range(x.ndim):
        count += inner >> a & 1
    # The kernel takes three axes. Make up the number with the fastest others, for long rows.
    for k in range(x.ndim - 1, -1, -1):
        if count < 3 and not inner & bit(order.axis[k]):
            inner, count = inner | bit(order.axis[k]), count + 1
    call.x, call.out, call.params = elements_of(x), elements_of(winners), &plan.params
    call.channels.rank, call.channels.count = 0, 1
    call.axis[0] = call.axis[1] = call.axis[2] = VotedAxis(unit_dim(), 1, 1, 0, 0)
    for k in range(x.ndim):
        a = order.axis[k]
        if inner & bit(a):
            call.axis[0], call.axis[1] = call.axis[1], call.axis[2]
            call.axis[2] = voted_axis(&plan.axis[a], a, x, winners)
        else:
            add_loop(&call.channels, dim_along(a, x, None, winners), True)
    if call.axis[2].old == call.axis[2].new and call.axis[2].dim.length <= 4:  # a very short row
        call.axis[0], call.axis[1], call.axis[2] = call.axis[2], call.axis[0], call.axis[1]
    kernels.majority(&call, threads_for(max(x.size, out.size)))
    return 0 if winners is out else convert_into(out, winners)


cdef inline Range results_within_centres(
    const AxisPlan* axis, int64_t length, double snaps_to
) noexcept:
    cdef Range kept = axis.rows
    while kept.start < kept.stop and not (
            0 <= snapped_position(axis, kept.start, snaps_to) <= length - 1):
        kept.start += 1
    while kept.start < kept.stop and not (
            0 <= snapped_position(axis, kept.stop - 1, snaps_to) <= length - 1):
        kept.stop -= 1
    return kept


cdef inline int run_in_two_steps(
    Plan* plan, ndarray x, ndarray fill, ndarray out, ndarray matrices
) except -1:
    """Apply the tables first, and then sample with their axes as channels."""
    cdef Shape shape = shape_of(x)
    cdef bint fills_last = plan.params.boundary.domain == CENTRES and fill is not None
    cdef int a
    for a in range(plan.rank - plan.dims):
        shape.length[a] = out.shape[a]
    cdef ndarray between = allocate(
        shape, out.descr if plan.params.filter.taps == 1 else real_type(True), x, 0)
    run_tables(plan, x, None if fills_last else fill, between)
    run_sampler(plan, between, fill, out, matrices, None, False)
    # Interpolating planes of the fill would not keep it exact or infinite, so write it last.
    for a in range(plan.rank if fills_last else 0):
        if plan.axis[a].role == TABLE:
            fill_outside_range(out, a, results_within_centres(&plan.axis[a], x.shape[a],
                                                              plan.params.snaps_to), fill)
    return 0


cdef inline int run_plan(
    Plan* plan, ndarray x, ndarray fill, ndarray out, ndarray matrices, ndarray field,
    bint displaces
) except -1:
    """The arrays are real, native-endian and non-empty. out may overlap x only with a prefilter."""
    cdef Order sources, targets
    cdef uint64_t taken = 0
    cdef const AxisPlan* axis
    cdef int a, count = plan.rank - plan.dims
    cdef npy_intp[3] shape = [1, plan.dims, plan.dims + 1]
    for a in range(plan.rank):
        sources.axis[a] = plan.axis[a].source
    for a in range(count):
        targets.axis[a], taken = plan.axis[a].target, taken | bit(plan.axis[a].target)
    for a in range(out.ndim):
        if not taken & bit(a):
            targets.axis[count], count = a, count + 1
    x, fill, out = permuted(x, &sources), permuted(fill, &sources), permuted(out, &targets)
    for a in range(plan.rank):
        axis = &plan.axis[a]
        if axis.role == SLICE:
            fill_outside_range(out, a, axis.inside, fill)
            if axis.inside.start == axis.inside.stop:
                return 0
            out = cropped(out, a, axis.inside)
            x = sliced(x, a, <int64_t>position_of(axis, axis.inside.start), out.shape[a],
                       <int64_t>axis.affine.step)
    if plan.engine == HALVING:
        return run_halving(plan, x, out)
    if plan.engine == MAJORITY:
        return run_majority(plan, x, out)
    if not plan.dims:
        return run_tables(plan, x, fill, out)
    if plan.has_matrix:
        matrices = cnp.PyArray_SimpleNewFromData(3, shape, cnp.NPY_FLOAT64, plan.matrix)
    if axes_with(plan, TABLE, 1):
        return run_in_two_steps(plan, x, fill, out, matrices)
    return run_sampler(plan, x, fill, out, matrices, field, displaces)
