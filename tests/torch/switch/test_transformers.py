"""The deformable attention of transformers under accelerate()."""

import sys
from importlib import import_module
from pathlib import Path
from types import ModuleType

import pytest
import torch
import transformers

import cann_ops
from cann_ops.torch import accelerate
from tests.torch.cases import OLDEST

pytestmark = pytest.mark.torch

SHAPES = [(5, 7), (3, 4)]
FORMS = "deformable_detr", "mask2former", "d_fine"
each_form = pytest.mark.parametrize("model", FORMS)


def module_of(model):
    return import_module(f"transformers.models.{model}.modeling_{model}")


def attention_of(module, method="default"):
    """A module's copy, bound now, as a function of the three tensors."""
    if function := getattr(module, "multi_scale_deformable_attention_v2", None):
        return lambda value, locations, weights: function(
            value, SHAPES, locations.flatten(3, 4), weights.flatten(3, 4), [2, 4], method
        )
    if function := getattr(module, "multi_scale_deformable_attention", None):
        return lambda value, locations, weights: function(value, SHAPES, locations, weights)
    layer, sizes, starts = module.MultiScaleDeformableAttention(), torch.tensor(SHAPES), [0, 35]
    return lambda value, *rest: layer(value, sizes, SHAPES, torch.tensor(starts), *rest, 64)


def tensors(dtype=torch.float64):
    torch.manual_seed(0)
    value, weights = torch.randn(2, 47, 2, 8), torch.rand(2, 6, 2, 2, 3)
    locations = torch.rand(2, 6, 2, 2, 3, 2) * 1.4 - 0.2
    return [tensor.to(dtype).requires_grad_() for tensor in (value, locations, weights)]


@pytest.fixture
def attended(monkeypatch):
    """The calls to our array function, other than probes."""
    calls, function = [], cann_ops.deform_attention

    def watched(value, *args, **kwargs):
        result = function(value, *args, **kwargs)
        if value.shape != (2, 23, 2, 3):
            calls.append(value.shape)
        return result

    monkeypatch.setattr(cann_ops, "deform_attention", watched)
    return calls


def assert_unchanged(compute):
    expected = compute()
    with accelerate():
        torch.testing.assert_close(compute(), expected, check_stride=False)


@pytest.mark.parametrize("model", [*FORMS, "grounding_dino", "oneformer", "rt_detr", "rt_detr_v2"])
def test_values_and_gradients(model, attended):
    attend = attention_of(module_of(model))

    def compute():
        output = attend(*(inputs := tensors()))
        assert output.is_contiguous()
        return output, torch.autograd.grad(output.square().sum(), inputs)

    assert_unchanged(compute)
    attend(*tensors())
    assert len(attended) == 1


@pytest.mark.skipif(OLDEST, reason="PyTorch 2.9 has none to compare with")
def test_second_derivatives_are_still_there(attended):
    attend = attention_of(module_of("deformable_detr"))

    def compute():
        value, locations, weights = tensors()
        output = attend(value, locations, weights * locations[..., 0])
        (first,) = torch.autograd.grad(output.square().sum(), locations, create_graph=True)
        return torch.autograd.grad(first.square().sum(), (value, locations, weights))

    assert_unchanged(compute)
    assert attended


@each_form
def test_autocast(model, attended):
    attend = attention_of(module_of(model))
    value, locations, weights = tensors(torch.float32)
    with torch.autocast("cpu"):
        assert_unchanged(lambda: attend(value.bfloat16(), locations, weights.bfloat16()))
    assert attended


UNUSUAL = {
    "meta": lambda f, *inputs: torch.tensor(f(*[t.to("meta") for t in inputs]).shape),
    "mixed": lambda f, value, locations, weights: f(value, locations, weights.float()),
    "wrong length": lambda f, value, *rest: f(value[:, 1:], *rest),
    "wrong heads": lambda f, value, *rest: f(value[:, :, :1], *rest),
    "wrong batch": lambda f, value, *rest: f(value[:1], *rest),
    "wrong levels": lambda f, value, *rest: f(value, *[t[:, :, :, :1] for t in rest]),
    "wrong axes": lambda f, value, locations, weights: f(value, locations[..., :1], weights),
    "no queries": lambda f, value, *rest: f(value, *[t[:, :0] for t in rest]),
    "vmap": lambda f, *inputs: torch.vmap(f)(*[t[None] for t in inputs]),
    "parameter": lambda f, value, *rest: f(torch.nn.Parameter(value), *rest),
}


