"""How the kernels that work one axis at a time go through their arrays. See passes/."""

from typing import NamedTuple

from .contracts import Array

LONGEST_LINE = 12288  # of the prefilter, in elements; a strip of them is held in scratch memory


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
    index: Array  # [2, terms]
    weights: Array  # [2, terms + 1, poles], of out's type; the last term is the fill's
