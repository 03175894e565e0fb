from ..contracts import Array, Coords, SampleParams

def grid_gradient(
    grad_output: Array,
    x: Array,
    coords: Coords,
    grad_grid: Array,
    params: SampleParams,
    threads: int,
) -> None: ...
def transform_gradient(
    grad_output: Array,
    x: Array,
    coords: Coords,
    grad_field: Array | None,
    params: SampleParams,
    threads: int,
) -> Array: ...
def input_gradient(
    grad_output: Array, sums: Array, coords: Coords, params: SampleParams, threads: int
) -> None: ...
