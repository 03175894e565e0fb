"""A series of jobs, and the common ways to make one."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from benchmarks.cases import Case


@dataclass(frozen=True)
class Series:
    title: str
    points: Sequence  # numbers, or names
    make: Callable[..., Case]  # of one point
    threads: int | None = None  # for us and for the peers; None is all


def vary(title, kind, argument, points, **fixed):
    """Return the series that gives each point as one argument of `kind`."""
    return Series(title, points, lambda point: kind(**fixed, **{argument: point}))


def vary_shape(title, kind, shape, points, **fixed):
    """Return the series that puts each point in the place of None in `shape`."""
    return Series(title, points, lambda n: kind(tuple(size or n for size in shape), **fixed))
