# Note [Deformable convolution]
#
# The input channels are split into bands, each within one weight group and one offset group. One
# kernel tap of one band, over a tile of output pixels, is a 2-D bilinear sampling: the offsets give
# the positions, and the mask is multiplied into the weights. A tile may span images of the batch.
#
# With `channel_lanes`, the sampling is vectorised over a band's channels, which are contiguous.
# Otherwise it is vectorised over pixels. The caller chooses, and packs x and the weights to match.

cimport numpy as cnp
from libc.stdint cimport int64_t

from base.copies cimport subview, view2d
from base.numbers cimport Range, ceil_div
from base.types cimport FLOAT16, FLOAT32, FLOAT64, inexact, real
from base.views cimport View, View2D, view_of
from cann_ops._core.runtime.routines cimport routines
from conv.columns cimport gather_pixels, gather_planes
from conv.windows cimport Window, input_at, window_of
from sampling.coords.geometry cimport Geometry, SampleParams, default_params, set_geometry
from sampling.coords.positions cimport Positions, use_written
from sampling.coords.rows cimport Row, rows_view, vectors_in
from sampling.grad.products cimport Products, weigh
from sampling.interp.gather cimport LAST_AXIS, SINGLE, LoadPattern, load_pattern
from sampling.weights.locate cimport locate
from sampling.weights.stencil cimport Derivatives, Stencil
from simd.tuning cimport TILE
from simd.vectors cimport CACHE_LINE, Vec, bfloat, half, noinline, prefetch, store

cdef struct Layer:
    Geometry geometry
    Window down
    Window across
    View x  # [N, bands, H, W, band]
    View offset  # [N, 2 * offset groups * taps, Ho * Wo]
    View mask  # [N, offset groups * taps, Ho * Wo]
    int64_t itemsize  # of the compute type
    int64_t taps
    int64_t band  # channels
    int64_t bands_per_group
    int64_t bands_per_offset_group
    int64_t group_outputs
    int64_t image_pixels
    int64_t pixels
    bint channel_lanes
    LoadPattern pattern

cdef struct PixelTile:
    # A tile of output pixels, held at the start of each worker's scratch memory.
    Range pixels  # numbered through the whole batch
    int64_t n  # the image of the first pixel
    int count
    int64_t image[TILE]  # bytes from x to each pixel's image
    Row origin[2]  # where each pixel's first tap would lie without its offset
    # These are overwritten for each kernel tap.
    Positions positions
    Stencil stencil
    Row mask
    Row products[5]

cdef struct Buffer:
    # The layout of a matrix in each worker's scratch memory, in bytes.
    int64_t start
    int64_t stop
    int64_t row
    int64_t col


cdef inline int set_layer(Layer* layer, cnp.ndarray x, bint channel_lanes, object taps) except -1:
    """Fill the layer from x and the DeformParams of contracts.py."""
    cdef int64_t groups = taps.groups, outputs = taps.outputs
    layer.down, layer.across = window_of(taps.down), window_of(taps.across)
    layer.x, layer.offset, layer.mask = view_of(x), view_of(taps.offset), view_of(taps.mask)
    cdef SampleParams sampling = default_params("linear", "zeros", taps.double_positions, False)
    set_geometry(&layer.geometry, &layer.x, 2, &sampling)
    layer.itemsize = 8 if layer.x.kind == FLOAT64 else 4
    layer.taps = layer.down.taps * layer.across.taps
    layer.band = layer.x.shape[4]
    layer.bands_per_group = layer.x.shape[1] // groups
    layer.bands_per_offset_group = layer.x.shape[1] * 2 * layer.taps // layer.offset.shape[1]
    layer.group_outputs = outputs // groups
    layer.image_pixels = layer.down.outputs * layer.across.outputs
    layer.pixels = layer.x.shape[0] * layer.image_pixels
    layer.channel_lanes = channel_lanes
    layer.pattern = load_pattern(&layer.geometry, layer.x.itemsize)
    assert not channel_lanes or layer.x.stride[4] == layer.x.itemsize
    assert layer.x.rank == 5 and layer.offset.shape[2] == layer.image_pixels
    assert layer.mask.data == NULL or 2 * layer.mask.shape[1] == layer.offset.shape[1]
    return 0


