"""The ONNX nodes that the TorchScript exporter cannot write by itself.

`forward` gives the trace its values, and `symbolic` writes the node.
"""

import operator
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional


class Col2Im(torch.autograd.Function):
    """PyTorch's own rule puts the pads in the wrong order, and fails on a traced size."""

    OPSET = 18

    @staticmethod
    def forward(ctx: Any, input: Tensor, height: Any, width: Any, window: Any) -> Tensor:
        size = operator.index(height), operator.index(width)
        return functional.fold(input, size, *window)

    @staticmethod
    def symbolic(graph: Any, input: Any, height: Any, width: Any, window: Any) -> Any:
        _check_opset(graph, Col2Im)
        kernel_size, dilation, padding, stride = window
        return graph.op(
            "Col2Im",
            input,
            _sizes(graph, height, width),
            _sizes(graph, *kernel_size),
            dilations_i=dilation,
            pads_i=[*padding, *padding],
            strides_i=stride,
        )


class DeformConv(torch.autograd.Function):
    """Takes the node's inputs and attributes. There is no rule for torchvision's operator."""

    OPSET = 19

    @staticmethod
    def forward(ctx: Any, *arguments: Any) -> Any:
        *tensors, attributes = arguments
        input, weight, offset, bias, mask = (t if t is None else t.cpu() for t in tensors)
        geometry = attributes["strides"], attributes["pads"][:2], attributes["dilations"]
        result = torch.ops.cann_ops.deform_conv2d(input, offset, weight, bias, mask, *geometry)
        return result.to(tensors[0].device)

    @staticmethod
    def symbolic(graph: Any, *arguments: Any) -> Any:
        _check_opset(graph, DeformConv)
        *inputs, attributes = arguments
        absent = graph.op("prim::Constant").setType(torch.OptionalType.ofTensor())
        integers = {f"{name}_i": value for name, value in attributes.items()}
        return graph.op("DeformConv", *[absent if x is None else x for x in inputs], **integers)


def _check_opset(graph: Any, node: type[Col2Im | DeformConv]) -> None:
    if graph.opset < node.OPSET:
        raise ValueError(
            f"opset_version must be at least {node.OPSET} for {node.__name__}, got {graph.opset}"
        )


def _sizes(graph: Any, *sizes: Any) -> Any:
    """A vector of sizes, each an integer or a scalar of the graph."""
    parts = [
        graph.op("Reshape", size, graph.op("Constant", value_t=torch.tensor([1])))
        if isinstance(size, torch.Value)
        else graph.op("Constant", value_t=torch.tensor([size], dtype=torch.int64))
        for size in sizes
    ]
    return graph.op("Concat", *parts, axis_i=0)
