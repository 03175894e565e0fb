# Note [Deformable convolution]
#
# Input channels are cut into bands that share one weight group and one offset group. One tap of
# one band, over a tile of output pixels, is a 2-D sampling: the offsets are one more source of
# positions, and the mask is folded into the weights. Tiles run on across the images of a batch.
#
# A band of at least a vector is read from consecutive channels, and lanes are channels. So is one
# of NARROW_BAND bytes in the forward pass. A narrower one is read in place, and lanes are pixels.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.casts cimport cast_block
from base.copies cimport Plane, moved, plane
from base.numbers cimport Range, ceil_div
from base.types cimport FLOAT16, FLOAT32, FLOAT64, inexact, real
from base.views cimport View, view_of
from conv.columns cimport gather_pixels, gather_planes
from conv.windows cimport Window, input_at, window_of
from sampling.coords.geometry cimport Geometry, set_geometry
from sampling.coords.rows cimport Row, rows_plane, vectors_in
from sampling.coords.sources cimport Positions, use_written
from sampling.grad.products cimport Products, weigh
from sampling.interp.gather cimport ALONE, LAST_AXIS, Pairing, pairing_of
from sampling.weights.edges cimport edge_named
from sampling.weights.filters cimport LINEAR, Filter
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Derivatives, Stencil
from simd.tuning cimport NARROW_BAND, TILE
from simd.vectors cimport BYTES, LINE, Vec, bfloat, half, noinline, prefetch, store

cdef struct Layer:
    Geometry geometry
    Window down
    Window across
    View x  # [N, bands, H, W, band]
    View offset  # [N, 2 * offset groups * taps, Ho * Wo]
    View mask  # [N, offset groups * taps, Ho * Wo]
    int64_t itemsize  # of the type that is computed in
    int64_t taps
    int64_t band
    int64_t bands_per_group
    int64_t bands_per_offset_group
    int64_t group_outputs
    int64_t image_pixels
    int64_t pixels
    bint channel_lanes
    Pairing pairing

cdef struct Pixels:
    # A tile of output pixels. It opens each worker's scratch memory.
    Range run  # counted through the batch
    int64_t n  # the first one's image
    int count
    int64_t image[TILE]  # bytes from x to each pixel's image
    Row origin[2]  # where each pixel's first tap would lie without its offset
    # The rest is about one tap at a time.
    Positions positions
    Stencil stencil
    Row mask
    Row products[5]


cdef inline bint is_wide(int64_t band, int64_t itemsize, bint forward) noexcept nogil:
    return band * itemsize >= BYTES or (forward and band * itemsize >= NARROW_BAND)


cdef inline int set_layer(Layer* layer, cnp.ndarray x, object taps, bint forward) except -1:
    """From x and the Taps of contracts.py."""
    cdef int64_t groups = taps.groups, outputs = taps.outputs
    layer.down, layer.across = window_of(taps.down), window_of(taps.across)
    layer.x, layer.offset, layer.mask = view_of(x), view_of(taps.offset), view_of(taps.mask)
    set_geometry(&layer.geometry, &layer.x, 2, Filter(LINEAR, 2), edge_named("zeros"),
                 taps.double_positions)
    layer.itemsize = 8 if layer.x.kind == FLOAT64 else 4
    layer.taps = layer.down.taps * layer.across.taps
    layer.band = layer.x.shape[4]
    layer.bands_per_group = layer.x.shape[1] // groups
    layer.bands_per_offset_group = layer.x.shape[1] * 2 * layer.taps // layer.offset.shape[1]
    layer.group_outputs = outputs // groups
    layer.image_pixels = layer.down.outputs * layer.across.outputs
    layer.pixels = layer.x.shape[0] * layer.image_pixels
    layer.channel_lanes = (is_wide(layer.band, layer.itemsize, forward)
                           and layer.x.stride[4] == layer.x.itemsize)
    layer.pairing = pairing_of(&layer.geometry, layer.x.itemsize)
    assert layer.x.rank == 5 and layer.offset.shape[2] == layer.image_pixels
    assert layer.mask.data == NULL or 2 * layer.mask.shape[1] == layer.offset.shape[1]
    return 0


