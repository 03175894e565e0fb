# Writing a large result past the caches, which spares reading each line before it is overwritten.
#
# Such stores pay only for whole lines. So a kernel builds a piece of the result in a small buffer,
# and the part of a line at its end waits there in case the next piece continues it.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from simd.tuning cimport PIECE_LINES
from simd.vectors cimport BYTES, LINE, Line, finish_streams, stream

cdef enum:
    PIECE_BYTES = PIECE_LINES * LINE  # at most

cdef struct Stream:
    Line buffer[PIECE_LINES + 2]
    char* line  # of the result, for which the buffer's first stands
    int64_t start  # the buffer's bytes that are waiting
    int64_t stop


cdef inline void open_stream(Stream* s) noexcept nogil:
    s.line, s.start, s.stop = <char*>NULL, 0, 0


cdef inline void write_rest(Stream* s, int64_t stop) noexcept nogil:
    if stop > s.start:
        memcpy(s.line + s.start, <char*>s.buffer + s.start, stop - s.start)


cdef inline void close_stream(Stream* s) noexcept nogil:
    write_rest(s, s.stop)
    finish_streams()


cdef inline char* start_piece(Stream* s, char* target) noexcept nogil:
    """Where to build the piece that belongs at the target."""
    if target != s.line + s.stop:
        write_rest(s, s.stop)
        s.start = s.stop = <size_t>target % LINE
        s.line = target - s.start
    return <char*>s.buffer + s.stop


cdef inline void finish_piece(Stream* s, int64_t nbytes) noexcept nogil:
    cdef int64_t lines = (s.stop + nbytes) // LINE, first = s.start != 0
    s.stop = (s.stop + nbytes) % LINE
    if lines == 0:
        return
    if first:
        write_rest(s, LINE)
    stream_lines(s.line + first * LINE, <char*>(s.buffer + first), lines - first)
    s.buffer[0] = s.buffer[lines]
    s.line, s.start = s.line + lines * LINE, 0


cdef inline void stream_lines(char* target, const char* source, int64_t lines) noexcept nogil:
    cdef int64_t line, part
    for line in range(lines):
        for part in range(LINE // BYTES):
            stream(target + line * LINE + part * BYTES, source + line * LINE + part * BYTES)


cdef inline void stream_row(char* target, const char* source, int64_t nbytes) noexcept nogil:
    """Copy at least a line, with no buffer."""
    cdef int64_t head = -<size_t>target % LINE, tail = (nbytes - head) % LINE
    memcpy(target, source, head)
    stream_lines(target + head, source + head, (nbytes - head) // LINE)
    memcpy(target + nbytes - tail, source + nbytes - tail, tail)
