# From a request to a plan: each axis's role, the engine, and the type of the computation.
#
# Nothing here reads a pixel, allocates or writes anything but the plan.

cimport numpy as cnp
from libc.math cimport fabs, floor, ldexp
from libc.stdint cimport int64_t
from libc.string cimport memcmp, memcpy
from numpy cimport ndarray

from base.numbers cimport Range
from base.types cimport BOOL, FLOAT32, FLOAT64, INT8, UINT8, Kind
from base.views cimport kind_of
from cann_ops._core.arrays cimport needs_doubles_for
from cann_ops._core.plan.splines cimport PADDING, pads
from plan.lines cimport (
    HALVES_REACH, MIXES, find_columns, is_whole, is_whole_line, line_of, results_inside,
    round_offset, round_row, snapped_position
)
from plan.request cimport (
    ANTIALIASED, ANY_ENGINE, AREA, BY_LINES, BY_SCALES, COPY, IDENTITY, MAJORITY, MIXED,
    ON_FIXED_POINT_LINE, ON_LINE, OVERLAP, PICK, SAMPLER, SCALED, SEPARABLE, SLICE, TABLE, AxisPlan,
    Engine, Line, Plan, Request, Weighting, axes_with, is_spatial
)
from plan.windows cimport set_window
from sampling.coords.geometry cimport BLENDED, Rules, interpolates, is_narrow, picks
from sampling.coords.maps cimport LATTICE_REACH
from sampling.weights.edges cimport (
    CENTRES, CLAMP, EVERYWHERE, INTERIOR, OPEN, REFLECT, Edge, has_fill
)
from sampling.weights.filters cimport BOX, HALF_UP, LINEAR, Filter
from separable.extents cimport MAX_LOOPS

cdef enum:
    WORTH_TABLES = 1 << 19  # Below this many output taps, tables cost more than direct sampling.
    RESULTS_PER_POSITION = 32  # One row of a table costs as much as sampling this many results.
    WORTH_SLICES = 1 << 15  # Below this many results, the sampler is as quick as a copy.
    FLOAT32_SUMS = 2048  # Up to this index, adding a displacement in float32 is good to 1e-4 pixel.


cdef inline void follow_line(
    AxisPlan* axis, Line line, Weighting weighting, const Rules* rules, ndarray x, ndarray out
) noexcept:
    """Give an axis a table: of one tap if its positions are whole, and none if they count up."""
    cdef int64_t i = 0, length = x.shape[axis.source], results = out.shape[axis.target]
    cdef int64_t skip = max(results - 1, 1) if is_whole_line(line) else 1
    cdef double position, low = -HALVES_REACH, high = HALVES_REACH
    cdef bint whole = interpolates(rules), unmoved = results == length
    axis.line, axis.weighting, axis.rows, axis.parts = line, weighting, Range(0, results), 1
    if pads(rules):  # Further out, a tap may lie beyond SciPy's padding.
        low, high = 1 - PADDING, length + PADDING - 2
    while whole and i < results:
        position = snapped_position(axis, i, rules.snaps_to)
        whole, unmoved = low < position < high and is_whole(position), unmoved and position == i
        i += skip
    axis.role = IDENTITY if whole and unmoved else TABLE
    axis.taps = 1 if whole else rules.filter.taps


cdef inline bint take_slice(
    AxisPlan* axis, Line line, bint may_overhang, ndarray x, ndarray out
) noexcept:
    """Make the axis a slice, if its positions are whole pixels."""
    cdef int64_t results = out.shape[axis.target]
    if not (line.step and is_whole_line(line)):
        return False
    axis.line, axis.inside = line, results_inside(line, results, x.shape[axis.source])
    if axis.inside.stop - axis.inside.start < results and not may_overhang:
        return False
    axis.role = SLICE
    return True