cdef inline int64_t odd_lines(int64_t nbytes) noexcept nogil:
    """A pitch for rows of this many bytes that spreads them over the cache's sets."""
    return (ceil_div(nbytes, LINE) | 1) * LINE


cdef inline void transfer_pixels(
    const Layer* layer, Range run, bint reading, Plane reals, bint doubles, const View* view,
    int64_t first, int64_t channels
) noexcept nogil:
    """Move channels between a view of [N, channel, pixel] and reals of [channel, pixel]."""
    cdef int64_t n = run.start // layer.image_pixels, pixel = run.start % layer.image_pixels
    cdef int64_t left = run.stop - run.start, count
    cdef char* start
    while left:
        count = min(left, layer.image_pixels - pixel)
        start = view.data + n * view.stride[0] + first * view.stride[1] + pixel * view.stride[2]
        noinline(cast_block)(reals, doubles, plane(start, view.stride[1], view.stride[2]), view,
                             channels, count, reading)
        reals = moved(reals, 0, count)
        n, pixel, left = n + 1, 0, left - count


cdef inline void start_pixels(const Layer* layer, Pixels* pixels, Range run) noexcept nogil:
    cdef int64_t n = run.start // layer.image_pixels, pixel = run.start % layer.image_pixels
    cdef int64_t row = pixel // layer.across.outputs, col = pixel % layer.across.outputs
    cdef int i
    pixels.n, pixels.run, pixels.count = n, run, run.stop - run.start
    for i in range(pixels.count):
        pixels.image[i] = n * layer.x.stride[0]
        if layer.geometry.double_positions:
            (<double*>&pixels.origin[0])[i] = input_at(&layer.down, row, 0)
            (<double*>&pixels.origin[1])[i] = input_at(&layer.across, col, 0)
        else:
            (<float*>&pixels.origin[0])[i] = input_at(&layer.down, row, 0)
            (<float*>&pixels.origin[1])[i] = input_at(&layer.across, col, 0)
        col += 1
        if col == layer.across.outputs:
            row, col = row + 1, 0
            if row == layer.down.outputs:
                n, row = n + 1, 0


cdef inline void add_places(
    real* offsets, const Row* origins, int64_t shift, int count
) noexcept nogil:
    """Turn a tap's offsets into its positions."""
    cdef Vec[real]* positions = <Vec[real]*>offsets
    cdef int i
    store(offsets + count, Vec[real](0))
    for i in range(vectors_in(offsets, count)):
        positions[i] = (<const Vec[real]*>origins)[i] + Vec[real](shift) + positions[i]


cdef inline const char* pixels_in(
    const Layer* layer, const Pixels* pixels, const View* view, int64_t channel
) noexcept nogil:
    return view.data + pixels.n * view.stride[0] + channel * view.stride[1] + (
        pixels.run.start - pixels.n * layer.image_pixels) * view.stride[2]


