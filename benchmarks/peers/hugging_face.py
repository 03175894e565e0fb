"""The deformable attention of transformers, as its Deformable DETR has it."""

import torch

from benchmarks import cases
from benchmarks.peers.pytorch import bind, with_gradients


class Attend(torch.nn.Module):
    """Their module, with the levels fixed."""

    def __init__(self, levels):
        # Imported late, as it takes seconds and few rows need it.
        from transformers.models.deformable_detr import modeling_deformable_detr

        super().__init__()
        self.attention = modeling_deformable_detr.MultiScaleDeformableAttention()
        self.levels, self.shapes = levels, torch.tensor(levels)
        areas = self.shapes.prod(1)
        self.starts = areas.cumsum(0) - areas

    def forward(self, value, locations, weights):
        return self.attention(value, self.shapes, self.levels, self.starts, locations, weights, 64)


def operands(case):
    return case.x, case.locations, case.weights


def contenders(case):
    match case:
        case cases.Attention():
            yield bind("transformers", Attend(case.levels), *operands(case))
        case cases.AttentionStep():
            step = with_gradients(Attend(case.forward.levels))
            yield bind("transformers", step, case.grad_output, *operands(case.forward))


def exported(case):
    """Return the ONNX model that a user of transformers would deploy."""
    tensors = tuple(map(torch.from_numpy, operands(case)))
    return torch.onnx.export(Attend(case.levels).eval(), tensors, verbose=False).model_proto
