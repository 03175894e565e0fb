"""How many threads a child process gets.

SciPy's functions use one, and programs start a worker for each core on that footing.
"""

import os

from .._core.runtime import dispatch, threads

MAIN_PROCESS = "CANN_OPS_SWITCH"  # The variable that holds the id of the command's own process.


def under_command() -> bool:
    return MAIN_PROCESS in os.environ


def is_main() -> bool:
    return os.environ[MAIN_PROCESS] == str(os.getpid())


def limit_threads() -> None:
    """Keep to one thread, unless the program or its user has chosen a number."""
    if dispatch.chosen is None:
        # Read here, since the program may have set it after our import.
        asked = os.environ.get("OMP_NUM_THREADS", "").split(",")[0].strip()
        count = max(int(asked), 1) if asked.isdecimal() else 1
        threads.set_num_threads(min(count, threads.get_num_threads()))
