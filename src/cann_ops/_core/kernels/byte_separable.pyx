"""Separable resampling of an image's bytes, in integers.

    x --rows--> a group of rows --transpose--> a vector a byte --columns--> --transpose--> out

The horizontal pass has rows as lanes, so it serves any number and order of channels alike. Between
the passes a value has 16 bits: its distance from 128, with SPARE_BITS of fraction. A row of x is
read in blocks of one vector, and only the blocks that some column needs.
"""

from libc.stdint cimport int32_t, int64_t, uint16_t, uint32_t
from libc.string cimport memcpy
from libcpp.vector cimport vector

from base.copies cimport copy_2d, view2d
from base.numbers cimport Range, ceil_div, range_of
from base.tasks cimport Worker, interrupted, per_task, run_tasks
from cann_ops._core.runtime.dispatch cimport kernels
from plan.calls cimport BYTE_HEADER, ByteSeparableCall, ByteTable
from separable.job cimport pitch_for
from separable.loops cimport Offsets, offsets_at
from separable.sums cimport MAX_TAPS
from simd.tuning cimport BYTE_TILE, SEPARABLE_TASK
from simd.vectors cimport (
    BYTES, Words, dot_pairs, load_words, pack_halves, prefetch, shift_signed, store_words,
    transpose, transpose_to_bytes, zip_bytes, zip_halves
)

cdef enum:
    GROUP = BYTES >> 1  # rows, which are the 16-bit lanes of a vector
    SPARE_BITS = 7
    EARLY_BITS = 6  # dropped from each product, where many taps would overflow their sum

cdef struct Tile:
    Range columns
    Range blocks
    int64_t reach  # the end of the highest block

cdef struct Job:
    const ByteSeparableCall* call
    const int64_t* blocks  # their offsets from the first pixel of a row
    const int32_t* slots  # [column, tap]: the offset of a pixel's vector among its tile's
    const Tile* tiles
    int64_t tile_count
    int64_t pitch  # bytes between the rows of a group
    int64_t rows_per_task  # of all the items together

cdef struct Row:  # of the result
    const char* x  # its item
    char* out
    int64_t index


cdef inline int64_t pairs_in(const ByteTable* table) noexcept nogil:
    return (table.taps + 1) // 2


cdef inline void sum_blocks(
    char* target, const char** rows, const uint32_t* weights, const int64_t* blocks, int64_t count,
    int fill, int64_t ahead, const int pairs
) noexcept nogil:
    """The vertical pass. Each block gives two vectors: its even eights of bytes, then its odd."""
    cdef int bits = weights[0] - SPARE_BITS, k, pair
    # Half a level is added here, for the final rounding.
    cdef Words start = Words((1 << (bits - 1)) - (255 << (weights[0] - 1)) + fill * <int>weights[1])
    cdef Words sums[4]
    cdef Words values[4]
    cdef int64_t i, at
    for i in range(count):
        at = blocks[i]
        for k in range(4):
            sums[k] = start
        for pair in range(pairs):
            # A cache line holds two blocks, so the pair's rows take turns.
            prefetch(rows[2 * pair + i % 2] + ahead, at)
            zip_bytes(values, load_words(<const uint32_t*>(rows[2 * pair] + at)),
                      load_words(<const uint32_t*>(rows[2 * pair + 1] + at)))
            for k in range(4):
                sums[k] = sums[k] + dot_pairs(values[k], Words(weights[BYTE_HEADER + pair]))
        for k in range(2):
            store_words(<uint32_t*>(target + (2 * i + k) * BYTES), pack_halves(
                shift_signed(sums[2 * k], bits), shift_signed(sums[2 * k + 1], bits)))


cdef inline void sum_few_blocks(
    char* target, const char** rows, const uint32_t* weights, const int64_t* blocks, int64_t count,
    int fill, int64_t ahead, const int pairs
) noexcept nogil:
    cdef const char* own_rows[8]  # Local copies can stay in registers.
    cdef uint32_t own_weights[BYTE_HEADER + 4]
    cdef int k
    for k in range(2 * pairs):
        own_rows[k] = rows[k]
    for k in range(BYTE_HEADER + pairs):
        own_weights[k] = weights[k]
    sum_blocks(target, own_rows, own_weights, blocks, count, fill, ahead, pairs)


cdef void sum_last_blocks(
    const ByteSeparableCall* call, char* target, const char** rows, const uint32_t* weights,
    const int64_t* blocks, int64_t count
) noexcept nogil:
    """A row's last block may end in the next row. Where it would leave the array, read a copy."""
    cdef int64_t i, k, origin = 0, pairs = pairs_in(&call.rows)
    cdef const char* sources[MAX_TAPS]
    cdef char copies[MAX_TAPS][BYTES]
    for i in range(count):
        for k in range(2 * pairs):
            sources[k] = rows[k] + blocks[i]
            if call.x_stop - sources[k] < BYTES:
                sources[k] = <char*>memcpy(copies[k], sources[k], call.x_stop - sources[k])
        sum_blocks(target + 2 * i * BYTES, sources, weights, &origin, 1, call.fill, 0, pairs)


