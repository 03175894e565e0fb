from typing import Any

from .._core import Array
from .checks import Checked

def plain_resize(*arguments: Any) -> Array | None:
    """Run a whole call on plain NumPy arrays without missing values. Return None for any other."""

def check_resize(x: Any, is_fortran: bool, *arguments: Any) -> Checked:
    """x needs only a shape and a dtype."""
