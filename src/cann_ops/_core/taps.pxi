# Note [Deformable convolution]
#
# Input channels are cut into bands that share one weight group and one offset group. One tap of
# one band, over a tile of output pixels, is a 2-D sampling: the offsets are one more source of
# coordinates, and the mask is folded into the weights. Tiles run on across the images of a batch.
#
# A band of at least a vector is read from consecutive channels, and lanes are channels. A narrower
# one is read in place, and lanes are pixels.

cdef enum:
    TILE = 128

include "geometry.pxi"
include "corners.pxi"
include "products.pxi"
include "columns.pxi"

cdef struct Layer:
    Geometry geometry
    Window down
    Window across
    View x  # [N, bands, H, W, band]
    View offset  # [N, 2 * offset groups * taps, Ho * Wo]
    View mask  # [N, offset groups * taps, Ho * Wo]
    int64_t size  # of the type that is computed in
    int64_t taps
    int64_t band
    int64_t bands_per_group
    int64_t bands_per_offset_group
    int64_t group_outputs
    int64_t image_pixels
    int64_t pixels
    bint channel_lanes
    Pairing pairing
    char* scratch
    int64_t scratch_bytes  # for each worker

cdef struct Pixels:
    Run run  # counted through the batch
    int64_t n  # the first one's image
    Line corner[2][ROW_LINES]  # where each pixel's window starts
    int64_t image[TILE]  # bytes from x to each pixel's image
    Tile tile


cdef void set_layer(
    Layer* layer, cnp.ndarray x, cnp.ndarray offset, cnp.ndarray mask, tuple settings
) except *:
    cdef int64_t groups, outputs
    cdef bint double_positions
    down, across, groups, outputs, double_positions = settings
    layer.down, layer.across = window_of(down), window_of(across)
    layer.x, layer.offset, layer.mask = view_of(x), view_of(offset), view_of(mask)
    set_geometry(&layer.geometry, 2, layer.x.shape + 2, layer.x.stride + 2, LINEAR, ZEROS, PIXELS)
    set_precision(&layer.geometry, layer.x.kind == FLOAT64, double_positions)
    layer.size = 8 if layer.x.kind == FLOAT64 else 4
    layer.taps = layer.down.taps * layer.across.taps
    layer.band = layer.x.shape[4]
    layer.bands_per_group = layer.x.shape[1] // groups
    layer.bands_per_offset_group = layer.x.shape[1] * 2 * layer.taps // layer.offset.shape[1]
    layer.group_outputs = outputs // groups
    layer.image_pixels = layer.down.outputs * layer.across.outputs
    layer.pixels = layer.x.shape[0] * layer.image_pixels
    layer.channel_lanes = layer.band * layer.size >= BYTES and layer.x.stride[4] == layer.x.size
    layer.pairing = LAST_AXIS if pairing_of(&layer.geometry, layer.x.size) == LAST_AXIS else ALONE


cdef object reserve_scratch(Layer* layer, int64_t size, int threads):
    """Give each worker `size` bytes, for as long as the returned array lives."""
    layer.scratch_bytes = round_up(size, LINE)
    cdef cnp.npy_intp total = layer.scratch_bytes * threads + LINE
    cdef cnp.ndarray memory = cnp.PyArray_EMPTY(1, &total, cnp.NPY_UINT8, 0)
    layer.scratch = cnp.PyArray_BYTES(memory)
    layer.scratch += -<size_t>layer.scratch % LINE
    return memory


cdef inline int64_t odd_lines(int64_t length) noexcept nogil:
    """A pitch for rows of this many bytes that spreads them over the cache's sets."""
    return (ceil_div(length, LINE) | 1) * LINE


cdef void transfer_pixels(
    const Layer* layer, Run run, bint reading, Plane reals, bint doubles, const View* view,
    int64_t first, int64_t channels
) noexcept nogil:
    """Move channels between a view of [N, channel, pixel] and reals of [channel, pixel]."""
    cdef int64_t n = run.start // layer.image_pixels, pixel = run.start % layer.image_pixels
    cdef int64_t left = run.stop - run.start, count
    while left:
        count = min(left, layer.image_pixels - pixel)
        cast_block(reals, doubles,
                   plane(view.data + n * view.stride[0] + first * view.stride[1]
                         + pixel * view.stride[2], view.stride[1], view.stride[2]),
                   view, channels, count, reading)
        reals = moved(reals, 0, count)
        n, pixel, left = n + 1, 0, left - count


cdef void start_pixels(const Layer* layer, Pixels* pixels, Run run) noexcept nogil:
    cdef int64_t n = run.start // layer.image_pixels, pixel = run.start % layer.image_pixels
    cdef int64_t row = pixel // layer.across.outputs, col = pixel % layer.across.outputs
    cdef int i
    pixels.n, pixels.run, pixels.tile.count = n, run, run.stop - run.start
    for i in range(pixels.tile.count):
        pixels.image[i] = n * layer.x.stride[0]
        if layer.geometry.double_positions:
            (<double*>pixels.corner[0])[i] = input_at(&layer.down, row, 0)
            (<double*>pixels.corner[1])[i] = input_at(&layer.across, col, 0)
        else:
            (<float*>pixels.corner[0])[i] = input_at(&layer.down, row, 0)
            (<float*>pixels.corner[1])[i] = input_at(&layer.across, col, 0)
        col += 1
        if col == layer.across.outputs:
            row, col = row + 1, 0
            if row == layer.down.outputs:
                n, row = n + 1, 0


