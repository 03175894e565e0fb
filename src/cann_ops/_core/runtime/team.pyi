from contextvars import ContextVar

THREAD_LIMIT: int
IS_PARALLEL: bool
host_parallel: ContextVar[int]

def host_is_late() -> bool: ...