cdef inline Buffer buffer_at(
    const Layer* layer, int64_t start, int64_t rows, int64_t cols, bint row_major
) noexcept:
    """The pitch is an odd number of cache lines, which avoids cache set conflicts between rows."""
    cdef int64_t nbytes = (cols if row_major else rows) * layer.itemsize
    cdef int64_t pitch = (ceil_div(nbytes, CACHE_LINE) | 1) * CACHE_LINE
    if row_major:
        return Buffer(start, start + rows * pitch, pitch, layer.itemsize)
    return Buffer(start, start + cols * pitch, layer.itemsize, pitch)


cdef inline View2D matrix_in(char* scratch, Buffer buffer) noexcept nogil:
    return view2d(scratch + buffer.start, buffer.row, buffer.col)


cdef inline void transfer_pixels(
    const Layer* layer, Range pixels, bint reading, View2D reals, bint doubles, const View* view,
    int64_t first, int64_t channels
) noexcept nogil:
    """Copy and cast between a view [N, channel, pixel] and the matrix `reals` [channel, pixel]."""
    cdef int64_t n = pixels.start // layer.image_pixels, pixel = pixels.start % layer.image_pixels
    cdef int64_t left = pixels.stop - pixels.start, count
    cdef char* start
    while left:
        count = min(left, layer.image_pixels - pixel)
        start = view.data + n * view.stride[0] + first * view.stride[1] + pixel * view.stride[2]
        routines.cast_block(reals, doubles, view2d(start, view.stride[1], view.stride[2]), view,
                            channels, count, reading)
        reals = subview(reals, 0, count)
        n, pixel, left = n + 1, 0, left - count


cdef inline void start_tile(const Layer* layer, PixelTile* tile, Range pixels) noexcept nogil:
    cdef int64_t n = pixels.start // layer.image_pixels, pixel = pixels.start % layer.image_pixels
    cdef int64_t row = pixel // layer.across.outputs, col = pixel % layer.across.outputs
    cdef int i
    tile.n, tile.pixels, tile.count = n, pixels, pixels.stop - pixels.start
    for i in range(tile.count):
        tile.image[i] = n * layer.x.stride[0]
        if layer.geometry.double_positions:
            (<double*>&tile.origin[0])[i] = input_at(&layer.down, row, 0)
            (<double*>&tile.origin[1])[i] = input_at(&layer.across, col, 0)
        else:
            (<float*>&tile.origin[0])[i] = input_at(&layer.down, row, 0)
            (<float*>&tile.origin[1])[i] = input_at(&layer.across, col, 0)
        col += 1
        if col == layer.across.outputs:
            row, col = row + 1, 0
            if row == layer.down.outputs:
                n, row = n + 1, 0


cdef inline void add_origins(
    real* offsets, const Row* origins, int64_t shift, int count
) noexcept nogil:
    """Convert a tap's offsets to positions, in place."""
    cdef Vec[real]* positions = <Vec[real]*>offsets
    cdef int i
    store(offsets + count, Vec[real](0))
    for i in range(vectors_in(offsets, count)):
        positions[i] = (<const Vec[real]*>origins)[i] + Vec[real](shift) + positions[i]


cdef inline const char* tile_address(
    const Layer* layer, const PixelTile* tile, const View* view, int64_t channel
) noexcept nogil:
    return view.data + tile.n * view.stride[0] + channel * view.stride[1] + (
        tile.pixels.start - tile.n * layer.image_pixels) * view.stride[2]


