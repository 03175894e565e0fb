"""What every job has in common."""

import numpy as np

OFFSET_DEVIATION = 2
# Largest difference between two right answers, as a share of the largest value. A float32
# coordinate near 2000 is itself uncertain by 1e-4, and the data is white noise.
TOLERANCE = {"float64": 1e-9, "float32": 1e-3, "float16": 2e-3, "bfloat16": 2e-2}
# The share of elements that may fall on either side of a tie or a kink.
TIES = 1e-3


def as_arrays(result):
    """Return a call's result, one array or several, as a list."""
    return list(result) if isinstance(result, tuple | list) else [result]


def nbytes(arrays):
    return sum(array.nbytes for array in arrays)


class Case:
    """A job to time. Subclasses set `x` and `run`, which is our call with its arguments bound."""

    takes_out = True
    channels_last = False
    tolerance = 0
    outliers = 0
    unit = "output element"
    yardstick = "copy"  # or "fill", "conv2d" or None

    def channels_first(self, result):
        """Return our result in the shape that peers give theirs."""
        return np.moveaxis(result, -1, 1) if self.channels_last else result

    def as_given(self, array):
        """Return a channels-first attribute in the shape that our call takes."""
        return np.moveaxis(array, 1, -1) if self.channels_last else array

    def bytes_read(self, result):
        return self.x.nbytes

    def scratch_allowed(self, result):
        """Bytes that a call may use beyond its result and each thread's own buffers."""
        return self.x.nbytes

    def work(self, result):
        """How many of `unit` a call does."""
        return sum(array.size for array in as_arrays(result))
