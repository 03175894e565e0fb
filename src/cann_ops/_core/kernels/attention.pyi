from ..contracts import Array, Attending

def attend(value: Array, points: Attending, out: Array, threads: int) -> None: ...
def point_gradients(
    grad_output: Array,
    value: Array,
    points: Attending,
    grad_locations: Array | None,
    grad_weights: Array | None,
    threads: int,
) -> None: ...
def add_value_gradient(
    grad_output: Array, sums: Array, points: Attending, threads: int
) -> None: ...