cdef inline void locate_tap(
    const Layer* layer, PixelTile* tile, int64_t band, int64_t tap, Derivatives* derivatives
) noexcept nogil:
    """Compute the tap's stencil, relative to each pixel's own image, and load its mask."""
    cdef const Geometry* g = &layer.geometry
    cdef Positions* positions = &tile.positions
    cdef int64_t channel = band // layer.bands_per_offset_group * layer.taps + tap
    cdef int64_t shift[2]
    cdef int a
    shift[0] = tap // layer.across.taps * layer.down.dilation
    shift[1] = tap % layer.across.taps * layer.across.dilation
    transfer_pixels(layer, tile.pixels, True, rows_view(positions.written, g.double_positions),
                    g.double_positions, &layer.offset, 2 * channel, 2)
    for a in range(2):
        if g.double_positions:
            add_origins(<double*>&positions.written[a], &tile.origin[a], shift[a], tile.count)
        else:
            add_origins(<float*>&positions.written[a], &tile.origin[a], shift[a], tile.count)
        positions.next_field[a] = tile_address(layer, tile, &layer.offset, 2 * channel + 2 + a)
    positions.count, positions.next_itemsize = tile.count, layer.offset.itemsize
    use_written(positions, 2)
    if layer.mask.data != NULL:
        for a in range(tile.count * layer.mask.itemsize // CACHE_LINE + 1):
            prefetch(tile_address(layer, tile, &layer.mask, channel + 1), a * CACHE_LINE)
    locate(g, positions, &tile.stencil, derivatives)
    if layer.mask.data != NULL:
        transfer_pixels(layer, tile.pixels, True, rows_view(&tile.mask, g.double_weights),
                        g.double_weights, &layer.mask, channel, 1)


cdef inline Products corner_weights(const Layer* layer, PixelTile* tile) noexcept nogil:
    cdef const Row* mask = &tile.mask if layer.mask.data != NULL else <Row*>NULL
    return weigh(&layer.geometry, &tile.stencil, mask, tile.products)


cdef inline const char* band_origin(const Layer* layer, PixelTile* tile,
                                    int64_t band) noexcept nogil:
    """Make the stencil's offsets relative to the tile's first image, and return the band there."""
    cdef int i
    if tile.image[0] != tile.image[tile.count - 1]:
        for i in range(tile.count):
            tile.stencil.offset[i] += tile.image[i] - tile.image[0]
    return layer.x.data + tile.image[0] + band * layer.x.stride[1]


cdef inline void blend_band(
    const Layer* layer, const Stencil* stencil, Products products, const inexact* x,
    int64_t channels, View2D samples
) noexcept nogil:
    cdef const Geometry* g = &layer.geometry
    if layer.channel_lanes:
        gather_pixels(g, stencil, products, x, layer.x.stride[1], channels, samples)
    elif layer.pattern == LAST_AXIS:
        gather_planes(g, stencil, products, x, layer.x.stride[4], channels, samples, LAST_AXIS)
    else:
        gather_planes(g, stencil, products, x, layer.x.stride[4], channels, samples, SINGLE)


cdef inline void sample_tap(
    const Layer* layer, PixelTile* tile, int64_t band, int64_t tap, Range channels, View2D samples
) noexcept nogil:
    """Sample channels of a band into [pixel, channel], whose vectorised axis is contiguous."""
    cdef int64_t count = channels.stop - channels.start
    cdef const Stencil* stencil = &tile.stencil
    locate_tap(layer, tile, band, tap, NULL)
    cdef Products products = corner_weights(layer, tile)
    cdef const char* x = band_origin(layer, tile, band) + channels.start * layer.x.stride[4]
    if layer.x.kind == FLOAT32:
        noinline(blend_band[float])(layer, stencil, products, <const float*>x, count, samples)
    elif layer.x.kind == FLOAT64:
        noinline(blend_band[double])(layer, stencil, products, <const double*>x, count, samples)
    elif layer.x.kind == FLOAT16:
        noinline(blend_band[half])(layer, stencil, products, <const half*>x, count, samples)
    else:
        noinline(blend_band[bfloat])(layer, stencil, products, <const bfloat*>x, count, samples)
