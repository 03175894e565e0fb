"""The run-time report."""

from typing import TypedDict

from .. import kernels
from . import team
from .levels import AVAILABLE
from .threads import get_num_threads


class RuntimeInfo(TypedDict):
    level: str
    available_levels: list[str]
    threads: int
    openmp: bool


def runtime_info() -> RuntimeInfo:
    """Report how the kernels run on this machine.

    Returns
    -------
    dict
        ``level``, the CPU level in use; ``available_levels``, those that this machine can run;
        ``threads``; and ``openmp``, whether the build can use more than one thread.

    Examples
    --------
    >>> "portable" in runtime_info()["available_levels"]
    True
    """
    return RuntimeInfo(
        level=kernels.level,
        available_levels=list(AVAILABLE),
        threads=get_num_threads(),
        openmp=team.IS_PARALLEL,
    )
