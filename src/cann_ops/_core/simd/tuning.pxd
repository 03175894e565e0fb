# Every number that a kernel was tuned by. Keep each within any bound that stands beside it.
#
# Those that differ between CPU levels stand in the level's own header.


cdef extern from "simd/level.h" namespace "simd::tuning":
    enum:
        MR  # rows of the matrix product's register tile
        NR_VECTORS  # its columns, in vectors
        MC  # pixels of a deformable task, at most TILE
        KC  # depth of its panel
        NC  # its output channels

cdef enum:
    TASKS_PER_THREAD = 8  # when a kernel is free to choose

    # Copies and casts
    LONG_ROW = 2048  # bytes from which aligning the stores pays
    FETCH_AHEAD = 2048  # bytes
    CAST_LINES = 128  # of a block that changes both layout and type
    PIECE_LINES = 256  # of a result that are built at a time, to be streamed
    COPY_TASK_BYTES = 262144
    COPY_BLOCK_LINES = 256
    FEWEST_ROWS = 4  # that repay a transposition
    SHORT_RUN = 256  # bytes up to which a run that both arrays share counts as one element

    # pack
    PACK_BLOCK_BYTES = 4096  # when strips are narrow
    PACK_BLOCK_ROWS = 16  # at least, so that a narrow strip repays its call
    TRANSPOSED_STRIPS = 64  # in a block, at most
    WIDE_STRIP = 512  # bytes
    SMALL_ARRAY = 16384  # bytes up to which an awkward input is copied without Python

    # im2col and col2im
    UNFOLD_TASK_BYTES = 131072
    UNFOLD_BLOCK_BYTES = 24576  # of small planes that are taken through the taps together
    FOLD_PIXELS = 4096  # in a block

    # Sampling
    TILE = 512  # points, at most; a multiple of 64
    TILES_PER_TASK = 128  # of one channel
    CHANNELS_PER_TASK = 1024
    CHANNEL_GROUP = 64  # the fewest that a tile is shared out by; at least a vector's lanes
    TRIM_FROM = 256  # corners that lie outside, from which a tile is cut short
    FEW_POINTS = 32  # of a tile, up to which looking for its interior costs more than it saves
    SWATH = 12  # tiles
    IMAGE_SWATH = 64  # when there is no further plane to find them in the cache
    SQUARE_TILE = 16  # columns, if the field is consecutive down them; whole vectors
    STAGED_ROWS = 8  # channels staged at a time, when lanes are points
    QUADS_BELOW = 16  # channels
    FETCH_SPACING = 4  # points, of which one fetches for the next tile; half that in a float volume
    ROWS_AHEAD = 2  # beyond the next tile, at which it fetches
    POINTS_AHEAD = 4  # whose windows are fetched meanwhile

    # Its gradients
    GRADIENT_TILE = 256  # points, at most TILE
    GRADIENT_TILES_PER_TASK = 16
    STRANDS = 4
    SCATTERED_PLANES = 4  # channels at a time; more would share too few sets of the cache

    # The spline prefilter
    STRIP_VECTORS = 4  # recursions side by side, which hide each other's latency
    STRIPS_AHEAD = 2  # whose elements are fetched meanwhile
    PREFILTER_TASK = 262144  # elements

    # Separable resampling
    SUMMED_VECTORS = 4  # of a row, at a time
    TURNED_VECTORS = 2  # of lines that are transposed together
    TILE_TERMS = 8192  # columns times taps, at most
    STRAY_COLUMNS = 32  # in a tile that starts with one whose taps lie far apart
    SKIPPED_COLUMNS = 32  # at a time, in looking for a tile's end
    PLANE_ROWS = 64  # in a task, so that the next plane finds its input in the cache
    SEPARABLE_TASK = 4194304  # products
    PICKED_BYTES = 8192  # of a row, at a time
    PICK_TASK_BYTES = 2097152

    # Votes by area
    FEW_LABELS = 8  # in a footprint, up to which a search is faster than a hash table
    MAJORITY_COLUMNS = 512  # of a task, at most
    MAJORITY_TASK = 262144  # pixels

    # Missing values
    HOLES_BLOCK = 512  # elements; no more than CAST_LINES hold of doubles
    HOLES_TASK = 262144

    # Deformable convolution
    FEWEST_PIXELS = 24  # of a task, below which tasks are found by splitting channels instead
    UNROLLED = 4  # vectors of channels
    NARROW_BAND = 32  # bytes of channels that repay taking the lanes of a wider vector
    PIXELS_AHEAD = 6  # whose windows are fetched meanwhile

    # Its gradients
    GRADIENT_PIXELS = 96  # of a tile, at most TILE
    GRADIENT_TILE_BYTES = 1048576  # at most, so tiles of very many channels have fewer pixels
    TASK_COLUMNS = 96  # (tap, channel) pairs of the weights' gradient, if tasks are plenty
    TASK_OUTPUTS = 256
    BIAS_PIXELS = 128  # summed at a time, at most TILE

    # Deformable attention
    ATTENTION_TILE = 192  # points, at most
    ATTENTION_ROWS_BYTES = 8192  # of a tile's rows of channels, unless one is longer
    ATTENTION_FETCHED = 256  # bytes of each row of the next tile that are fetched meanwhile
    ATTENTION_TASK = 4194304  # points times channels, at most
    POINT_CHANNELS = 16  # that cost about as much as a point's geometry

    # affine_grid
    GRID_PIECE = 3072  # points, at most, which bounds a sum's rounding; whole vectors at any level
    GRID_TASK_PIECES = 128  # at most
