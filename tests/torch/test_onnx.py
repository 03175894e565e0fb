"""Exported models hold only standard operators, and ONNX Runtime gets our values from them."""

import warnings

import onnx
import onnxruntime
import pytest
import torch

import cann_ops.torch
from cann_ops.torch import affine_grid, deform_attention, warp
from tests.torch.cases import ATEN_NAMES, CASES, DIRECT, DROP_INS, OLDEST, cases, each_operator

pytestmark = [
    pytest.mark.torch,
    pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::FutureWarning"),
    pytest.mark.filterwarnings("error::torch.jit.TracerWarning"),
]

exporters = pytest.mark.parametrize("dynamo", [True, False], ids=["dynamo", "torchscript"])
STANDARD = {
    "grid_sample": "GridSample",
    "unfold": "Gather",
    "fold": "Col2Im",
    "deform_conv2d": "DeformConv",
}


class Calling(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function
        self.eval()

    def forward(self, *tensors):
        return self.function(*tensors)


@pytest.fixture
def export(tmp_path):
    def run(module, tensors, dynamo, dynamic=None, **options):
        """`dynamic` lists the free axes of every input."""
        names = [f"input{index}" for index in range(len(tensors))]
        if dynamic and dynamo:
            if OLDEST and isinstance(module, Calling):
                pytest.skip("PyTorch 2.9 cannot export dynamic sizes of *args")
            axes = dict.fromkeys(dynamic, torch.export.Dim.DYNAMIC)
            options["dynamic_shapes"] = ((axes,) * len(tensors),)
        elif dynamic:
            options["dynamic_axes"] = {name: {a: f"{name}_{a}" for a in dynamic} for name in names}
        path = tmp_path / "model.onnx"
        torch.onnx.export(module, tensors, path, input_names=names, dynamo=dynamo, **options)
        model = onnx.load(path)
        onnx.checker.check_model(model, full_check=True)
        assert {node.domain for node in model.graph.node} == {""}
        return model

    return run


def assert_computes(model, function, tensors):
    session = onnxruntime.InferenceSession(model.SerializeToString())
    (result,) = session.run(None, {f"input{i}": t.numpy() for i, t in enumerate(tensors)})
    torch.testing.assert_close(torch.from_numpy(result), function(*tensors).detach())


@pytest.mark.parametrize(
    ("name", "dynamo"),
    # The default exporter is slow, and the next test takes it through the other cases.
    [(name, False) for name in DROP_INS]
    + [(name, True) for name in DROP_INS if name not in ATEN_NAMES],
)
def test_each_call_exports_the_standard_operator(name, dynamo, export):
    case = CASES[name]
    model = export(Calling(case.ours), case.inputs(), dynamo)
    assert STANDARD[case.name] in {node.op_type for node in model.graph.node}
    assert_computes(model, case.ours, case.inputs())


@exporters
@cases(*ATEN_NAMES)
def test_a_dynamic_batch(case, dynamo, export):
    model = export(Calling(case.ours), case.inputs(), dynamo, dynamic=[0])
    assert STANDARD[case.name] in {node.op_type for node in model.graph.node}
    assert_computes(model, case.ours, [torch.cat([t, t[:1] / 2]) for t in case.inputs()])


@exporters
@pytest.mark.parametrize(("bias", "mask"), [(False, True), (True, False)])
def test_the_layer_at_other_sizes(bias, mask, dynamo, export):
    def tensors(batch, height, width):
        return tuple(torch.randn(batch, c, height, width) for c in (4, 36, 18)[: 2 + mask])

    layer = cann_ops.torch.DeformConv2d(4, 6, 3, padding=1, groups=2, bias=bias)
    model = export(Calling(layer), tensors(2, 5, 7), dynamo, dynamic=[0, 2, 3])
    assert_computes(model, layer, tensors(3, 8, 6))


@exporters
def test_windows_that_follow_the_inputs_size(dynamo, export):
    def there_and_back(x):
        columns = cann_ops.torch.unfold(x, 3, padding=(1, 2))
        return cann_ops.torch.fold(columns, x.shape[2:], 3, padding=(1, 2))

    model = export(Calling(there_and_back), (torch.randn(2, 3, 5, 7),), dynamo, dynamic=[0, 2, 3])
    assert_computes(model, there_and_back, [torch.randn(3, 3, 8, 6)])


@exporters
@cases("image", "deform")
def test_mixed_types(case, dynamo, export):
    first, *others = case.inputs()
    tensors = (first.half(), *others)
    assert_computes(export(Calling(case.ours), tensors, dynamo), case.ours, tensors)


@exporters
def test_later_operators_see_the_results_shape(dynamo, export):
    case = CASES["deform"]

    def pooled(*tensors):
        return torch.nn.functional.adaptive_avg_pool2d(case.ours(*tensors), 2).flatten(1)

    assert_computes(export(Calling(pooled), case.inputs(), dynamo), pooled, case.inputs())


@cases("fold", "deform")
def test_an_opset_without_the_operator_is_refused(case, export):
    with pytest.raises(ValueError, match=rf"opset_version .* for {STANDARD[case.name]}, got 17"):
        export(Calling(case.ours), case.inputs(), dynamo=False, opset_version=17)


def test_the_default_exporter_refuses_a_low_opset_too(export):
    for case in CASES["volume"], CASES["deform"]:
        with pytest.raises(Exception, match=rf"opset_version .* for {STANDARD[case.name]}.* 18"):
            export(Calling(case.ours), case.inputs(), dynamo=True, opset_version=18)


@pytest.mark.parametrize(
    ("name", "dynamo"),
    [*((name, False) for name in DIRECT), ("grid-volume", True), ("warp-both", True)],
)
def test_a_decomposition_gives_our_values(name, dynamo, export):
    # A matrix or a fill in a list is rightly a constant of the trace.
    warnings.filterwarnings("ignore", "torch.tensor results")
    case = CASES[name]
    batched = all(shape[0] is None for shape in case.shapes)
    model = export(Calling(case.ours), case.inputs(), dynamo, dynamic=[0] * batched)
    assert_computes(model, case.ours, case.inputs(batch=5))


@exporters
def test_decompositions_with_sizes_that_follow_the_input(dynamo, export):
    def run(image):
        matrices = image.mean((2, 3))[:, None] + torch.eye(2, 3)
        grid = affine_grid(matrices, image.shape, False)
        moved = warp(image, matrix=matrices, fill=1)
        value = moved.flatten(2).transpose(1, 2)[:, :, None]
        locations = grid.flatten(1, 2)[:, :, None, None, None]
        return deform_attention(value, [image.shape[2:]], locations, locations[..., 0])

    model = export(Calling(run), (torch.rand(2, 3, 5, 7),), dynamo, dynamic=[0, 2, 3])
    assert_computes(model, run, [torch.rand(3, 3, 4, 6) / 2])


@each_operator
def test_an_exported_program_keeps_our_operator_until_it_goes_to_onnx(case, export):
    ours, inputs = getattr(torch.ops.cann_ops, case.name).default, case.inputs()
    for strict in False, True:
        program = torch.export.export(Calling(case.ours), inputs, strict=strict)
        assert ours in {node.target for node in program.graph.nodes}
        assert torch.equal(program.module()(*inputs), case.ours(*inputs))
    assert ours in {node.target for node in program.run_decompositions().graph.nodes}
    assert_computes(export(program, inputs, dynamo=True), case.ours, inputs)
