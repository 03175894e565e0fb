from ..contracts import Array, Taps

def offset_gradients(
    grad_output: Array,
    x: Array,
    taps: Taps,
    weights: Array,
    grad_offset: Array | None,
    grad_mask: Array | None,
    threads: int,
) -> None: ...
def input_gradient(
    grad_output: Array, sums: Array, taps: Taps, weights: Array, threads: int
) -> None: ...
def weight_gradient(
    grad_output: Array, x: Array, taps: Taps, grad_weight: Array, threads: int
) -> None: ...
def bias_gradient(grad_output: Array, grad_bias: Array, threads: int) -> None: ...
