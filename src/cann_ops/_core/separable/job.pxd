# The state of the separable kernel: the call's constants, and each worker's scratch memory.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div, round_up
from base.types cimport Kind
from base.views cimport View
from plan.calls cimport Classes
from separable.loops cimport Dim, Loops
from separable.sums cimport MAX_TAPS, Columns, Term
from separable.tables cimport Table, Tile
from simd.vectors cimport BYTES, CACHE_LINE

cdef enum:
    MAX_ROW = 2048  # elements; it must hold all the taps of one column
    MAX_TRANSPOSED_ROW = 1024  # the same limit when rows are transposed
    # The size of one transposed element: a value from each row of a group. If it exceeded a cache
    # line, transposing back would use only some of the cache's sets.
    GROUP_BYTES = CACHE_LINE

cdef struct Job:
    View x
    View out
    const char* fill  # doubles, or NULL for 0
    Kind kind  # the compute type
    bint doubles
    bint flushes  # whether denormals count as 0
    int64_t size  # bytes in an element of the compute type
    int64_t lanes
    Loops loops
    Table planes
    Table rows
    int passes  # horizontal passes; if 0, horizontal[0] is an axis that is not resampled
    Table horizontal[3]
    Dim channels
    Classes classes
    int64_t x_pixel  # elements in one column of x
    int64_t out_pixel
    bint transposes  # whether horizontal passes take rows as lanes, rather than channels
    int64_t group  # output rows that are processed together
    int64_t slots  # in the cache of input rows; a power of two
    int64_t widest  # the most elements in a row at any stage
    int64_t max_columns  # in a tile
    int64_t pitch  # bytes between scratch rows
    const Tile* tiles
    int64_t tile_count
    int64_t rows_per_task
    int64_t items_per_task  # an item is a plane of the result

cdef struct Scratch:
    Tile tile
    int64_t length  # elements that the tile takes from a row of x
    bint dense  # whether they are contiguous in x
    bint in_place  # whether they can be summed without a copy
    const char* fill_source  # the fill from which the next two were made
    char* fill  # one row of the fill
    char* transposed_fill
    Term plane[MAX_TAPS]  # the terms of the current output plane
    int plane_terms
    double plane_fill_weight
    char* cached  # input rows, summed over planes: one for each slot, then a spare for each tap
    int64_t slot_row[MAX_TAPS]  # the index of the row in each slot
    int64_t slot_reader[MAX_TAPS]  # the last output row that read each slot
    char* converted  # one row for each tap of the planes
    char* raw  # one row in the element type of x or out
    char* block  # the current group of output rows
    char* transposed[2]
    char* best  # These three are laid out as a group's sums, and are only for classes.
    char* labels
    char* rounded
    int64_t* offsets
    Columns columns[3]


cdef inline char* take(size_t* next, int64_t nbytes) noexcept nogil:
    next[0] += round_up(nbytes, CACHE_LINE)
    return <char*>(next[0] - round_up(nbytes, CACHE_LINE))


cdef inline int64_t lay_out(const Job* job, Scratch* scratch) noexcept nogil:
    """Point the buffers at the memory that follows the struct. Return the total size."""
    cdef size_t next = <size_t>scratch
    cdef int64_t count, group = job.group * job.pitch
    cdef int k
    take(&next, sizeof(Scratch))
    scratch.fill, scratch.raw = take(&next, job.pitch), take(&next, job.pitch)
    scratch.cached = take(&next, (job.slots + job.rows.taps) * job.pitch)
    scratch.converted = take(&next, job.planes.taps * job.pitch)
    scratch.block = take(&next, group)
    for k in range(2):
        scratch.transposed[k] = take(&next, group if job.transposes else job.pitch)
    scratch.best = take(&next, 3 * group if job.classes.count else 0)
    scratch.labels = scratch.best + (group if job.classes.count else 0)
    scratch.rounded = scratch.labels + (group if job.classes.count else 0)
    scratch.transposed_fill = take(&next, job.x_pixel * GROUP_BYTES * job.transposes)
    scratch.offsets = <int64_t*>take(&next, job.widest * sizeof(int64_t))
    for k in range(job.passes):
        count = job.horizontal[k].dim.length if k else job.max_columns
        scratch.columns[k].terms = <Term*>take(&next,
                                               count * (job.horizontal[k].taps + 1) * sizeof(Term))
        scratch.columns[k].used = <int*>take(&next, count * sizeof(int))
    return next - <size_t>scratch


cdef inline int64_t pitch_for(int64_t nbytes) noexcept nogil:
    """Leave space for overruns. An odd number of cache lines spreads rows over the cache's sets."""
    return (ceil_div(nbytes + 2 * BYTES, CACHE_LINE) | 1) * CACHE_LINE
