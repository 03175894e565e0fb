from ..arrays import Array

def grid_gradient(
    grad_output: Array,
    x: Array,
    grid: Array,
    grad_grid: Array,
    rules: tuple[int, int, int, bool],
    threads: int,
) -> None: ...
def input_gradient(
    grad_output: Array, sums: Array, grid: Array, rules: tuple[int, int, int, bool], threads: int
) -> None: ...
