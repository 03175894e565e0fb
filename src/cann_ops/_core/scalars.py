"""Reading a caller's integers."""

import operator
from typing import Any


def integer(name: str, value: Any) -> int:
    """Any integer, NumPy's too, as a Python int. A bool is taken for a mistake."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, got {value!r}")
