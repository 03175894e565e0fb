from ..arrays import Array

def fold(
    columns: Array, out: Array, down: tuple[int, ...], across: tuple[int, ...], threads: int
) -> None: ...
