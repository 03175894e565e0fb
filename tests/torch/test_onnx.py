"""Exported models hold only standard operators, and ONNX Runtime gets our values from them."""

import onnx
import onnxruntime
import pytest
import torch

import cann_ops.torch
from tests.torch.cases import CASES, OLDEST, cases, each_operator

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


def inputs(case):
    return case.tensors(torch.float32, requires_grad=False)


@exporters
@cases()
def test_each_call_exports_the_standard_operator(case, dynamo, export):
    model = export(Calling(case.ours), inputs(case), dynamo)
    assert STANDARD[case.name] in {node.op_type for node in model.graph.node}
    assert_computes(model, case.ours, inputs(case))


@exporters
@cases("image", "volume", "unfold", "fold")
def test_a_dynamic_batch(case, dynamo, export):
    model = export(Calling(case.ours), inputs(case), dynamo, dynamic=[0])
    assert_computes(model, case.ours, [torch.cat([t, t[:1] / 2]) for t in inputs(case)])


@exporters
@pytest.mark.parametrize("bias", [False, True])
@pytest.mark.parametrize("mask", [False, True])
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
    first, *others = inputs(case)
    tensors = (first.half(), *others)
    assert_computes(export(Calling(case.ours), tensors, dynamo), case.ours, tensors)


@exporters
def test_later_operators_see_the_results_shape(dynamo, export):
    case = CASES["deform"]

    def pooled(*tensors):
        return torch.nn.functional.adaptive_avg_pool2d(case.ours(*tensors), 2).flatten(1)

    assert_computes(export(Calling(pooled), inputs(case), dynamo), pooled, inputs(case))


@each_operator
@pytest.mark.parametrize("strict", [False, True])
def test_an_exported_program_keeps_our_operator_until_it_goes_to_onnx(case, strict, export):
    program = torch.export.export(Calling(case.ours), inputs(case), strict=strict)
    ours = getattr(torch.ops.cann_ops, case.name).default
    for stage in (program, program.run_decompositions()):
        assert ours in {node.target for node in stage.graph.nodes}
    assert_computes(export(program, inputs(case), dynamo=True), case.ours, inputs(case))


@cases("fold", "deform")
def test_an_opset_without_the_operator_is_refused(case, export):
    with pytest.raises(ValueError, match=rf"opset_version .* for {STANDARD[case.name]}, got 17"):
        export(Calling(case.ours), inputs(case), dynamo=False, opset_version=17)


def test_the_default_exporter_refuses_a_low_opset_too(export):
    volume = next(c for c in CASES.values() if len(c.shapes.get("grid", ())) == 5)
    deform = next(c for c in CASES.values() if c.name == "deform_conv2d")
    for case in volume, deform:
        with pytest.raises(Exception, match=rf"opset_version .* for {STANDARD[case.name]}.* 18"):
            export(Calling(case.ours), inputs(case), dynamo=True, opset_version=18)
