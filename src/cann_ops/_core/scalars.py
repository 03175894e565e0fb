"""Reading a caller's integers."""

import operator
from typing import Any


def integer(name: str, value: Any) -> int:
    """Convert any integer, including NumPy's, to int. A bool is rejected as a likely mistake."""
    try:
        if not isinstance(value, bool):
            return operator.index(value)
    except TypeError:
        pass
    raise TypeError(f"{name} must be an integer, got {value!r}")
