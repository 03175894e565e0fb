from ..arrays import Array

def offset_gradients(
    grad_output: Array,
    x: Array,
    offset: Array,
    mask: Array | None,
    weights: Array,
    grad_offset: Array | None,
    grad_mask: Array | None,
    settings: tuple[object, ...],
    threads: int,
) -> None: ...
def input_gradient(
    grad_output: Array,
    sums: Array,
    offset: Array,
    mask: Array | None,
    weights: Array,
    settings: tuple[object, ...],
    threads: int,
) -> None: ...
def weight_gradient(
    grad_output: Array,
    x: Array,
    offset: Array,
    mask: Array | None,
    grad_weight: Array,
    settings: tuple[object, ...],
    threads: int,
) -> None: ...
def bias_gradient(grad_output: Array, grad_bias: Array, threads: int) -> None: ...
