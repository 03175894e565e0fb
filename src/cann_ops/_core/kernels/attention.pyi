from ..contracts import Array, AttentionParams

def attend(value: Array, params: AttentionParams, out: Array, threads: int) -> None: ...
def point_gradients(
    grad_output: Array,
    value: Array,
    params: AttentionParams,
    grad_locations: Array | None,
    grad_weights: Array | None,
    threads: int,
) -> None: ...
def add_value_gradient(
    grad_output: Array, sums: Array, params: AttentionParams, threads: int
) -> None: ...
