"""Check that the installed SciPy computes what our functions do.

Before the first call of a kind is served, both run on a small image with that call's dtypes, order
and mode. A version check could not tell a harmless release from one that changes the results.
"""

import itertools
from types import CodeType, FunctionType
from typing import Any

import numpy as np

from cann_ops._switch import patch
from cann_ops._switch.startup.cann_ops_imports import attempt

from .arguments import WARNS
from .calls import CALLS

CHANGED = "this version of SciPy computes something else"

_IMAGE = 50 + 40 * np.sin(np.arange(25 * 28.0) ** 2).reshape(25, 28)
# These points fall inside and outside. Many are so near a tie or a boundary that rounding decides.
_TENTHS = np.arange(-900, 900).reshape(2, -1, order="F") * [[0.1], [-0.7]]
_GEOMETRY: dict[str, dict[str, Any]] = {
    "affine_transform": {"matrix": [[1.9, 0.3], [-0.7, 1.1]], "offset": [-20.3, 1.7]},
    "gaussian_filter": {"sigma": (1.3, 7), "truncate": 4.0, "radius": None, "axes": None},
    "gaussian_filter1d": {"sigma": 2.5, "axis": 0, "truncate": 4.0, "radius": None},
    "map_coordinates": {"coordinates": _TENTHS},
    "rotate": {"angle": 30, "axes": (1, 0)},
    "shift": {"shift": (2.5, -14.6)},
    "spline_filter": {},
    "spline_filter1d": {"axis": 0},
    "zoom": {"zoom": (1.96, 0.7)},
}
_DIAGONAL = {"matrix": [1.9, -1.1]}
_SETTINGS = "order", "mode", "prefilter", "grid_mode", "reshape"

_results: dict[CodeType, dict[tuple[Any, ...], str]] = {}


class Probe:
    """Compares one of SciPy's functions, as it was before patching, with ours."""

    def __init__(self, name: str, function: FunctionType) -> None:
        self._name, self._function = name, patch.strict_copy(function)
        self._results = _results.setdefault(function.__code__, {})
        self._settings = [key for key in _SETTINGS if key in patch.parameters(function)]

    def difference(self, call: dict[str, Any]) -> str:
        """Return why calls like this one must go to SciPy, or an empty string."""
        output = call["output"]
        kind: tuple[Any, ...] = (
            call["input"].dtype,
            output.dtype if isinstance(output, np.ndarray) else output,
            "matrix" in call and np.ndim(call["matrix"]) == 1,
        )
        # A Gaussian may have an order and a mode for each axis.
        given = [call[key] for key in self._settings]
        choices = [v if isinstance(v, list | tuple | np.ndarray) else [v] for v in given]
        for settings in itertools.product(*choices):
            if (key := kind + settings) not in self._results:
                self._results[key] = self._try(*key)
            if self._results[key]:
                return self._results[key]
        return ""

    def _try(self, dtype: np.dtype[Any], output: Any, diagonal: bool, *settings: Any) -> str:
        image = _IMAGE + 1j * _IMAGE[::-1] if dtype.kind == "c" else _IMAGE
        call = _GEOMETRY[self._name] | dict(zip(self._settings, settings, strict=True))
        call |= {"input": (image > 50 if dtype.kind == "b" else image).astype(dtype)}
        call |= {"output": output} | (_DIAGONAL if diagonal else {})
        if "prefilter" in call or "sigma" in call:
            call["cval"] = 1.0
        if "sigma" in call:  # Whether a flat region loses a level depends on every rounding.
            call["input"][:, :14] = call["input"][0, 0]
        if "matrix" in call:
            call["output_shape"] = None
        ours = CALLS[self._name](lambda *_: None, **call)()
        theirs = attempt(lambda: self._function(**call))
        if isinstance(theirs, Warning):
            return WARNS
        is_exact = ours.dtype.kind in "iu" if "sigma" in call else call["order"] == 0
        return "" if _agree(theirs, ours, is_exact) else CHANGED


def _agree(theirs: Any, ours: np.ndarray[Any, Any], is_exact: bool) -> bool:
    if type(theirs) is not np.ndarray or (theirs.shape, theirs.dtype) != (ours.shape, ours.dtype):
        return False
    if is_exact:
        return np.array_equal(theirs, ours)
    errors = np.abs(theirs.astype(complex) - ours.astype(complex))
    if ours.dtype.kind in "iu":
        # Ties may round the other way. A different rounding rule would move half of all values.
        return bool(errors.max() <= 1 and errors.mean() < 0.2)
    return bool(errors.max() <= max(1e-12, 8 * np.finfo(ours.dtype).eps) * np.abs(ours).max())