def outcome(call, *args):
    try:
        return call(*args).tolist()
    except Exception as error:
        return repr(error)


@each_form
@pytest.mark.parametrize("name", UNUSUAL)
def test_unusual_calls_go_to_the_original(model, name, attended):
    attend = attention_of(module_of(model))
    expected = outcome(UNUSUAL[name], attend, *tensors())
    with accelerate():
        actual = outcome(UNUSUAL[name], attend, *tensors())
    if isinstance(expected, str):
        assert actual == expected
    else:
        torch.testing.assert_close(torch.tensor(actual), torch.tensor(expected))
    assert not attended


def test_the_discrete_method_goes_to_the_original(attended):
    attend = attention_of(module_of("d_fine"), "discrete")
    assert_unchanged(lambda: attend(*tensors()))
    assert not attended


@pytest.mark.parametrize(
    ("old", "new", "served"),
    [
        ("sampling_grids", "grids", True),
        ("align_corners=False", "align_corners=True", False),
        ('padding_mode="zeros"', 'padding_mode="border"', False),
        ("im2col_step: int,", "im2col_step: int, scale=1,", False),
        ("2 * sampling_locations - 1", "2 * sampling_locations - 1 + self.training", False),
    ],
)
def test_a_later_version_is_served_only_if_it_does_the_same(
    old, new, served, attended, tmp_path, monkeypatch
):
    source = Path(module_of("deformable_detr").__file__).read_text()
    start = source.index("class MultiScaleDeformableAttention")
    source = source[start : source.index("\nclass ", start)]
    assert old in source
    path, later = tmp_path / "later.py", ModuleType("transformers.models.later.modeling_later")
    path.write_text("import torch\nfrom torch import Tensor, nn\n" + source.replace(old, new))
    exec(compile(path.read_text(), str(path), "exec"), vars(later))
    monkeypatch.setitem(sys.modules, later.__name__, later)
    assert_unchanged(lambda: attention_of(later)(*tensors()))
    assert bool(attended) == served


@each_form
def test_compiled_attention_is_ours_inside_the_block_only(model, attended):
    torch.compiler.reset()
    attend = attention_of(module_of(model))
    compiled = torch.compile(attend, fullgraph=True, backend="aot_eager")
    with accelerate():
        inside = compiled(*tensors())
    assert len(attended) == 1
    torch.testing.assert_close(inside, compiled(*tensors()))
    assert len(attended) == 1


@pytest.mark.filterwarnings("ignore:.*torch.jit")
def test_exported_and_traced_programs_do_not_need_us():
    class Model(torch.nn.Module):
        forward = staticmethod(attention_of(module_of("mask2former")))

    inputs = tuple(tensor.detach() for tensor in tensors())
    with accelerate():
        graphs = torch.export.export(Model(), inputs), torch.jit.trace(Model.forward, inputs).graph
    assert all("grid_sampler" in str(g) and "cann_ops." not in str(g) for g in graphs)


def test_a_model_built_before_the_block(attended):
    backbone = transformers.ResNetConfig(
        embedding_size=8, hidden_sizes=[8, 8, 8, 8], depths=[1, 1, 1, 1], out_indices=[2, 3, 4]
    )
    sizes = {"d_model": 32, "encoder_ffn_dim": 16, "decoder_ffn_dim": 16, "num_queries": 5}
    config = transformers.DeformableDetrConfig(
        backbone_config=backbone, encoder_layers=1, decoder_layers=2, **sizes
    )
    model, image = transformers.DeformableDetrModel(config).eval(), torch.rand(1, 3, 96, 96)
    assert_unchanged(lambda: model(image).last_hidden_state)
    assert len(attended) == 3
