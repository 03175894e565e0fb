# What the stages of the separable kernel share: the call, and each worker's room.

from libc.stdint cimport int64_t

from base.numbers cimport ceil_div, round_up
from base.types cimport Kind
from base.views cimport View
from separable.extents cimport Extent, Loops
from separable.sums cimport MAX_TAPS, Columns, Term
from separable.tables cimport Table, Tile
from simd.vectors cimport BYTES, LINE

cdef enum:
    LONGEST_ROW = 2048  # elements, which must be enough for all the taps of one column
    TURNED_ROW = 1024  # the same where lines are transposed
    # One element of each line of a group. With more than a cache line, transposing back would read
    # a row's elements from only some of the cache's sets.
    TURNED = LINE

cdef struct Job:
    View x
    View out
    const char* fill  # doubles, or NULL for 0
    Kind kind  # of the computation
    bint doubles
    bint flushes  # denormals
    int64_t size  # of one of its elements
    int64_t lanes
    Loops loops
    Table planes
    Table rows
    int passes  # across; with none, across[0] is the untouched axis along a row
    Table across[3]
    Extent channels
    int64_t x_pixel  # elements in a column of x
    int64_t out_pixel
    bint turns  # whether lanes are lines in the passes across, rather than channels
    int64_t group  # lines
    int64_t slots  # for rows that are kept; a power of two
    int64_t widest  # elements in a row at any stage, and columns in a tile
    int64_t most_columns
    int64_t pitch  # of rows in the room
    const Tile* tiles
    int64_t tile_count
    int64_t rows_per_task
    int64_t items_per_task  # an item is a plane of the result

cdef struct Room:
    Tile tile
    int64_t length  # elements that the tile takes from a row of x
    bint dense  # whether they are consecutive there
    bint in_place  # whether they can be summed from there
    const char* fill_source  # from which the next two were made
    char* fill  # a row of it
    char* turned_fill
    Term plane[MAX_TAPS]  # the terms of the plane in hand
    int plane_terms
    double plane_missing
    char* kept  # rows summed over the planes: the slots, then a spare for each tap
    int64_t holds[MAX_TAPS]  # the index of each slot's row
    int64_t reader[MAX_TAPS]  # the last line to use it
    char* converted  # a row for each tap of the planes
    char* raw  # a row in x's or out's own type
    char* lines
    char* turned[2]
    int64_t* offsets
    Columns columns[3]


cdef inline char* take(size_t* next, int64_t nbytes) noexcept nogil:
    next[0] += round_up(nbytes, LINE)
    return <char*>(next[0] - round_up(nbytes, LINE))


cdef inline int64_t lay_out(const Job* job, Room* room) noexcept nogil:
    """Share out the memory after the room, and say how much both take."""
    cdef size_t next = <size_t>room
    cdef int64_t count, group = job.group * job.pitch
    cdef int k
    take(&next, sizeof(Room))
    room.fill, room.raw = take(&next, job.pitch), take(&next, job.pitch)
    room.kept = take(&next, (job.slots + job.rows.taps) * job.pitch)
    room.converted = take(&next, job.planes.taps * job.pitch)
    room.lines = take(&next, group)
    for k in range(2):
        room.turned[k] = take(&next, group if job.turns else job.pitch)
    room.turned_fill = take(&next, job.x_pixel * TURNED * job.turns)
    room.offsets = <int64_t*>take(&next, job.widest * sizeof(int64_t))
    for k in range(job.passes):
        count = job.across[k].extent.length if k else job.most_columns
        room.columns[k].terms = <Term*>take(&next, count * (job.across[k].taps + 1) * sizeof(Term))
        room.columns[k].used = <int*>take(&next, count * sizeof(int))
    return next - <size_t>room


cdef inline int64_t pitch_for(int64_t nbytes) noexcept nogil:
    """With room to run over, and an odd number of lines, so that rows use all the cache's sets."""
    return (ceil_div(nbytes + 2 * BYTES, LINE) | 1) * LINE