cdef void sum_rows(const Job* job, char* target, const Row* row, const Tile* tile) noexcept nogil:
    cdef const ByteTable* table = &job.call.rows
    cdef const int64_t* index = table.index + row.index * table.taps
    cdef const int64_t* offsets = job.blocks + tile.blocks.start
    cdef int64_t k, pairs = pairs_in(table), count = tile.blocks.stop - tile.blocks.start
    cdef int fill = job.call.fill
    cdef int64_t ahead = table.dim.step.x * (
        index[table.taps] - index[0] if row.index + 1 < table.dim.length else 0)
    cdef const uint32_t* weights = table.weights + row.index * (BYTE_HEADER + pairs)
    cdef const char* rows[MAX_TAPS]
    for k in range(2 * pairs):
        rows[k] = row.x + index[min(k, table.taps - 1)] * table.dim.step.x
    if job.call.x_stop - max(rows[0], rows[2 * pairs - 1]) < tile.reach:
        sum_last_blocks(job.call, target, rows, weights, offsets, count)
    elif pairs == 1:
        sum_few_blocks(target, rows, weights, offsets, count, fill, ahead, 1)
    elif pairs == 2:
        sum_few_blocks(target, rows, weights, offsets, count, fill, ahead, 2)
    elif pairs == 3:
        sum_few_blocks(target, rows, weights, offsets, count, fill, ahead, 3)
    elif pairs == 4:
        sum_few_blocks(target, rows, weights, offsets, count, fill, ahead, 4)
    else:
        sum_blocks(target, rows, weights, offsets, count, fill, ahead, pairs)


cdef inline void sum_channels(
    char* target, const char* source, int64_t step, const int32_t* slots, const uint32_t* weights,
    int fill, const int pairs, const int channels
) noexcept nogil:
    """The horizontal pass, for up to four channels of a column, whose vectors are `step` apart."""
    cdef int early = EARLY_BITS * (pairs > 2), bits = weights[0] + SPARE_BITS - early, pair, c, k
    cdef Words sums[4][2]
    cdef Words left, right, product
    for c in range(channels):
        sums[c][0] = sums[c][1] = Words(((2 * fill - 255) * <int>weights[1]) * (64 >> early))
    for pair in range(pairs):
        for c in range(channels):
            left = load_words(<const uint32_t*>(source + c * step + slots[2 * pair]))
            right = load_words(<const uint32_t*>(source + c * step + slots[2 * pair + 1]))
            for k in range(2):
                product = dot_pairs(zip_halves(left, right, k), Words(weights[BYTE_HEADER + pair]))
                sums[c][k] = sums[c][k] + shift_signed(product, early)
    for c in range(channels):
        store_words(<uint32_t*>(target + c * BYTES),
                    pack_halves(shift_signed(sums[c][0], bits), shift_signed(sums[c][1], bits)))


cdef inline void sum_pixels(
    const Job* job, char* target, const char* source, Range columns, const int pairs,
    const int together
) noexcept nogil:
    cdef int64_t _, c, channels = job.call.channels.length, step = job.call.channels.step.x * BYTES
    cdef const uint32_t* weights = job.call.columns.weights + columns.start * (BYTE_HEADER + pairs)
    cdef int fill = job.call.fill
    cdef const int32_t* slots = job.slots + columns.start * 2 * pairs
    for _ in range(columns.stop - columns.start):
        for c in range(1 if together == 3 else channels):
            sum_channels(target, source + c * step, step, slots, weights, fill, pairs, together)
            target += together * BYTES
        weights, slots = weights + BYTE_HEADER + pairs, slots + 2 * pairs


cdef inline void sum_by_channels(
    const Job* job, char* target, const char* source, Range columns, const int pairs
) noexcept nogil:
    if job.call.channels.length == 3:
        sum_pixels(job, target, source, columns, pairs, 3)
    else:
        sum_pixels(job, target, source, columns, pairs, 1)


cdef void sum_columns(const Job* job, char* target, const char* source,
                      Range columns) noexcept nogil:
    cdef int pairs = pairs_in(&job.call.columns)
    if pairs == 1:
        sum_by_channels(job, target, source, columns, 1)
    elif pairs == 2:
        sum_by_channels(job, target, source, columns, 2)
    elif pairs > 2:
        sum_by_channels(job, target, source, columns, pairs)


