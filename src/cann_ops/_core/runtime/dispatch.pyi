from contextvars import ContextVar

SERIAL_BELOW: float
chosen: int | None  # the count from set_num_threads
override: ContextVar[int | None]  # the count for the current Python thread, which takes precedence

def threads_in_environment() -> int:
    """What ``OMP_NUM_THREADS`` asks for now, or 0."""

def threads_for(nanoseconds: float) -> int:
    """The number of threads for a call that would take roughly this long on one."""
