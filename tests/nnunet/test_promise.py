"""Under the switch, nnU-Net and batchgenerators give what they give without it."""

import importlib.util
import sys
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from batchgenerators.augmentations import utils
from nnunetv2.inference import export_prediction
from nnunetv2.preprocessing.resampling import default_resampling
from nnunetv2.utilities.label_handling.label_handling import LabelManager

from cann_ops._switch.backends.nnunet import resampling as handlers
from tests.cases import EXAMPLES
from tests.switch.promise import Drawn, assert_close, pick, served_shares, spoil, switched

pytestmark = pytest.mark.nnunet

SPACINGS = [1, 1, 1], [1, 1, 1], [5, 1, 1], [1, 4, 1], [1, 1, 7]
LABELS = np.random.default_rng(0).integers(0, 4, (10, 20, 30)).astype(np.int8)


def sizes(rng, rank=3):
    """Factors such as 3/2 give ties that SciPy's rounding decides."""
    old = rng.choice([1, 4, 10, 12, 18, 23], rank) * (4 - rank) ** 2
    return old, np.maximum(old * rng.choice([0.5, 1, 1.5, 2, 3, 1.37], rank), 1).astype(int)


def laid_out(rng, x):
    return pick(rng, x, x, np.asfortranarray(x), np.repeat(x, 2, -1)[..., ::2])


def labels_of(rng, *shape):
    x = rng.integers(-1, pick(rng, 0, 1, 5), shape).astype(pick(rng, "i1", "i2", "u1", "i8", "f4"))
    return laid_out(rng, x)


def judge(is_exact, ours, theirs):
    for our, their in zip(ours, theirs, strict=True):
        assert (type(our), our.dtype, our.shape) == (type(their), their.dtype, their.shape)
        assert our.strides == their.strides
        if is_exact or our.dtype.kind != "f":
            np.testing.assert_array_equal(our, their)
        else:
            assert_close(
                our, their, 1e-12 + np.spacing(np.abs(np.nan_to_num(their, True, 0, 0, 0)))
            )


def segmentation(rng):
    old, new = sizes(rng, pick(rng, 2, 3, 3))
    x, shape = labels_of(rng, *old), pick(rng, *[new, new.tolist()] * 9, new[1:], new * 0.5)
    ties = pick(rng, *["nearest"] * 6, "lowest", "lowest", "highest", "none")
    call = partial(utils.resize_segmentation, x, shape, pick(rng, 0, 1, 1, 1, 3), seg_tiebreak=ties)
    return lambda: (call(),), True


def resampling(rng):
    (old, new), is_seg, channels = sizes(rng), bool(rng.random() < 0.5), pick(rng, 1, 2)
    x = rng.standard_normal((channels, *old)).astype(pick(rng, "f4", "f4", "f8", "f2", "i2"))
    x = spoil(rng, x, [np.nan, np.inf]) if x.dtype.kind == "f" and rng.random() < 0.1 else x
    x = labels_of(rng, channels, *old) if is_seg else laid_out(rng, x)
    orders = pick(rng, 0, 1, 1, 3), pick(rng, 0, 0, 0, 1, 3)
    spacings = pick(rng, *SPACINGS), [1, 1, 1]
    call = default_resampling.resample_data_or_seg_to_shape
    return lambda: (call(x, new, *spacings, is_seg, *orders, None),), is_seg


def export(rng, probabilities=False, regions=False):
    (old, new), classes = sizes(rng), 3 if regions else pick(rng, 2, 5, 30)
    logits = rng.standard_normal((classes - regions, *old)) * pick(rng, 1, 20)
    logits = pick(rng, logits, logits, logits.round(), 9 + logits / 200)
    logits = laid_out(rng, logits.astype(pick(rng, "f2", "f2", "f4")))
    names = {"background": 0} | {str(n): (1, n) if regions else n for n in range(1, classes)}
    order, spacing = rng.permutation(3).tolist(), pick(rng, *SPACINGS)
    options = {"is_seg": False, "order": 1, "order_z": 0, "force_separate_z": None}
    resample = partial(default_resampling.resample_data_or_seg_to_shape, **options)
    arguments = (
        pick(rng, logits, torch.from_numpy(logits)),
        SimpleNamespace(transpose_forward=order, transpose_backward=np.argsort(order).tolist()),
        SimpleNamespace(spacing=spacing, resampling_fn_probabilities=resample),
        LabelManager(names, [1, 2] if regions else None),
        {
            "spacing": [1, 1, 1],
            "shape_before_cropping": tuple(new + 3),
            "shape_after_cropping_and_before_resampling": tuple(new),
            "bbox_used_for_cropping": [[1, n + 1] for n in new],
        },
        probabilities,
    )
    call = export_prediction.convert_predicted_logits_to_segmentation_with_correct_shape
    return lambda: call(*arguments) if probabilities else (call(*arguments),), True


def drawn(kind, seed):
    run, is_exact = kind(np.random.default_rng(seed))
    return Drawn("", f"seed {seed}", run, partial(judge, is_exact))


@pytest.mark.parametrize(
    ("kind", "label"),
    [
        (segmentation, "batchgenerators.resize_segmentation"),
        (resampling, "nnunetv2.resample_data_or_seg"),
        (export, "nnunetv2.export"),
    ],
)
def test_the_promise(kind, label, monkeypatch):
    monkeypatch.setattr(handlers, "SMALL_RESULTS", 0)
    threads = torch.get_num_threads()
    assert served_shares([drawn(kind, seed) for seed in range(3 * EXAMPLES)])[label] > 0.6
    assert torch.get_num_threads() == threads


@pytest.mark.parametrize("option", ["probabilities", "regions"])
def test_an_export_that_needs_the_scores_has_only_its_resampling_served(option, monkeypatch):
    monkeypatch.setattr(handlers, "SMALL_RESULTS", 0)
    shares = served_shares([drawn(partial(export, **{option: True}), seed) for seed in range(20)])
    assert shares["nnunetv2.export"] == 0 and shares["nnunetv2.resample_data_or_seg"] == 1


@pytest.mark.parametrize(
    ("old", "new", "is_served"),
    [
        ("    tpe = segmentation.dtype\n", "    tpe = segmentation.dtype  # a remark\n", True),
        ("    tpe = segmentation.dtype\n", "    tpe = np.int16\n", False),
        ("np.equal(score, best, out=level)", "np.less(score, best, out=level)", False),
    ],
)
def test_a_version_that_has_changed_is_passed_on(old, new, is_served, tmp_path, monkeypatch):
    source, path = Path(utils.__file__).read_text(), tmp_path / "later.py"
    assert old in source
    path.write_text(source.replace(old, new))
    spec = importlib.util.spec_from_file_location(utils.__name__, path)
    spec.loader.exec_module(later := importlib.util.module_from_spec(spec))
    monkeypatch.setitem(sys.modules, utils.__name__, later)
    with switched() as calls:
        result = later.resize_segmentation(LABELS, (20, 40, 60), 1)
    assert (("batchgenerators.resize_segmentation", "") in calls) == is_served
    judge(True, [result], [later.resize_segmentation(LABELS, (20, 40, 60), 1)])


@pytest.mark.parametrize("name", ["resize", "resize_segmentation"])
def test_a_function_that_the_program_has_replaced_is_called(name, monkeypatch):
    with switched():
        monkeypatch.setattr(default_resampling, name, lambda x, shape, *_, **__: np.full(shape, 7))
        is_seg = name != "resize"
        result = default_resampling.resample_data_or_seg(
            LABELS[None] * 1.0, (20, 40, 60), is_seg, order=1
        )
    assert (result == 7).all()
