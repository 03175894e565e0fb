"""Reports each plan to explain.py, and holds the engine that it forces."""

from libc.stdint cimport int64_t

from plan.request cimport ANY_ENGINE, MIXED, TABLE, Engine, Plan

cdef object observer = None
preferred = ANY_ENGINE


cdef int report(const Plan* plan, bint prefilters) except -1:
    if observer is None:
        return 0
    roles, taps = [None] * plan.rank, [1] * plan.rank
    cdef int a
    for a in range(plan.rank):
        role, source = plan.axis[a].role, plan.axis[a].source
        roles[source] = ("identity", "slice", "table", "mixed")[role]
        if role == TABLE or role == MIXED:
            taps[source] = plan.axis[a].taps if role == TABLE else plan.params.filter.taps
    arithmetic = ("integers" if plan.params.in_integers else "float64"
                  if (plan.doubles if plan.dims else plan.double_sums) else "float32")
    observer(plan.engine, tuple(roles), tuple(taps), arithmetic, prefilters)
    return 0


cdef int announce(Engine engine, int rank, int axis, int64_t taps, str arithmetic) except -1:
    """Report an engine that runs along one axis, or along all if `axis` is negative."""
    if observer is not None:
        moves = [axis < 0 or a == axis for a in range(rank)]
        observer(engine, tuple([("identity", "table")[moved] for moved in moves]),
                 tuple([taps if moved else 1 for moved in moves]), arithmetic, False)
    return 0


def observe(callback, int engine):
    global observer, preferred
    before = observer, preferred
    observer, preferred = callback, <Engine>engine
    return before
