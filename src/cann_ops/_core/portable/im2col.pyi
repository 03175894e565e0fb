from ..arrays import Array

def unfold(
    x: Array, out: Array, down: tuple[int, ...], across: tuple[int, ...], threads: int
) -> None: ...
