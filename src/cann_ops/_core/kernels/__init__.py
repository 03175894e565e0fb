"""The kernels of the CPU level in use.

This folder has their sources and stubs. The build compiles them into one package for each level,
and `use` makes that package's modules attributes of this one. Those that only the planner calls
have no stub: they register a C function in the table of runtime/dispatch.pyx.
"""

import pkgutil
from importlib import import_module
from typing import TYPE_CHECKING

from ..runtime.levels import best_level

if TYPE_CHECKING:
    from . import (  # noqa: F401
        affine_grid,
        attention,
        col2im,
        deform,
        deform_backward,
        holes,
        im2col,
        pack,
        sample,
        sample_backward,
        strided,
    )

level: str


def use(name: str) -> None:
    """Switch to one of the available levels. No call may be running."""
    package = import_module(f"..{name}", __name__)
    for module in pkgutil.iter_modules(package.__path__):
        kernel = globals()[module.name] = import_module(f".{module.name}", package.__name__)
        if hasattr(kernel, "register"):
            kernel.register()
    globals()["level"] = name


use(best_level())
