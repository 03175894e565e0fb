"""What the operators' ONNX forms share.

torch.onnx.export has two exporters. The default one captures a graph with torch.export. The one
behind ``dynamo=False`` traces with TorchScript, and there an autograd.Function can write a node:
its `forward` gives the trace its values, and its `symbolic` emits the node.
"""

import inspect
from collections.abc import Callable
from functools import reduce
from typing import cast

import torch
from torch import Tensor

is_tracing: Callable[[], bool] = torch.jit.is_tracing  # type: ignore[attr-defined]


def exporting() -> bool:
    # These two tests are cheap, and spare ordinary calls the import of torch.onnx.
    capturing = torch.compiler.is_exporting() or is_tracing()
    return capturing and torch.onnx.is_in_onnx_export()


def requested_opset() -> int | None:
    """Read `opset_version` from the frame of torch.onnx.export, since no API exposes it."""
    export, frame = inspect.unwrap(torch.onnx.export).__code__, inspect.currentframe()
    while frame is not None and frame.f_code is not export:
        frame = frame.f_back
    return None if frame is None else cast(int | None, frame.f_locals.get("opset_version"))


def check_opset(node: str, lowest: int, opset: int | None) -> None:
    """Refuse an opset that lacks the node. The exporter would write an invalid model instead."""
    if opset is not None and opset < lowest:
        raise ValueError(f"opset_version must be at least {lowest} for {node}, got {opset}")


def check_grid_sample(input: Tensor) -> None:
    if input.dim() == 5:
        check_opset("GridSample of volumes", 20, requested_opset())


def common_dtype(*tensors: Tensor | None) -> torch.dtype:
    """ONNX operators need one dtype, where ours accept a mixture."""
    return reduce(torch.promote_types, [tensor.dtype for tensor in tensors if tensor is not None])