cdef inline bint take_tables(
    Plan* plan, const Request* request, const double* matrix, bint is_cheap, ndarray x, ndarray out
) noexcept:
    """Give tables to all the axes that are still mixed, if they are independent and that pays."""
    cdef AxisPlan* axes = plan.axis + request.first
    cdef int column[3]
    cdef int i, dims = request.dims
    cdef double work = out.size, positions = 0, reach
    cdef int64_t results
    cdef Weighting weighting[3]
    cdef Line line
    if plan.rules.ties != BLENDED or find_columns(matrix, dims, column):
        return False
    for i in range(dims):
        line, results = line_of(matrix, dims, i, column[i]), out.shape[request.first + column[i]]
        weighting[i], reach = ON_LINE, HALVES_REACH
        if plan.rules.filter.taps == 1 and not is_whole_line(line):
            # A tie must fall as it does in the sampler, so nearest takes its very positions.
            weighting[i], reach = ON_FIXED_POINT_LINE, LATTICE_REACH / 4
        if not (line.step and fabs(line.step) * results < reach and fabs(line.after) < reach):
            return False
        if axes[i].role == MIXED:
            work, positions = work * plan.rules.filter.taps, positions + results
    if not is_cheap and (work < WORTH_TABLES or out.size < RESULTS_PER_POSITION * positions):
        return False
    for i in range(dims):
        if axes[i].role == MIXED:
            axes[i].target, line = request.first + column[i], line_of(matrix, dims, i, column[i])
            follow_line(&axes[i], line, weighting[i], &plan.rules, x, out)
    return True


cdef inline void keep_mixed_part(Plan* plan, const Request* request, const double* matrix) noexcept:
    """Give the plan the rows and columns of the axes that are still mixed."""
    cdef const AxisPlan* axes = plan.axis + request.first
    cdef bint is_taken[MAX_LOOPS + 1]
    cdef int i, j, count = 0, dims = request.dims
    for j in range(dims + 1):
        is_taken[j] = False
    for i in range(dims):
        if axes[i].role != MIXED:
            is_taken[axes[i].target - request.first] = True
    for i in range(dims):
        for j in range(dims + 1 if axes[i].role == MIXED else 0):
            if not is_taken[j]:
                plan.matrix[count] = matrix[i * (dims + 1) + j]
                count += 1
    plan.has_matrix = (count < dims * (dims + 1)
                       or memcmp(plan.matrix, request.matrices.data, count * sizeof(double)))


cdef inline void simplify_affine(
    Plan* plan, const Request* request, Engine preferred, ndarray x, ndarray out
) noexcept:
    """warp's shortcuts for one affine matrix. Positions near whole pixels count as whole."""
    cdef int dims = request.dims, width = dims + 1, i, whole_rows = 0
    cdef size_t size = dims * width * sizeof(double)
    cdef AxisPlan* axes = plan.axis + request.first
    cdef Rules* rules = &plan.rules
    cdef double matrix[12]
    cdef double rounded[12]
    cdef double trial[12]
    cdef bint row_is_whole[3]
    cdef int column[3]
    cdef bint is_forced = preferred != ANY_ENGINE, is_large = is_forced or out.size >= WORTH_SLICES
    memcpy(matrix, request.matrices.data, size)
    for i in range(dims):
        if rules.filter.taps == 1 and rules.edge.fold == OPEN:
            round_offset(matrix + i * width, dims)
        row_is_whole[i] = interpolates(rules) and round_row(
            rounded + i * width, matrix + i * width, dims, out.shape + request.first)
        whole_rows += row_is_whole[i]
    if whole_rows == dims:  # Copying gives the same result, and keeps every bit.
        memcpy(matrix, rounded, size)
        rules.filter, rules.ties, rules.prefilters = Filter(HALF_UP, 1), BLENDED, False
        if rules.edge.domain == INTERIOR:
            rules.edge = Edge(REFLECT, 0, CENTRES)
        is_forced |= is_large and kind_of(x) == kind_of(out)
    if preferred != SAMPLER and take_tables(plan, request, matrix, is_forced, x, out):
        return
    # If a volume's planes along some axis stay whole planes, that axis is one more of channels.
    for i in range(3 if dims == 3 and whole_rows < 3 and is_large and preferred != SAMPLER else 0):
        if not row_is_whole[i]:
            continue
        memcpy(trial, matrix, size)
        memcpy(trial + i * width, rounded + i * width, width * sizeof(double))
        find_columns(trial, dims, column)
        axes[i].target = request.first + column[i]
        if column[i] != MIXES and take_slice(&axes[i], line_of(trial, dims, i, column[i]), False, x,
                                             out):
            take_tables(plan, request, trial, is_forced, x, out)
            break
    keep_mixed_part(plan, request, matrix)


