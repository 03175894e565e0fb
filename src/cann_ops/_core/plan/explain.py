"""Shows which engine a call uses, or forces another. For tests and debugging.

>>> import numpy as np, cann_ops
>>> _ = explain(cann_ops.resize, np.ones((3, 20, 30), np.uint16), (20, 15), "bicubic")
separable in float32: identity, identity, table of 4 taps
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from .observer import observe

# In the order of request.pxd.
ENGINES = (
    "copy",
    "pick",
    "separable",
    "sampler",
    "majority",
    "byte separable",
    "halving",
    "row sampler",
    "argmax",
    "correlation",
    "byte pass",
    "exact labels",
)


class Plan(NamedTuple):
    engine: str
    axes: tuple[str, ...]  # the role of each axis of x: "identity", "slice", "table" or "mixed"
    taps: tuple[int, ...]  # of each axis
    arithmetic: str  # of its sums: "float32", "float64" or "integers"
    prefilters: bool

    def __str__(self) -> str:
        axes = [
            role if role in ("identity", "slice") else f"{role} of {taps} tap{'s' * (taps != 1)}"
            for role, taps in zip(self.axes, self.taps, strict=True)
        ]
        engine = "prefilter, then " * self.prefilters + self.engine
        if self.engine.endswith(("separable", "sampler")):
            engine += f" in {self.arithmetic}"
        return f"{engine}: {', '.join(axes)}"


@contextmanager
def tracing(engine: str | None = None) -> Iterator[list[Plan]]:
    """Collect the plans that run inside the block, on any thread.

    If an engine is named, it is used at any size, wherever it can serve a request.
    """
    plans: list[Plan] = []

    def record(number: int, *fields: Any) -> None:
        plans.append(Plan(ENGINES[number - 1], *fields))

    before = observe(record, 0 if engine is None else ENGINES.index(engine) + 1)
    try:
        yield plans
    finally:
        observe(*before)


def explain(
    function: Callable[..., Any], *args: Any, engine: str | None = None, **kwargs: Any
) -> Any:
    """Make a call, print a line for each plan that it ran, and return its result."""
    with tracing(engine) as plans:
        result = function(*args, **kwargs)
    print(*plans, sep="\n")
    return result
