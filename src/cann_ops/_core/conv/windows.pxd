# A sliding window along one axis: tap t of output o reads o * stride + t * dilation - pad_before.

from libc.stdint cimport int64_t

from base.numbers cimport Range, ceil_div, clip
from base.views cimport View

cdef struct Window:
    int64_t length  # of the input
    int64_t outputs
    int64_t taps
    int64_t stride
    int64_t dilation
    int64_t pad_before


cdef inline Window window_of(object w) except *:
    """Convert the Window of contracts.py. Its pad_after only affects the number of outputs."""
    return Window(w.length, w.outputs, w.taps, w.stride, w.dilation, w.pad_before)


cdef inline bint are_columns(const View* view, const Window* down, const Window* across) noexcept:
    """Whether the view is [N, C, kh, kw, Ho, Wo]."""
    return (view.rank == 6 and view.shape[2] == down.taps and view.shape[3] == across.taps
            and view.shape[4] == down.outputs and view.shape[5] == across.outputs)


cdef inline int64_t input_at(const Window* w, int64_t output, int64_t tap) noexcept nogil:
    return output * w.stride + tap * w.dilation - w.pad_before


cdef inline int64_t first_output(const Window* w, int64_t tap, int64_t position) noexcept nogil:
    """The first output at which the tap reads this input position or a later one."""
    cdef int64_t distance = max(0, position - input_at(w, 0, tap))
    return distance if w.stride == 1 else ceil_div(distance, w.stride)


cdef inline Range outputs_reading(
    const Window* w, int64_t tap, Range inputs, Range outputs
) noexcept nogil:
    """The part of `outputs` at which the tap reads a position within `inputs`."""
    cdef Range part
    part.start = clip(first_output(w, tap, inputs.start), outputs.start, outputs.stop)
    part.stop = clip(first_output(w, tap, inputs.stop), part.start, outputs.stop)
    return part