cdef void make_tile(
    const Job* job, const Row* rows, int64_t count, Tile tile, char* scratch
) noexcept nogil:
    """The passes go back and forth between two buffers."""
    cdef const ByteSeparableCall* call = job.call
    cdef char* other = scratch + GROUP * job.pitch
    cdef int64_t i, part, channels = call.channels.length, step = call.columns.dim.step.out
    cdef int64_t columns = tile.columns.stop - tile.columns.start, length = columns * channels
    cdef int64_t pitch = pitch_for(length)
    for i in range(count):
        sum_rows(job, scratch + i * job.pitch, rows + i, &tile)
    for i in range(tile.blocks.stop - tile.blocks.start):
        for part in range(BYTES // 8):
            transpose(<uint16_t*>(other + (i * BYTES + 8 * part) * BYTES), BYTES,
                      scratch + (2 * i + part % 2) * BYTES + part // 2 * 16, job.pitch, BYTES)
    sum_columns(job, scratch, other, tile.columns)
    for i in range(ceil_div(length, 16)):
        transpose_to_bytes(other + 16 * i, pitch, scratch + 16 * i * BYTES)
    cdef int64_t down = rows[min(count - 1, 1)].out - rows[0].out
    cdef bint is_even = channels == 1 or (step == channels and call.channels.step.out == 1)
    for i in range(count):
        is_even &= rows[i].out - rows[0].out == i * down
    if is_even:
        copy_2d(view2d(rows[0].out + tile.columns.start * step, down, step // channels),
                view2d(other, pitch, 1), count, length, 1)
    for i in range(0 if is_even else count):
        copy_2d(view2d(rows[i].out + tile.columns.start * step, step, call.channels.step.out),
                view2d(other + i * pitch, channels, 1), columns, channels, 1)


cdef void resample_task(const void* context, int64_t task, Worker* worker) noexcept nogil:
    """A group's rows may belong to several items."""
    cdef const Job* job = <const Job*>context
    cdef const ByteSeparableCall* call = job.call
    cdef int64_t k, count, height = call.rows.dim.length
    cdef Range some = range_of(task, job.rows_per_task, call.loops.count * height)
    cdef int64_t item = some.start // height, index = some.start % height
    cdef Offsets at = offsets_at(&call.loops, item)
    cdef Row rows[GROUP]
    while some.start < some.stop:
        count = min(some.stop - some.start, <int64_t>GROUP)
        for k in range(count):
            if index == height:
                item, index = item + 1, 0
                at = offsets_at(&call.loops, item)
            rows[k] = Row(call.x + at.x, call.out + at.out + index * call.rows.dim.step.out, index)
            index += 1
        for k in range(job.tile_count):
            if interrupted(worker):
                return
            make_tile(job, rows, count, job.tiles[k], worker.scratch)
        some.start += count


cdef int64_t cut_tiles(
    const ByteSeparableCall* call, vector[Tile]& tiles, vector[int64_t]& blocks, int32_t* slots
) except -1:
    """List the blocks, in runs of adjacent ones. Return the most bytes in a tile's row.

    Pixels are visited in the order of their addresses, so that most find their bytes in the run.
    """
    cdef const ByteTable* table = &call.columns
    cdef int64_t step = table.dim.step.x, channels = call.channels.length, taps = table.taps
    cdef int64_t reach = (channels - 1) * call.channels.step.x, width = 2 * pairs_in(table)
    cdef int64_t k, j, i, tap, at, nbytes = 0, widest = 0, count = table.dim.length
    cdef Range run = Range(0, 0)
    cdef Tile tile = Tile(Range(count, 0), Range(0, 0), 0)
    for k in range(count):
        j = count - 1 - k if (step < 0) != table.descends else k
        for i in range(width):
            tap = width - 1 - i if step < 0 else i
            at = table.index[j * taps + min(tap, taps - 1)] * step
            if not (nbytes and run.start <= at + min(reach, 0) < run.stop + BYTES):
                run.start = run.stop = at + min(reach, 0)
            while run.stop <= at + max(reach, 0):
                blocks.push_back(run.stop)
                run.stop, nbytes = run.stop + BYTES, nbytes + BYTES
                tile.reach = max(tile.reach, run.stop)
            slots[j * width + tap] = (nbytes - run.stop + at) * BYTES
        tile.columns = Range(min(tile.columns.start, j), max(tile.columns.stop, j + 1))
        widest = max(widest, nbytes, (tile.columns.stop - tile.columns.start) * channels)
        if k == count - 1 or max(nbytes, (tile.columns.stop - tile.columns.start) * channels
                                 ) >= BYTE_TILE:
            tile.blocks.stop = blocks.size()
            tiles.push_back(tile)
            tile, nbytes = Tile(Range(count, 0), Range(blocks.size(), 0), 0), 0
    return widest


cdef int resample(const ByteSeparableCall* call, int threads) except -1:
    cdef Job job
    cdef vector[Tile] tiles
    cdef vector[int64_t] blocks
    cdef vector[int32_t] slots
    slots.resize(call.columns.dim.length * 2 * pairs_in(&call.columns))
    job.pitch = pitch_for(2 * cut_tiles(call, tiles, blocks, slots.data()))
    job.call, job.blocks, job.slots = call, blocks.data(), slots.data()
    job.tiles, job.tile_count = tiles.data(), tiles.size()
    cdef int64_t rows = call.loops.count * call.rows.dim.length
    cdef int64_t row_cost = (blocks.size() * BYTES * call.rows.taps
                             + slots.size() * call.channels.length)
    job.rows_per_task = GROUP * per_task(ceil_div(rows, GROUP),
                                         4 * SEPARABLE_TASK // (GROUP * row_cost), threads)
    return run_tasks(resample_task, &job, ceil_div(rows, job.rows_per_task), threads,
                     2 * GROUP * job.pitch)


def register():
    kernels.byte_separable = resample
