# Non-temporal stores for large results, which avoid reading each cache line before overwriting it.
#
# They help only for whole cache lines. So a kernel builds each piece of its result in a small
# buffer, where a trailing partial line is kept in case the next piece completes it.

from libc.stdint cimport int64_t
from libc.string cimport memcpy

from simd.tuning cimport PIECE_LINES
from simd.vectors cimport BYTES, CACHE_LINE, CacheLine, finish_streams, stream

cdef enum:
    PIECE_BYTES = PIECE_LINES * CACHE_LINE  # the largest piece

cdef struct Stream:
    CacheLine buffer[PIECE_LINES + 2]
    char* line  # the cache line of the result that buffer[0] will be written to
    int64_t start  # the range of the buffer's bytes that is not yet written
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
    """Return the buffer address at which to build the piece destined for `target`."""
    if target != s.line + s.stop:
        write_rest(s, s.stop)
        s.start = s.stop = <size_t>target % CACHE_LINE
        s.line = target - s.start
    return <char*>s.buffer + s.stop


cdef inline void finish_piece(Stream* s, int64_t nbytes) noexcept nogil:
    cdef int64_t lines = (s.stop + nbytes) // CACHE_LINE, first = s.start != 0
    s.stop = (s.stop + nbytes) % CACHE_LINE
    if lines == 0:
        return
    if first:
        write_rest(s, CACHE_LINE)
    stream_lines(s.line + first * CACHE_LINE, <char*>(s.buffer + first), lines - first)
    s.buffer[0] = s.buffer[lines]
    s.line, s.start = s.line + lines * CACHE_LINE, 0


cdef inline void stream_lines(char* target, const char* source, int64_t lines) noexcept nogil:
    cdef int64_t line, part
    for line in range(lines):
        for part in range(CACHE_LINE // BYTES):
            stream(target + line * CACHE_LINE + part * BYTES,
                   source + line * CACHE_LINE + part * BYTES)


cdef inline void stream_row(char* target, const char* source, int64_t nbytes) noexcept nogil:
    """Stream at least one cache line directly, without a buffer."""
    cdef int64_t head = -<size_t>target % CACHE_LINE, tail = (nbytes - head) % CACHE_LINE
    memcpy(target, source, head)
    stream_lines(target + head, source + head, (nbytes - head) // CACHE_LINE)
    memcpy(target + nbytes - tail, source + nbytes - tail, tail)
