"""Chooses the CPU level whose kernels run."""

import os
import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from . import machine

# From the least to the most demanding. A cap may name a level that has no kernels of its own.
_LEVELS = {"portable": True, "avx2": machine.RUNS_AVX2, "avx512": False}
AVAILABLE = tuple(name for name, runs in _LEVELS.items() if runs)


class Kernels:
    """The kernel modules of the level in use."""

    if TYPE_CHECKING:
        from ..kernels import (
            col2im,
            deform,
            deform_backward,
            im2col,
            pack,
            sample,
            sample_backward,
            strided,
        )

    def __init__(self, level: str) -> None:
        self.use(level)

    def use(self, level: str) -> None:
        """Switch to one of the available levels. No call may be running."""
        self.level = level
        package = import_module(f"..{level}", __package__)
        for module in pkgutil.iter_modules(package.__path__):
            setattr(self, module.name, import_module(f".{module.name}", package.__name__))


def _best_level() -> str:
    names = list(_LEVELS)
    cap = os.environ.get("CANN_OPS_ISA", "").strip().lower() or names[-1]
    if cap not in names:
        raise ValueError(f"CANN_OPS_ISA must be one of {', '.join(names)}, got {cap!r}")
    return [name for name in names[: names.index(cap) + 1] if name in AVAILABLE][-1]


kernels = Kernels(_best_level())
