from ..contracts import Array, Rules, Source

def grid_gradient(
    grad_output: Array, x: Array, source: Source, grad_grid: Array, rules: Rules, threads: int
) -> None: ...
def map_gradient(
    grad_output: Array,
    x: Array,
    source: Source,
    grad_field: Array | None,
    rules: Rules,
    threads: int,
) -> Array: ...
def input_gradient(
    grad_output: Array, sums: Array, source: Source, rules: Rules, threads: int
) -> None: ...
