from contextvars import ContextVar

SERIAL_BELOW: float
chosen: int | None  # the count that the program has set
override: ContextVar[int | None]  # and one for this Python thread alone

def threads_for(nanoseconds: float) -> int:
    """The threads for a call that would take roughly this long on one."""
