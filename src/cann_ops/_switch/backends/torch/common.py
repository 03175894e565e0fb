"""What the handlers of PyTorch, torchvision and transformers share.

Each passes on small calls first, deciding from as little as possible. Its ``SMALL_`` constants are
the sizes below which the library's kernel finishes sooner than our Python code would.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch
from torch import Tensor

from cann_ops._switch.startup.cann_ops_imports import attempt
from cann_ops.torch._memory import FLOAT_TYPES, all_below
from cann_ops.torch._threads import pytorch_threads

HUGE = 1e15  # Products of larger values may overflow, depending on the order of the sums.
HALF_TYPES = torch.float16, torch.bfloat16
ANY_FLOAT = np.dtype(np.float32)  # For a plan that is made only to check shapes.

# Reasons to pass a call on.
SMALL = "small call"
INVALID = "empty, mismatched or of mixed types"
EXTREME = "NaN, infinity or a huge value"
TRACED = "being traced or counted"
HALF_POSITIONS = "positions in float16 or bfloat16, which PyTorch rounds at each step"


def try_plan(plan: Callable[..., Any], *args: Any) -> Any:
    """Return an operator's plan, or None if it refuses the arguments."""
    planned = attempt(plan, *args)
    return None if isinstance(planned, Exception) else planned


def same_float(first: Tensor, *others: Tensor | None) -> bool:
    return first.dtype in FLOAT_TYPES and all(t is None or t.dtype is first.dtype for t in others)


def has_extremes(tensor: Tensor) -> bool:
    """Whether it holds NaN, infinity or a huge value. False if it has no memory to read."""
    if type(tensor) is not Tensor:
        return False
    with pytorch_threads():
        return attempt(lambda: tensor.data_ptr() and not all_below(HUGE, tensor)) is True


def noise(dtype: torch.dtype, *shape: int) -> Tensor:
    """Uniform values from -1 to 1, drawn without touching the program's random state."""
    return torch.from_numpy(np.random.default_rng(0).uniform(-1, 1, shape)).to(dtype)
