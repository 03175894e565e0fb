from ..arrays import Array

def sample(
    x: Array,
    field: Array | None,
    out: Array,
    rules: tuple[int, int, int, bool],
    threads: int,
    order: tuple[int, ...] | None = None,
    matrix: list[list[float]] | None = None,
    fill: Array | None = None,
) -> None: ...