cdef inline void locate_tap(
    const Layer* layer, Pixels* pixels, int64_t band, int64_t tap, Derivatives* derivatives
) noexcept nogil:
    """Find the tap's stencil, within each pixel's image, and read its mask too."""
    cdef const Geometry* g = &layer.geometry
    cdef Positions* positions = &pixels.positions
    cdef int64_t channel = band // layer.bands_per_offset_group * layer.taps + tap
    cdef int64_t shift[2]
    cdef int a
    shift[0] = tap // layer.across.taps * layer.down.dilation
    shift[1] = tap % layer.across.taps * layer.across.dilation
    transfer_pixels(layer, pixels.run, True, rows_plane(positions.written, g.double_positions),
                    g.double_positions, &layer.offset, 2 * channel, 2)
    for a in range(2):
        if g.double_positions:
            add_places(<double*>&positions.written[a], &pixels.origin[a], shift[a], pixels.count)
        else:
            add_places(<float*>&positions.written[a], &pixels.origin[a], shift[a], pixels.count)
        positions.upcoming[a] = pixels_in(layer, pixels, &layer.offset, 2 * channel + 2 + a)
    positions.count, positions.upcoming_itemsize = pixels.count, layer.offset.itemsize
    use_written(positions, 2)
    if layer.mask.data != NULL:
        for a in range(pixels.count * layer.mask.itemsize // LINE + 1):
            prefetch(pixels_in(layer, pixels, &layer.mask, channel + 1), a * LINE)
    locate(g, positions, &pixels.stencil, derivatives)
    if layer.mask.data != NULL:
        transfer_pixels(layer, pixels.run, True, rows_plane(&pixels.mask, g.double_weights),
                        g.double_weights, &layer.mask, channel, 1)


cdef inline Products weigh_tap(const Layer* layer, Pixels* pixels) noexcept nogil:
    cdef const Row* mask = &pixels.mask if layer.mask.data != NULL else <Row*>NULL
    return weigh(&layer.geometry, &pixels.stencil, mask, pixels.products)


cdef inline const char* band_of(const Layer* layer, Pixels* pixels, int64_t band) noexcept nogil:
    """The address from which the stencil's offsets lead to the band, in each pixel's image."""
    cdef int i
    if pixels.image[0] != pixels.image[pixels.count - 1]:
        for i in range(pixels.count):
            pixels.stencil.offset[i] += pixels.image[i] - pixels.image[0]
    return layer.x.data + pixels.image[0] + band * layer.x.stride[1]


cdef inline void blend_band(
    const Layer* layer, const Stencil* stencil, Products products, const inexact* x,
    int64_t channels, Plane samples
) noexcept nogil:
    cdef const Geometry* g = &layer.geometry
    if layer.channel_lanes:
        gather_pixels(g, stencil, products, x, layer.x.stride[1], channels, samples)
    elif layer.pairing == LAST_AXIS:
        gather_planes(g, stencil, products, x, layer.x.stride[4], channels, samples, LAST_AXIS)
    else:
        gather_planes(g, stencil, products, x, layer.x.stride[4], channels, samples, ALONE)


cdef inline void sample_tap(
    const Layer* layer, Pixels* pixels, int64_t band, int64_t tap, Range channels, Plane samples
) noexcept nogil:
    """Write some of a band's channels as [pixel, channel], consecutive along the lanes."""
    cdef int64_t count = channels.stop - channels.start
    cdef const Stencil* stencil = &pixels.stencil
    locate_tap(layer, pixels, band, tap, NULL)
    cdef Products products = weigh_tap(layer, pixels)
    cdef const char* x = band_of(layer, pixels, band) + channels.start * layer.x.stride[4]
    if layer.x.kind == FLOAT32:
        noinline(blend_band[float])(layer, stencil, products, <const float*>x, count, samples)
    elif layer.x.kind == FLOAT64:
        noinline(blend_band[double])(layer, stencil, products, <const double*>x, count, samples)
    elif layer.x.kind == FLOAT16:
        noinline(blend_band[half])(layer, stencil, products, <const half*>x, count, samples)
    else:
        noinline(blend_band[bfloat])(layer, stencil, products, <const bfloat*>x, count, samples)


cdef inline Plane sample_panel(
    const Layer* layer, char* memory, int64_t pixels, int64_t depth
) noexcept nogil:
    """Lay out room for sample_tap. It takes odd_lines(pixels or depth) for each of the other."""
    if layer.channel_lanes:
        return plane(memory, odd_lines(depth * layer.itemsize), layer.itemsize)
    return plane(memory, layer.itemsize, odd_lines(pixels * layer.itemsize))


cdef inline int64_t panel_bytes(const Layer* layer, int64_t pixels, int64_t depth) noexcept nogil:
    cdef Plane panel = sample_panel(layer, NULL, pixels, depth)
    return pixels * panel.row if layer.channel_lanes else depth * panel.col