cdef inline void separate_as_scipy(
    Plan* plan, const Request* request, ndarray x, ndarray out
) noexcept:
    """For one affine matrix of any rank that mixes at most three axes. Nothing is rounded."""
    cdef const double* matrix = <const double*>request.matrices.data
    cdef AxisPlan* axes = plan.axis + request.first
    cdef int column[MAX_LOOPS]
    cdef int i, dims = request.dims, mixed = find_columns(matrix, dims, column), slices = 0
    cdef Line line
    for i in range(dims):
        if column[i] != MIXES:
            axes[i].target, line = request.first + column[i], line_of(matrix, dims, i, column[i])
            if mixed and interpolates(&plan.rules) and take_slice(&axes[i], line, False, x, out):
                slices += 1
            else:
                follow_line(&axes[i], line, ON_LINE, &plan.rules, x, out)
    # Tables before the sampler cost a temporary array, so it takes all the axes if it can.
    if mixed and dims <= 3 and mixed + slices < dims:
        for i in range(dims):
            axes[i].role = MIXED
    keep_mixed_part(plan, request, matrix)


cdef inline void follow_scale(Plan* plan, const Request* request, int k, ndarray out) noexcept:
    cdef AxisPlan* axis = &plan.axis[request.first + k]
    axis.scale = request.scale[k]
    if axis.scale.old == axis.scale.new:
        return
    axis.role = TABLE
    if plan.rules.filter.curve == BOX:
        axis.weighting = OVERLAP if request.antialias else AREA
    else:
        axis.weighting = ANTIALIASED if request.antialias else SCALED
    set_window(axis, plan.rules.filter.taps, out.shape[axis.target])


cdef inline bint holds_exactly(Kind kind, int64_t itemsize, double value) noexcept:
    """No value counts as held by a 16-bit float, since computing in float64 is always right."""
    cdef double span = 2 if kind == BOOL else ldexp(1, 8 * itemsize)
    cdef double low = -span / 2 if INT8 <= kind < UINT8 else 0
    if kind >= INT8:
        return value == floor(value) and low <= value < low + span
    return kind == FLOAT64 or (kind == FLOAT32 and (
        value - value != 0 or (fabs(value) < ldexp(1, 127) and <float>value == value)))


cdef inline bint fill_survives(const Rules* rules, ndarray x, ndarray fill) except -1:
    """Whether the type in which picked values wait for their conversion also holds the fill."""
    cdef bint votes = rules.ties != BLENDED
    cdef ndarray values = cnp.PyArray_FROM_OTF(
        fill, cnp.NPY_FLOAT64, cnp.NPY_ARRAY_IN_ARRAY | cnp.NPY_ARRAY_FORCECAST)
    cdef int64_t i
    for i in range(values.size):
        if not holds_exactly(kind_of(x) if votes else FLOAT32, cnp.PyArray_ITEMSIZE(x),
                             (<double*>values.data)[i]):
            return False
    return True


