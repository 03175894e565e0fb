# A sliding window along one axis: output position o and tap t read o * stride + t * dilation - pad.

cdef struct Window:
    int64_t size  # of the input
    int64_t outputs
    int64_t taps
    int64_t stride
    int64_t pad
    int64_t dilation

cdef struct Run:
    int64_t start
    int64_t stop


cdef Window window_of(object values) except *:
    cdef Window w
    w.size, w.outputs, w.taps, w.stride, w.pad, w.dilation = values
    return w


cdef inline int64_t input_at(const Window* w, int64_t output, int64_t tap) noexcept nogil:
    return output * w.stride + tap * w.dilation - w.pad


cdef inline int64_t first_output(const Window* w, int64_t tap, int64_t position) noexcept nogil:
    """The first output at which the tap reads this input position or a later one."""
    cdef int64_t distance = max(0, position - input_at(w, 0, tap))
    return distance if w.stride == 1 else ceil_div(distance, w.stride)


cdef inline Run outputs_reading(
    const Window* w, int64_t tap, Run inputs, Run outputs
) noexcept nogil:
    """Those of the outputs at which the tap reads one of the inputs."""
    cdef Run run
    run.start = bounded(first_output(w, tap, inputs.start), outputs.start, outputs.stop)
    run.stop = bounded(first_output(w, tap, inputs.stop), run.start, outputs.stop)
    return run


cdef inline Run run_of(int64_t index, int64_t length, int64_t total) noexcept nogil:
    """The index-th run of `length` in 0 to total."""
    cdef Run run
    run.start = index * length
    run.stop = min(run.start + length, total)
    return run
