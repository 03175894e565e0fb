"""Ordering and merging axes, for the kernels that work one axis at a time."""

from collections.abc import Iterable

from .._core import Shape
from .._core.layouts import Extent


def memory_order(shape: Shape, strides: Shape) -> list[int]:
    """The axes from slowest to fastest. Those that lead nowhere come first."""

    def pitch(axis: int) -> float:
        return abs(strides[axis]) if shape[axis] > 1 and strides[axis] else float("inf")

    return sorted(range(len(shape)), key=pitch, reverse=True)


def continues(outer: Extent, inner: Extent) -> bool:
    """Whether the two are one axis in every array."""
    return all(a == inner.length * b for a, b in zip(outer[1:], inner[1:], strict=True))


def merged(extents: Iterable[Extent]) -> list[Extent]:
    """The fewest extents that go through the same elements in the same order."""
    result: list[Extent] = []
    for extent in extents:
        if extent.length == 1:
            continue
        if result and continues(result[-1], extent):
            extent = extent._replace(length=result.pop().length * extent.length)
        result.append(extent)
    return result
