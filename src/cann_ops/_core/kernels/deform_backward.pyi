from ..contracts import Array, DeformParams

def offset_gradients(
    grad_output: Array,
    x: Array,
    channel_lanes: bool,
    params: DeformParams,
    weights: Array,
    grad_offset: Array | None,
    grad_mask: Array | None,
    threads: int,
) -> None: ...
def input_gradient(
    grad_output: Array,
    sums: Array,
    channel_lanes: bool,
    params: DeformParams,
    weights: Array,
    threads: int,
) -> None: ...
def weight_gradient(
    grad_output: Array,
    x: Array,
    channel_lanes: bool,
    params: DeformParams,
    grad_weight: Array,
    threads: int,
) -> None: ...
def bias_gradient(grad_output: Array, grad_bias: Array, threads: int) -> None: ...
