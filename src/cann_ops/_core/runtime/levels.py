"""Chooses the CPU level whose kernels run."""

import os
from importlib.util import find_spec

from . import machine

# From the least to the most demanding.
_LEVELS = {"portable": True, "avx2": machine.RUNS_AVX2, "avx512": machine.RUNS_AVX512}
# A build may leave levels out.
AVAILABLE = tuple(
    name for name, runs in _LEVELS.items() if runs and find_spec(f"..{name}", __package__)
)


def best_level() -> str:
    names = list(_LEVELS)
    cap = os.environ.get("CANN_OPS_ISA", "").strip().lower() or names[-1]
    if cap not in names:
        raise ValueError(f"CANN_OPS_ISA must be one of {', '.join(names)}, got {cap!r}")
    return [name for name in names[: names.index(cap) + 1] if name in AVAILABLE][-1]
