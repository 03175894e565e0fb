from collections.abc import Callable
from typing import Any

def observe(callback: Callable[..., None] | None, engine: int) -> tuple[Any, int]: ...
