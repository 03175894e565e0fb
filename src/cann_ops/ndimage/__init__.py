"""The interpolation functions and Gaussian filters of `scipy.ndimage`, on this library's kernels.

SciPy is imported only for a call that mixes more than three axes, or has `longdouble` data.
"""

import functools
import importlib
from collections.abc import Callable
from typing import ParamSpec

from .._core import Array
from . import _arguments, _filters, _gaussian, _interpolation

_P = ParamSpec("_P")


def _or_scipy(ours: Callable[_P, Array]) -> Callable[_P, Array]:
    @functools.wraps(ours)
    def function(*args: _P.args, **kwargs: _P.kwargs) -> Array:
        try:
            return ours(*args, **kwargs)
        except _arguments.NotServed as refusal:
            reason = str(refusal)
        try:
            scipy = importlib.import_module("scipy.ndimage")
        except ImportError as error:
            error.add_note(f"cann_ops.ndimage.{ours.__name__} needs SciPy for {reason}")
            raise
        result: Array = getattr(scipy, ours.__name__)(*args, **kwargs)
        return result

    function.__module__ = __name__  # where pickle looks for it
    return function


affine_transform = _or_scipy(_interpolation.affine_transform)
gaussian_filter = _or_scipy(_gaussian.gaussian_filter)
gaussian_filter1d = _or_scipy(_gaussian.gaussian_filter1d)
map_coordinates = _or_scipy(_interpolation.map_coordinates)
rotate = _or_scipy(_interpolation.rotate)
shift = _or_scipy(_interpolation.shift)
spline_filter = _or_scipy(_filters.spline_filter)
spline_filter1d = _or_scipy(_filters.spline_filter1d)
zoom = _or_scipy(_interpolation.zoom)

__all__ = [
    "affine_transform",
    "gaussian_filter",
    "gaussian_filter1d",
    "map_coordinates",
    "rotate",
    "shift",
    "spline_filter",
    "spline_filter1d",
    "zoom",
]