cdef inline void add_places(
    Tile* tile, real* row, const Line* corners, int64_t shift
) noexcept nogil:
    cdef Vec[real]* positions = <Vec[real]*>row
    cdef int i
    for i in range(vectors_in(tile, row)):
        positions[i] = (<const Vec[real]*>corners)[i] + Vec[real](shift) + positions[i]


cdef inline const char* pixels_in(
    const Layer* layer, const Pixels* pixels, const View* view, int64_t channel
) noexcept nogil:
    return view.data + pixels.n * view.stride[0] + channel * view.stride[1] + (
        pixels.run.start - pixels.n * layer.image_pixels) * view.stride[2]


cdef void locate_tap(
    const Layer* layer, const Geometry* g, Pixels* pixels, int64_t band, int64_t tap
) noexcept nogil:
    """Find the tap's windows within their images, and read its mask too."""
    cdef Tile* tile = &pixels.tile
    cdef int64_t channel = band // layer.bands_per_offset_group * layer.taps + tap
    cdef int64_t shift[2]
    cdef int a
    shift[0] = tap // layer.across.taps * layer.down.dilation
    shift[1] = tap % layer.across.taps * layer.across.dilation
    transfer_pixels(layer, pixels.run, True,
                    plane(tile.position, ROW_BYTES, 8 if g.double_positions else 4),
                    g.double_positions, &layer.offset, 2 * channel, 2)
    for a in range(2):
        if g.double_positions:
            add_places(tile, <double*>tile.position[a], pixels.corner[a], shift[a])
        else:
            add_places(tile, <float*>tile.position[a], pixels.corner[a], shift[a])
    tile.mapped, tile.upcoming_size = False, layer.offset.size
    for a in range(2):
        tile.field[a] = <const char*>tile.position[a]
        tile.upcoming[a] = pixels_in(layer, pixels, &layer.offset, 2 * channel + 2 + a)
    if layer.mask.data != NULL:
        for a in range(tile.count * layer.mask.size // LINE + 1):
            prefetch(pixels_in(layer, pixels, &layer.mask, channel + 1), a * LINE)
    locate(g, tile)
    if layer.mask.data != NULL:
        transfer_pixels(layer, pixels.run, True, plane(tile.mask, ROW_BYTES, layer.size),
                        g.double_weights, &layer.mask, channel, 1)


cdef inline const char* band_of(const Layer* layer, Pixels* pixels, int64_t band) noexcept nogil:
    """The address from which the tile's offsets lead to the band, in each pixel's image."""
    cdef int i
    if pixels.image[0] != pixels.image[pixels.tile.count - 1]:
        for i in range(pixels.tile.count):
            pixels.tile.offset[i] += pixels.image[i] - pixels.image[0]
    return layer.x.data + pixels.image[0] + band * layer.x.stride[1]


cdef void blend_band(
    const Layer* layer, const Tile* tile, const Corners* products, const stored* x,
    int64_t channels, Plane samples
) noexcept nogil:
    cdef const Geometry* g = &layer.geometry
    if layer.channel_lanes:
        gather_pixels(g, tile, products, x, layer.x.stride[1], channels, samples)
    elif layer.pairing == LAST_AXIS:
        gather_planes(g, tile, products, x, layer.x.stride[4], channels, samples, LAST_AXIS)
    else:
        gather_planes(g, tile, products, x, layer.x.stride[4], channels, samples, ALONE)


cdef void sample_tap(
    const Layer* layer, Pixels* pixels, int64_t band, int64_t tap, Run channels, Plane samples
) noexcept nogil:
    """Write some of a band's channels as [pixel, channel], consecutive along the lanes."""
    cdef int64_t count = channels.stop - channels.start
    cdef Corners products
    locate_tap(layer, &layer.geometry, pixels, band, tap)
    weigh(&layer.geometry, &pixels.tile, layer.mask.data != NULL, &products)
    cdef const char* x = band_of(layer, pixels, band) + channels.start * layer.x.stride[4]
    if layer.x.kind == FLOAT32:
        blend_band(layer, &pixels.tile, &products, <const float*>x, count, samples)
    elif layer.x.kind == FLOAT64:
        blend_band(layer, &pixels.tile, &products, <const double*>x, count, samples)
    elif layer.x.kind == FLOAT16:
        blend_band(layer, &pixels.tile, &products, <const half*>x, count, samples)
    else:
        blend_band(layer, &pixels.tile, &products, <const bfloat*>x, count, samples)


cdef inline Plane sample_panel(
    const Layer* layer, char* memory, int64_t pixels, int64_t depth
) noexcept nogil:
    """Lay out room for sample_tap. It takes odd_lines(pixels or depth) for each of the other."""
    if layer.channel_lanes:
        return plane(memory, odd_lines(depth * layer.size), layer.size)
    return plane(memory, layer.size, odd_lines(pixels * layer.size))


cdef inline int64_t panel_bytes(const Layer* layer, int64_t pixels, int64_t depth) noexcept nogil:
    cdef Plane panel = sample_panel(layer, NULL, pixels, depth)
    return pixels * panel.row if layer.channel_lanes else depth * panel.col
