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
    allowed = [name for name in names[: names.index(cap) + 1] if name in AVAILABLE]
    if not allowed:
        runnable = [name for name in names[: names.index(cap) + 1] if _LEVELS[name]]
        raise ImportError(
            f"this build of cann_ops has none of the CPU levels that this machine and CANN_OPS_ISA "
            f"allow ({', '.join(runnable)}); build it again with one of them in CANN_OPS_LEVELS"
        )
    return allowed[-1]
