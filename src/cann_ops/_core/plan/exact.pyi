from collections.abc import Sequence
from typing import final

from ..contracts import Array, Table

def correlate(
    x: Array, out: Array, axis: int, weights: Array, is_odd: bool, boundary: str, fill: float
) -> None:
    """As SciPy's correlate1d, on real arrays that are not empty and may overlap.

    The weights run from the farthest tap before a pixel to the pixel itself. Those after it mirror
    them, with the opposite sign if `is_odd`. Integer results are truncated, and wrap.
    """

@final
class ByteWeights:
    """A table whose pixels ascend, as integers with `bits` of fraction.

    Pillow has 22. With 0, they have as many as keep the largest within 16 bits, as in PyTorch.
    """

    clearance: float  # the least change in a weight that would round it to another integer

    def __init__(self, index: Array, weights: Array, length: int, bits: int) -> None: ...
    def run(self, x: Array, out: Array, axis: int, kept: int = ...) -> None:
        """Resample uint8 along one axis. `kept` masks each pixel, if they are 4 adjacent bytes."""

def find_labels(
    x: Array, out: Array, tables: Sequence[Table], nearest: Sequence[Array] | None, sign: int
) -> None:
    """The argmax after SciPy's linear zoom of a finite volume, by three tables of two taps.

    If x is a volume of labels, each one's indicator is zoomed. A tie goes to the label at the
    `nearest` pixels if that is in it, and otherwise to the lowest, or at a sign of -1 the highest.
    With a sign of 0, x itself is zoomed. If x is [classes, *volume], scores are rounded to its
    type, and only the results that hold the number of classes are replaced.
    """
