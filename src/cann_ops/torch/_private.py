"""The private APIs of PyTorch that we use. If any is missing, PyTorch's own kernels run."""

import warnings
from collections.abc import Callable
from typing import Any

import torch

_FRAMES: Any = getattr(getattr(torch._C, "_dynamo", None), "eval_frame", None)
_USED = {
    "torch.library.Library._destroy": torch.library.Library,
    "torch._C._dynamo.eval_frame.set_code_exec_strategy": _FRAMES,
    "torch.autograd.forward_ad._current_level": torch.autograd.forward_ad,
    "torch._C._are_functorch_transforms_active": torch._C,
    "torch._C._len_torch_dispatch_stack": torch._C,
    "torch._C._autograd._top_saved_tensors_default_hooks": getattr(torch._C, "_autograd", None),
}
MISSING = ", ".join(name for name, home in _USED.items() if not hasattr(home, name.split(".")[-1]))


def falls_back() -> bool:
    """Tell whether PyTorch's kernels must run, and if so warn the caller of a public function."""
    if MISSING and not torch.compiler.is_compiling():
        warnings.warn(
            f"PyTorch {torch.__version__} lacks {MISSING}, which cann_ops.torch needs, so "
            "PyTorch's own kernels run instead; upgrade cann_ops or use an older PyTorch",
            RuntimeWarning,
            stacklevel=3,
        )
    return bool(MISSING)


def is_exporting() -> bool:
    """Whether torch.export is running. PyTorch 2.9's own test is true under torch.compile too."""
    return torch.compiler.is_exporting() and getattr(torch.compiler, "_is_exporting_flag", True)


def has_dispatch_mode() -> bool:
    """Whether a dispatch mode, such as make_fx's or a FLOP counter, sees each operator."""
    return torch._C._len_torch_dispatch_stack() > 0


def has_saved_tensor_hooks() -> bool:
    """Whether autograd saves tensors through hooks, as it does under activation checkpointing."""
    return torch._C._autograd._top_saved_tensors_default_hooks(False) is not None


def skip_dynamo(function: Callable[..., Any]) -> Callable[..., Any]:
    """Keep Dynamo from compiling a function, or its callees, when it runs after a graph break.

    torch.compiler.disable would slow each call, and it takes seconds to import Dynamo.
    """
    if not MISSING:
        skip = _FRAMES._FrameAction.SKIP
        _FRAMES.set_code_exec_strategy(function.__code__, _FRAMES._FrameExecStrategy(skip, skip))
    return function
