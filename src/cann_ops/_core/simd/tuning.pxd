# The tuning constants of all kernels. Where a comment states a bound, the code depends on it.

# These differ between CPU levels, and are defined in each level's header.
cdef extern from "simd/level.h" namespace "simd::tuning":
    enum:
        MR  # rows of the matrix product's register tile
        NR_VECTORS  # columns of that tile, in vectors
        MC  # pixels in a task of deformable convolution; at most TILE
        KC  # depth of such a task's panel
        NC  # output channels of such a task

cdef enum:
    TASKS_PER_THREAD = 8  # unless a kernel has a reason for another number

    # Copies and casts
    LONG_ROW = 2048  # row bytes from which aligning the stores pays
    PREFETCH_BYTES = 2048  # prefetch distance
    CAST_LINES = 128  # cache lines in a block that changes both layout and type
    PIECE_LINES = 256  # cache lines of a result that are buffered before they are streamed
    COPY_TASK_BYTES = 262144
    COPY_BLOCK_LINES = 256  # cache lines in a block of a strided copy
    MIN_BLOCK_ROWS = 4  # fewer are not worth a transposing block
    SHORT_RUN = 256  # a run of up to this many bytes, contiguous in both arrays, is one element

    # pack
    PACK_BLOCK_BYTES = 4096  # block size when strips are narrow
    PACK_BLOCK_ROWS = 16  # minimum rows in a block, to amortise the call for each narrow strip
    TRANSPOSED_STRIPS = 64  # maximum strips in a transposed block
    WIDE_STRIP = 512  # bytes
    SMALL_ARRAY = 16384  # bytes up to which an irregular input is copied without calling Python

    # im2col and col2im
    UNFOLD_TASK_BYTES = 131072
    UNFOLD_BLOCK_BYTES = 24576  # bytes of small planes that go through all the taps together
    FOLD_PIXELS = 4096  # pixels in a block of col2im

    # Sampling
    TILE = 512  # maximum points in a tile; a multiple of 64
    TILES_PER_TASK = 128  # for one channel; fewer with more channels
    CHANNELS_PER_TASK = 1024
    CHANNEL_GROUP = 64  # minimum channels in a task that shares its tile; at least a vector's lanes
    TRIM_FROM = 256  # out-of-bounds corners from which it pays to trim a tile
    FEW_POINTS = 32  # in a tile this small, finding the interior costs more than it saves
    SUPERTILE = 12  # tiles down a supertile of a volume
    IMAGE_SUPERTILE = 64  # the same for an image, where no later plane reuses the input
    SQUARE_TILE = 16  # tile width if the field is contiguous down columns; whole vectors
    STAGED_ROWS = 8  # channels staged at a time, when lanes are points
    QUADS_BELOW = 16  # channels below which quads beat channel lanes for a planar output
    PREFETCH_SPACING = 4  # one point in this many prefetches; twice as many in a float volume
    ROWS_AHEAD = 2  # output rows, beyond the next tile if there is one, whose input is prefetched
    POINTS_AHEAD = 4  # prefetch distance for scattered points

    # The row sampler
    BAND_ROWS = 64  # maximum rows in a band; whole vectors at any level
    VOLUME_BAND_ROWS = 20  # fewer, so that the next plane finds its input in the cache
    BAND_PLANES = 4  # channels that share a row's offsets and weights
    BAND_TASK = 524288  # maximum points in a task
    SHORTEST_RUN = 16  # A shorter interior joins the rim. At least a vector at any level.

    # Gradients of sampling
    GRADIENT_TILE = 256  # maximum points in a tile; at most TILE
    GRADIENT_TILES_PER_TASK = 16
    SCATTER_WAYS = 4  # parts of a tile whose points are interleaved
    SCATTERED_PLANES = 4  # channels scattered at a time; more would conflict in the cache

    # The spline prefilter
    STRIP_VECTORS = 4  # independent recursions, which hide each other's latency
    STRIPS_AHEAD = 2  # prefetch distance
    PREFILTER_TASK = 262144  # elements in a task

    # Separable resampling
    SUMMED_VECTORS = 4  # vectors of a row that are summed at a time
    TILE_TERMS = 8192  # maximum columns times taps in a tile
    SPARSE_COLUMNS = 32  # columns in a tile whose first column has widely separated taps
    SKIPPED_COLUMNS = 32  # step of the coarse search for a tile's last column
    PLANE_ROWS = 64  # maximum rows in a task, so that the next plane finds its input in the cache
    SEPARABLE_TASK = 4194304  # multiplications in a task
    COMPARED_ROW = 256  # elements in a tile's row, when each class's sums are compared
    BYTE_TILE = 4096  # bytes of a row, read or written, after which a tile of bytes ends
    PICKED_BYTES = 8192  # bytes of a row that a task picks
    PICK_TASK_BYTES = 2097152

    # Passes along one axis
    CORRELATED_AT_ONCE = 1024  # sums that are buffered before they are written
    CORRELATION_TASK = 8388608  # multiplications in a task
    STAGED_BYTES = 768  # of a row, read or written, in a transposed tile
    PASS_ROW = 4096  # bytes of a row in a task that reads it in place

    # Halving
    HALVED_BYTES = 2048  # of a result's row in a task
    HALVING_TASK = 1048576  # result bytes in a task

    # Votes by area
    FEW_LABELS = 8  # labels in a footprint up to which linear search beats a hash table
    MAJORITY_COLUMNS = 512  # maximum columns in a task
    MAJORITY_TASK = 262144  # input pixels in a task

    # Missing values
    HOLES_BLOCK = 512  # elements in a block; as doubles they must fit in CAST_LINES
    HOLES_TASK = 262144

    # Deformable convolution
    MIN_TASK_PIXELS = 24  # below this many pixels a task, tasks are split by channel instead
    UNROLLED = 4  # vectors of channels
    NARROW_BAND = 32  # minimum bytes of channels for using channel lanes on a wider vector
    PIXELS_AHEAD = 6  # prefetch distance

    # Gradients of deformable convolution
    GRADIENT_PIXELS = 96  # pixels in a tile; at most TILE
    GRADIENT_TILE_BYTES = 1048576  # a limit, which gives tiles of many channels fewer pixels
    TASK_COLUMNS = 96  # (tap, channel) pairs in a task of the weight gradient, if there are many
    TASK_OUTPUTS = 256
    BIAS_PIXELS = 128  # pixels summed at a time; at most TILE

    # Deformable attention
    ATTENTION_TILE = 192  # maximum points in a tile
    ATTENTION_ROWS_BYTES = 8192  # maximum bytes of a tile's channel rows, unless one row is longer
    ATTENTION_PREFETCH = 256  # bytes prefetched from each row of the next tile
    ATTENTION_TASK = 4194304  # maximum points times channels in a task
    POINT_CHANNELS = 16  # channels that cost about as much as locating one point

    # affine_grid
    GRID_PIECE = 3072  # maximum points, which bounds a sum's rounding; whole vectors at any level
    GRID_TASK_PIECES = 128  # maximum pieces in a task
