from ..contracts import Array, Rules

def tabulate(
    positions: Array, length: int, rules: Rules, float_weights: bool
) -> tuple[Array, Array, Array]: ...
