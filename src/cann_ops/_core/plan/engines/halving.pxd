# Resizing integers by exactly a half, where the mean or the vote needs no tables.

from libc.stdint cimport int64_t
from numpy cimport ndarray

from base.types cimport BOOL, INT16, INT8, UINT16, UINT8, Kind
from base.views cimport elements_of, kind_of
from cann_ops._core.runtime.dispatch cimport kernels, threads_for
from plan.calls cimport HalvingCall
from plan.engines.routes cimport layouts_disagree
from plan.layout cimport Order, add_loop, dim_along, memory_order, unit_dim
from plan.request cimport SCALED, TABLE, AxisPlan, Plan, Scale
from sampling.coords.geometry cimport BLENDED
from sampling.weights.filters cimport BOX, LINEAR
from separable.loops cimport Dim


cdef inline bint is_halved(const Plan* plan, const AxisPlan* axis, int64_t results) noexcept:
    """Whether each result weighs two pixels alike. Plain linear resizing does so too."""
    cdef const Scale* s = &axis.scale
    return (s.old == 2 * s.new and s.counted.start <= 2 * s.first_result
            and 2 * (s.first_result + results) <= s.counted.stop
            and (plan.params.ties != BLENDED or plan.params.filter.curve == BOX or (
                plan.params.filter.curve == LINEAR and axis.weighting == SCALED and s.offset != 0)))


cdef inline int find_columns_to_halve(
    const Plan* plan, int64_t shortest, ndarray x, ndarray out
) noexcept:
    """The place of the kernel's columns in x's memory order, or -1 if it cannot serve the plan."""
    cdef Kind kind = kind_of(x)
    cdef int a, place = x.ndim - 1
    if kind != kind_of(out) or plan.params.has_ignore_label or not (
            kind in (UINT8, UINT16, INT16) if plan.params.ties == BLENDED else INT8 <= kind < BOOL):
        return -1
    for a in range(x.ndim):
        if plan.axis[a].role == TABLE and not is_halved(plan, &plan.axis[a], out.shape[a]):
            return -1
    cdef Order order = memory_order(x)
    a = order.axis[place]
    if plan.axis[a].role != TABLE:
        if place == 0 or x.shape[a] > 4 or (x.shape[a] == 3 and not kernels.shuffles_bytes
                                            and plan.params.ties == BLENDED):
            return -1
        place -= 1
    a = order.axis[place]
    if plan.axis[a].role != TABLE or out.shape[a] < shortest or layouts_disagree(x, out):
        return -1
    return place


cdef inline int run_halving(const Plan* plan, ndarray x, ndarray out) except -1:
    cdef HalvingCall call
    cdef Order order = memory_order(x)
    cdef int a, k, row, place = find_columns_to_halve(plan, 0, x, out)
    cdef const Scale* s
    cdef Dim dim
    call.x, call.out, call.votes = elements_of(x), elements_of(out), plan.params.ties != BLENDED
    call.loops.rank, call.loops.count, call.rows, call.row[0] = 0, 1, 1, 0
    call.channels = unit_dim()
    for k in range(x.ndim):
        a = order.axis[k]
        dim = dim_along(a, x, None, out)
        s = &plan.axis[a].scale
        if plan.axis[a].role == TABLE:
            call.x.data += (2 * s.first_result - s.first_pixel) * dim.step.x
        if k >= place:
            (&call.columns if k == place else &call.channels)[0] = dim
            continue
        if plan.axis[a].role == TABLE:
            for row in range(call.rows):
                call.row[call.rows + row] = call.row[row] + dim.step.x
            call.rows, dim.step.x = 2 * call.rows, 2 * dim.step.x
        add_loop(&call.loops, dim, True)
    return kernels.halve(&call, threads_for(x.size * x.itemsize / 16))
