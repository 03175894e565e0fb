"""How the kernels that work one axis at a time go through their arrays. See separable/."""

from typing import NamedTuple

from .contracts import Array

LONGEST_LINE = 12288  # of the prefilter, in elements; a strip of them is held in scratch memory
MOST_TAPS = 64  # of a table that the separable kernel takes
LONGEST_ROW = 2048  # elements that it holds, which must be enough for all the taps of one column
TURNED_ROW = 1024  # the same where it transposes, as it does with several axes across
# What the prefilter has seen among its coefficients. Tiny ones are below 2^-95, or 0.
NOT_FINITE, NOT_TINY = 1, 2


class Extent(NamedTuple):
    """An axis, or several that lie end to end: its length, and each array's stride in bytes."""

    length: int = 1
    x: int = 0
    out: int = 0
    fill: int = 0


class Sweep(NamedTuple):
    """The prefilter along one axis of a slice. See kernels/prefilter.pyx."""

    lines: Extent
    along: Extent
    ways: int  # channels that alternate along it, each filtered apart
    # The recursions' states just before a line, and just after it, as sums over its elements.
    index: Array  # type: ignore[assignment]  # [2, terms]
    weights: Array  # [2, terms + 1, poles], of out's type; the last term is the fill's


class Pass(NamedTuple):
    """An axis with a table or an index, whose extent has out's length; or one with neither."""

    extent: Extent = Extent()
    axis: int | None = None


class Route(NamedTuple):
    """The part that each axis plays in the separable kernel. See kernels/separable.pyx."""

    loops: tuple[Extent, ...]
    planes: Pass  # with a table only if the rows have one
    rows: Pass
    across: tuple[Pass, ...]  # the columns, and then up to two axes that lie densely within each
    channels: Extent


class Scaling(NamedTuple):
    """An axis of a vote by area. Its extent has out's length. See kernels/majority.pyx."""

    old: int = 1  # only the ratio of these two matters
    new: int = 1
    first_result: int = 0  # where out starts in the whole result
    first_pixel: int = 0  # and x in the whole input
    extent: Extent = Extent()


class Picking(NamedTuple):
    """The axes of a copy by indices, slowest first. See kernels/pick.pyx."""

    outer: tuple[Pass, ...]
    inner: tuple[Pass, ...]  # together a row, whose pixels are evenly spaced in out
    pixel: int  # bytes
