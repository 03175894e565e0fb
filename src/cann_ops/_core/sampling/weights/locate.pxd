# From a tile's positions to its stencil. See Note [Stencil] in stencil.pxd.
#
# by_axis.pxd is the general path. This file adds a faster one with the same results for nearest and
# linear sampling: one pass over all axes, in which positions stay in registers.

from libc.stdint cimport int64_t, uint64_t
from libc.string cimport memcpy

from base.types cimport real
from sampling.coords.geometry cimport Geometry
from sampling.coords.positions cimport Positions, Scaling, apply_transform, in_pixels, use_written
from sampling.coords.rows cimport put, vectors_in
from sampling.coords.transforms cimport row_origin
from sampling.weights.boundaries cimport (
    CLAMP, CONSTANT, EVERYWHERE, Axis, apply_domain, nearest_as_scipy, remapped
)
from sampling.weights.by_axis cimport locate_by_axis
from sampling.weights.filters cimport Curve, linear, nearest_pixel
from sampling.weights.stencil cimport Derivatives, Stencil, begin_stencil, end_stencil, mark_outside
from simd.vectors cimport (
    Mask, Strides, Vec, all_within, bitmask, clamp, floor, fma, iota, keep, lanes, load, noinline,
    prefetch, same_bits, select
)


cdef inline bint remaps_first(const Geometry* g) noexcept nogil:
    """Whether the boundary mode needs its own pass. The fused pass can only mask or clamp."""
    return g.axis[0].boundary.extend not in (CONSTANT,
                                             CLAMP) or g.axis[0].boundary.domain != EVERYWHERE


cdef inline void remap_positions(
    const Geometry* g, Positions* positions, real* precision
) noexcept nogil:
    """Apply the boundary mode in a separate pass. A position that is out of bounds stays NaN."""
    cdef Vec[real] p, q, unused = Vec[real](0)
    cdef Axis axis
    cdef int a, i
    for a in range(g.dims):
        axis = g.axis[a]
        if axis.boundary.domain != EVERYWHERE:
            axis.boundary.extend = CLAMP  # Inside a domain, every extension leaves positions alike.
        for i in range(vectors_in(precision, positions.count)):
            p = load(<const real*>positions.field[a] + i * lanes(precision))
            p = apply_domain(&axis, in_pixels(&positions.scaling[a], p))
            q = nearest_as_scipy(&axis, p) if g.as_scipy and g.filter.taps == 1 else p
            q = remapped(&axis, q, &unused)
            q = select(p == p, q, p) if axis.checks_bounds else q
            (<Vec[real]*>&positions.written[a])[i] = q
    use_written(positions, g.dims)


cdef inline Vec[real] slide_pair(
    const Axis* axis, Vec[real] whole, Vec[real] t, Vec[real]* weights, Vec[real]* inside
) noexcept nogil:
    """Return a linear window's start, set its weights, and multiply `inside` by their sum."""
    cdef Vec[real] one = Vec[real](1), masked = Vec[real](-0.0), left = one - t
    cdef Vec[real] first = clamp(whole, Vec[real](0), Vec[real](max(axis.length - 2, 0)))
    if axis.length == 1:
        # Both taps are the same pixel. As on longer axes, a point past it uses the second tap.
        weights[0] = select(whole + one == first, t, masked)
        weights[1] = select(whole == first, left, masked)
    else:
        weights[0] = select(whole == first, left, select(whole + one == first, t, masked))
        weights[1] = select(whole == first, t, select(whole - one == first, left, masked))
    inside[0] = inside[0] * (weights[0] + weights[1])  # exactly 1 if no tap is masked
    return first


cdef inline Vec[real] linear_window(
    const Axis* axis, Vec[real] p, Vec[real] last, Vec[real] rounder, Vec[real]* weights,
    Vec[real]* inside
) noexcept nogil:
    """slide_pair for an unsplit position. `rounder` is Geometry.weight_rounder."""
    cdef Vec[real] slopes[2]
    if all_within(p, last):
        linear((p - floor(p) + rounder) - rounder, weights, slopes)
        return floor(p)
    p = clamp(p, Vec[real](axis.low), Vec[real](axis.high))
    return slide_pair(axis, floor(p), (p - floor(p) + rounder) - rounder, weights, inside)


