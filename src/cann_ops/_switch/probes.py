"""Probes, which run a library and our kernel on a small input that is full of near ties.

A position's last bit decides which pixel is nearest, and on which side a slope is taken. That bit
depends on the library's version, and on whether its compiler or BLAS used fused multiply-adds.
"""

from collections.abc import Callable, Hashable
from typing import Any

from . import report
from .startup.cann_ops_imports import attempt

DIFFERS = "this build of the library rounds in a way of its own"

_probed: dict[Hashable, Any] = {}


def probed(probe: Callable[..., Any], *kind: Any) -> Any:
    """Run a probe once for each kind of call. Return what it found, or for None `DIFFERS`."""
    key = probe, *kind
    if (known := _probed.get(key)) is not None:
        return known
    try:
        _probed[key] = "being tried"  # A reason, so that the probe's own calls reach the library.
        with report.paused():
            found = attempt(probe, *kind)
    finally:
        _probed.pop(key, None)
    result = _probed[key] = DIFFERS if found is None or isinstance(found, Exception) else found
    return result
