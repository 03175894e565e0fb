"""The switch, which runs our kernels under other libraries.

state      counts the open ``accelerate()`` blocks, safely against Ctrl-C
loader     applies a backend to each imported library that a block covers, and undoes it
backends/  for each library: which calls we serve, and how we intercept them
patch      makes a library's Python function call our handler first
probes     compare a library with our kernel, once for each kind of call
report     counts the calls for ``--report``
startup/   what every Python under ``python -m cann_ops`` runs first
"""

from . import loader, state

__all__ = ["accelerate", "install"]

# Connected here so that `state`, which backends and cann_ops.torch import, depends on none of them.
for _blocks in state.EVERYTHING, state.PYTORCH:
    _blocks.on_open, _blocks.on_close = loader.on_open, loader.on_close


def accelerate() -> state.Blocks:
    """Put our kernels under the libraries that a program uses, as a context manager or decorator.

    It covers ``scipy.ndimage``, Pillow, nnU-Net and all that `cann_ops.torch.accelerate` does,
    whether they are imported before the block or inside it, and imports none of them. Calls whose
    results we would change, and small ones, go to the library. It acts on every thread of the
    process and nests: leaving the last open block restores everything.

    Examples
    --------
    >>> import numpy as np
    >>> from scipy.ndimage import zoom
    >>> with accelerate():
    ...     zoom(np.ones((200, 200)), 2).shape
    (400, 400)
    """
    return state.EVERYTHING


def install() -> None:
    """Turn the switch on for the rest of the process.

    It does what `accelerate` does, without a block to leave. In IPython or Jupyter,
    ``%load_ext cann_ops`` calls it. Calling it again does nothing.

    Examples
    --------
    >>> install()  # doctest: +SKIP
    """
    state.EVERYTHING.__enter__()
    state.permanent = True