cdef inline void locate_fused(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_transform, const int taps, const bint doubles
) noexcept nogil:
    """Any transform must be the identity, so that the field is a plain displacement."""
    cdef Vec[real] zero = Vec[real](0), rounder = Vec[real](g.weight_rounder), p, inside, column
    cdef Vec[real] add[3]  # with a transform, each axis's position at column 0
    cdef Vec[real] scale[3]  # and its increment for each column
    cdef Vec[real] fused[3]
    cdef Vec[real] shift[3]
    cdef Vec[real] last[3]
    cdef Vec[real] first[3]
    cdef Vec[real] weights[2]
    cdef Mask[real] stays
    cdef Strides[real] strides
    cdef const real* field[3]
    cdef const char* next_field[3]
    cdef int64_t width = lanes(precision), advance = positions.next_itemsize, row, at, stop
    cdef int64_t cols = positions.box.cols if has_transform else positions.count
    cdef Curve curve = g.filter.curve
    cdef bint uses_fill = g.axis[0].uses_fill, needs_fill_weight = g.needs_fill_weight
    cdef unsigned bits, marks = -uses_fill
    cdef int a
    for a in range(dims):
        field[a], next_field[a] = <const real*>positions.field[a], positions.next_field[a]
        add[a] = Vec[real](positions.scaling[a].add)
        fused[a] = Vec[real](positions.scaling[a].fused)
        shift[a] = Vec[real](positions.scaling[a].shift)
        scale[a] = Vec[real](positions.transform.row[a].slope[2] if has_transform
                             else positions.scaling[a].scale)
        last[a] = Vec[real](g.axis[a].length - 1)
        strides.set(a, g.axis[a].stride)
    for row in range(positions.box.rows if has_transform else 1):
        if has_transform:
            column = iota(Vec[real](positions.box.start[2]))
            for a in range(dims):
                add[a] = Vec[real](row_origin(&positions.transform.row[a], &positions.box, row))
        at, stop = row * cols, (row + 1) * cols
        while at < stop:
            inside, stays = Vec[real](1), zero == zero
            for a in range(dims):
                prefetch(next_field[a], at * advance)
                if has_transform:
                    p = column * scale[a] + add[a] + load(field[a] + at)
                else:
                    p = fma(load(field[a] + at) + add[a], scale[a], fused[a]) - shift[a]
                if taps == 1:
                    p = nearest_pixel(curve, p)
                    first[a] = clamp(p, zero, last[a])
                    stays = (first[a] == p) & stays
                else:
                    first[a] = linear_window(&g.axis[a], p, last[a], rounder, weights, &inside)
                    put(&stencil.weight[2 * a], at, weights[0], doubles)
                    put(&stencil.weight[2 * a + 1], at, weights[1], doubles)
            if taps == 1 and not has_transform and width >= 8:
                bits = bitmask(~stays) & marks
                memcpy(<char*>stencil.outside + <uint64_t>at // 8, &bits, width // 8)
            elif taps == 1 and uses_fill:
                mark_outside(stencil, bitmask(~stays), at, min(width, stop - at))
            if taps == 2 and needs_fill_weight:
                put(&stencil.fill_weight, at, Vec[real](1) - inside, doubles)
            strides.store_offsets(stencil.offset + at, first, dims)
            if has_transform:
                column = column + Vec[real](width)
            at += width
    if taps == 1:
        stencil.outside[stencil.count >> 6] &= (<uint64_t>1 << (stencil.count & 63)) - 1


# These two turn run-time choices into the compile-time constants of locate_fused.
cdef inline void locate_filter(
    const Geometry* g, const Positions* positions, Stencil* stencil, real* precision,
    const int dims, const bint has_transform
) noexcept nogil:
    if g.filter.taps == 1:
        locate_fused(g, positions, stencil, precision, dims, has_transform, 1, False)
    elif real is double and g.double_weights:
        locate_fused(g, positions, stencil, precision, dims, has_transform, 2, True)
    else:
        locate_fused(g, positions, stencil, precision, dims, has_transform, 2, False)


cdef inline void derive_slopes(
    const Geometry* g, const Stencil* stencil, Derivatives* derivatives, real* precision
) noexcept nogil:
    """The derivatives of linear weights. Where one tap is masked, the other has slid to its end."""
    cdef Vec[real] one = Vec[real](1), masked = Vec[real](-0.0)
    cdef Mask[real] reads[2]
    cdef int a, i, k
    for a in range(g.dims):
        for i in range(vectors_in(precision, stencil.count)):
            for k in range(2):
                reads[k] = ~same_bits((<const Vec[real]*>&stencil.weight[2 * a + k])[i], masked)
            (<Vec[real]*>&derivatives.slope[2 * a])[i] = keep(reads[0], select(reads[1], -one, one))
            (<Vec[real]*>&derivatives.slope[2 * a + 1])[i] = keep(reads[1],
                                                                  select(reads[0], one, -one))


cdef inline void derive(
    const Geometry* g, const Positions* positions, const Stencil* stencil, Derivatives* derivatives,
    real* precision
) noexcept nogil:
    """As by_axis.pxd does, for a linear stencil whose axes have at least two pixels."""
    cdef Vec[real] p, low, high
    cdef Scaling scaling
    cdef bint doubles = real is double and g.double_weights
    cdef int a, i, width = lanes(precision)
    for a in range(g.dims):
        scaling = positions.scaling[a]
        low, high = Vec[real](g.axis[a].low), Vec[real](g.axis[a].high)
        for i in range(vectors_in(precision, positions.count)):
            p = in_pixels(&scaling, load(<const real*>positions.field[a] + i * width))
            put(&derivatives.gain[a], i * width,
                keep((p > low) & (p < high), Vec[real](scaling.scale)), doubles)
    if doubles:
        derive_slopes(g, stencil, derivatives, <double*>NULL)
    else:
        derive_slopes(g, stencil, derivatives, <float*>NULL)


cdef inline void locate_linear_or_nearest(
    const Geometry* g, Positions* positions, Stencil* stencil, real* precision
) noexcept nogil:
    if remaps_first(g):
        remap_positions(g, positions, precision)
    if positions.transform == NULL and g.dims == 2:
        locate_filter(g, positions, stencil, precision, 2, False)
    elif positions.transform == NULL:
        locate_filter(g, positions, stencil, precision, 3, False)
    elif g.dims == 2:
        locate_filter(g, positions, stencil, precision, 2, True)
    else:
        locate_filter(g, positions, stencil, precision, 3, True)


cdef inline void locate(
    const Geometry* g, Positions* positions, Stencil* stencil, Derivatives* derivatives
) noexcept nogil:
    """Fill the stencil, and the derivatives unless they are NULL. This modifies `positions`."""
    cdef bint by_axis = g.axis[0].remaps_taps
    cdef int a
    for a in range(g.dims if derivatives != NULL else 0):
        by_axis |= g.axis[a].length == 1 or remaps_first(g)
    if positions.transform != NULL and (by_axis or positions.has_matrix or remaps_first(g)
                                        or derivatives != NULL):
        apply_transform(g, positions)
    begin_stencil(stencil, positions.count, g.needs_fill_weight)
    if by_axis:
        noinline(locate_by_axis)(g, positions, stencil, derivatives)
    elif g.double_positions:
        noinline(locate_linear_or_nearest[double])(g, positions, stencil, NULL)
    else:
        noinline(locate_linear_or_nearest[float])(g, positions, stencil, NULL)
    if derivatives != NULL and not by_axis and g.double_positions:
        derive(g, positions, stencil, derivatives, <double*>NULL)
    elif derivatives != NULL and not by_axis:
        derive(g, positions, stencil, derivatives, <float*>NULL)
    end_stencil(stencil)