cdef inline int choose_types(
    Plan* plan, const Request* request, ndarray x, ndarray fill, ndarray out
) except -1:
    cdef Rules* rules = &plan.rules
    cdef int64_t longest = 0
    cdef int a
    plan.doubles = not is_narrow(kind_of(x), cnp.PyArray_ITEMSIZE(x))
    plan.widens_labels = False
    if plan.engine != SAMPLER or not picks(rules):
        plan.doubles |= rules.as_scipy or kind_of(out) == FLOAT64
    elif fill is not None and kind_of(x) != kind_of(out) and not fill_survives(rules, x, fill):
        plan.doubles, plan.widens_labels = True, rules.ties != BLENDED
    plan.double_sums = (plan.doubles or rules.as_scipy
                        or not is_narrow(kind_of(out), cnp.PyArray_ITEMSIZE(out)))
    for a in range(plan.rank - plan.dims, plan.rank):
        longest = max(longest, x.shape[plan.axis[a].source])
    # Rounding a position, or folding it from afar, would show any bit that float32 has lost.
    rules.double_weights, rules.double_positions = plan.doubles, (
        request.field.data == NULL or request.matrices.data != NULL
        or rules.filter.curve != LINEAR or rules.ties != BLENDED
        or rules.edge.fold not in (OPEN, CLAMP) or rules.edge.domain != EVERYWHERE
        or needs_doubles_for(request.field.kind >= INT8, request.field.itemsize, longest)
        or (request.displaces and max(longest, request.longest_field_axis) > FLOAT32_SUMS))
    return 0


cdef inline void choose_engine(Plan* plan, Engine preferred, ndarray x, ndarray out) noexcept:
    cdef AxisPlan* axis
    cdef int a
    if plan.dims:
        plan.engine = SAMPLER
    elif plan.rules.ties != BLENDED:
        plan.engine = MAJORITY
    elif axes_with(plan, TABLE, 2) or kind_of(x) != kind_of(out):
        plan.engine = SEPARABLE
    else:
        for a in range(plan.rank if preferred != PICK else 0):
            axis = &plan.axis[a]
            if axis.role == TABLE and axis.weighting == ON_LINE:
                take_slice(axis, axis.line, has_fill(plan.rules.edge), x, out)
        plan.engine = PICK if axes_with(plan, TABLE, 1) else COPY


cdef inline void move_mixed_last(Plan* plan) noexcept:
    cdef AxisPlan mixed[3]
    cdef int a
    plan.dims = 0
    for a in range(plan.rank):
        if plan.axis[a].role == MIXED:
            mixed[plan.dims] = plan.axis[a]
            plan.dims += 1
        elif plan.dims:
            plan.axis[a - plan.dims] = plan.axis[a]
    for a in range(plan.dims):
        plan.axis[plan.rank - plan.dims + a] = mixed[a]


cdef inline int choose(
    Plan* plan, const Request* request, const Rules* rules, Engine preferred, ndarray x,
    ndarray fill, ndarray out
) except -1:
    """A preferred engine is taken at any size, wherever it can serve the request."""
    cdef bint is_affine = (request.field.data == NULL and request.matrices.shape[0] == 1
                           and request.matrices.shape[1] == request.dims)
    cdef AxisPlan* axis
    cdef int a
    plan.rules, plan.rank, plan.has_matrix = rules[0], x.ndim, False
    for a in range(plan.rank):
        axis = &plan.axis[a]
        axis.role, axis.source, axis.weighting, axis.is_piece = IDENTITY, a, ON_LINE, False
        axis.target = a if a < request.first + request.dims else a + out.ndim - x.ndim
        if not is_spatial(request, a):
            continue
        if request.form == BY_LINES:
            follow_line(axis, request.line[a], ON_LINE, rules, x, out)
        elif request.form == BY_SCALES:
            follow_scale(plan, request, a - request.first, out)
        else:
            axis.role = MIXED
    if is_affine and rules.as_scipy:
        separate_as_scipy(plan, request, x, out)
    elif is_affine:
        simplify_affine(plan, request, preferred, x, out)
    move_mixed_last(plan)
    choose_engine(plan, preferred, x, out)
    return choose_types(plan, request, x, fill, out)
