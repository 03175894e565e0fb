"""The switch: our kernels under other people's libraries.

    startup/    what each Python under ``python -m cann_ops`` runs first, and the report
    _blocks     counts open blocks, whatever Ctrl-C does
    _libraries  serves each loaded library that an open block covers, and undoes that
    _prologue   makes a Python function offer its calls to us
    _scipy, _torch, _torchvision, _transformers, _inductor    one for each library served
    *_calls, *_arguments, *_costs, *_trials    which of a library's calls are served, and how

An *offer* is a function that takes a library's call and returns either the result or, as a string,
the reason to pass the call on to the library's own code.
"""

from ._blocks import Blocks
from ._libraries import EVERYTHING, install

__all__ = ["accelerate", "install"]


def accelerate() -> Blocks:
    """Put our kernels under the libraries that a program uses, as a context manager or decorator.

    It covers the interpolation functions of ``scipy.ndimage`` and all that
    `cann_ops.torch.accelerate` does, whether they are imported before the block or inside it, and
    imports none of them. Calls whose results we would change, and small ones, go to the library. It
    acts on every thread of the process and nests: leaving the last open block restores everything.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.ndimage import zoom
    >>> with accelerate():
    ...     zoom(np.ones((200, 200)), 2).shape
    (400, 400)
    """
    return EVERYTHING
