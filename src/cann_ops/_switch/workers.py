"""Limit child processes to one thread.

SciPy's functions are single-threaded, so programs that use them often start one worker per core.
"""

import os

from .._core.runtime import dispatch, threads

MAIN_PROCESS = "CANN_OPS_SWITCH"  # The environment variable with the main process's id.


def under_command() -> bool:
    return MAIN_PROCESS in os.environ


def is_main() -> bool:
    return os.environ[MAIN_PROCESS] == str(os.getpid())


def limit_threads() -> None:
    """Use one thread, unless the program or its user has chosen a number."""
    if dispatch.chosen is None:
        # Read it now, since the program may have set it after importing us.
        asked = dispatch.threads_in_environment() or 1
        threads.set_num_threads(min(asked, threads.get_num_threads()))
