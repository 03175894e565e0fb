"""Vision operators from Huawei's CANN, as an independent library for the CPU.

The array functions are here. `cann_ops.acl` has CANN's own calls, `cann_ops.ndimage` and
`cann_ops.torch` the drop-ins, and `cann_ops.dask` the lazy forms. Each loads on first use.
"""

from importlib import import_module as _import_module
from types import ModuleType as _ModuleType

from ._core.runtime.info import runtime_info
from ._core.runtime.threads import get_num_threads, set_num_threads
from ._switch import accelerate, install
from .ops._col2im import col2im
from .ops._grid_sample import grid_sample
from .ops._grid_sample_backward import grid_sample_backward
from .ops._im2col import im2col
from .ops._pack import pack
from .ops.deform._attention import deform_attention
from .ops.deform._attention_backward import deform_attention_backward
from .ops.deform._conv2d import deform_conv2d
from .ops.deform._conv2d_backward import deform_conv2d_backward
from .ops.deform._conv2d_layer import DeformConv2d
from .ops.resample._argmax import resize_argmax
from .ops.resample._resize import resize
from .ops.resample._warp import warp
from .tensor import DataType, Format, Tensor, combine_categories, promote_types

__version__ = "0.2.0"

__all__ = [
    "DataType",
    "DeformConv2d",
    "Format",
    "Tensor",
    "accelerate",
    "col2im",
    "combine_categories",
    "deform_attention",
    "deform_attention_backward",
    "deform_conv2d",
    "deform_conv2d_backward",
    "get_num_threads",
    "grid_sample",
    "grid_sample_backward",
    "im2col",
    "install",
    "pack",
    "promote_types",
    "resize",
    "resize_argmax",
    "runtime_info",
    "set_num_threads",
    "warp",
]


def __getattr__(name: str) -> _ModuleType:
    if name in ("acl", "dask", "ndimage", "torch"):
        return _import_module(f"{__name__}.{name}")
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def load_ipython_extension(shell: object) -> None:
    """What ``%load_ext cann_ops`` calls."""
    install()
