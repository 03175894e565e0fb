"""Serve nnU-Net's resampling and its export of labels, and batchgenerators' resize_segmentation.

These functions change between releases, so each is served only if its source has a fingerprint
that we know. A probe then checks the scikit-image and SciPy beneath it.
"""

import inspect
import sys
from collections.abc import Callable
from contextvars import copy_context
from functools import partial
from math import prod
from types import FunctionType, ModuleType, SimpleNamespace
from typing import Any

import numpy as np

from cann_ops._core import Array, Shape, is_below
from cann_ops._switch import patch, report
from cann_ops._switch.dynamo import never_compile
from cann_ops._switch.probes import probed
from cann_ops._switch.state import Undo, needs_scipys_bits

from . import zooming

SMALL_RESULTS = 4096
CHANGED = "this version's function has changed"
NEEDS_BITS = "integers that hang on SciPy's last bits"
UNUSUAL = "a bad or unusual argument"
_LONGEST_AXIS = 1 << 14
_LABELS = "batchgenerators.augmentations.utils"
_RESAMPLING = "nnunetv2.preprocessing.resampling.default_resampling"
_EXPORT = "convert_predicted_logits_to_segmentation_with_correct_shape"
# By patch.fingerprint, of batchgenerators 0.25.5 and nnU-Net 2.8.1.
_KNOWN = {
    "resize_segmentation": "6f7ecff4",
    "_resample_seg_by_argmax": "08f5bb7b",
    "_nearest_label_index": "61ecbb89",
    "unique_labels": "9e45dd39",
    "resample_data_or_seg": "506b6965",
    "resample_data_or_seg_to_shape": "d42d7e15",
    "convert_logits_to_segmentation": "39bfee13",
    "convert_probabilities_to_segmentation": "1a554ed1",
    _EXPORT: "39c27184",
}


def serve(module: ModuleType, undo: Undo) -> None:
    name, handler = _HANDLERS[module.__name__]
    function, label = inspect.unwrap(getattr(module, name)), _label(module.__name__, name)
    if not _are_known({name: function}, name):
        report.record(label, f"not served at all, since {CHANGED}")
    elif not patch.is_patched(function):
        handler = partial(handler, function)
        if name != _EXPORT:
            handler = partial(_or_exactly, function, report.counted(label, handler))
        patch.prepend(function, handler, undo)


@never_compile
def _or_exactly(function: FunctionType, handler: Callable[..., Any], *args: Any) -> Any:
    """Where our rounding might change a label, pass on the calls of SciPy within this one too."""
    result = handler(*args)
    if result is not NEEDS_BITS:
        return result
    context = copy_context()
    context.run(needs_scipys_bits.set, True)
    named = dict(zip(patch.parameters(function), args, strict=True))
    return context.run(patch.unpatched(function), **named)


def _label(module: str, name: str) -> str:
    return f"{module.partition('.')[0]}.{'export' if name == _EXPORT else name}"


def _are_known(namespace: Any, *names: str) -> bool:
    """A program may replace a function at any time, so callers look each one up again."""
    return all(patch.fingerprint(namespace.get(name)) == _KNOWN[name] for name in names)


def _shape_of(x: Any, shape: Any, ranks: tuple[int, ...], leading: int) -> Shape | str:
    """Check an array and its new shape, and return that, or the reason to pass the call on."""
    if type(x) not in (np.ndarray, np.memmap) or not isinstance(shape, list | tuple | np.ndarray):
        return UNUSUAL
    lengths = shape.tolist() if isinstance(shape, np.ndarray) else shape
    if not (
        x.ndim in ranks
        and isinstance(lengths, list | tuple)
        and len(lengths) == x.ndim - leading
        and all(isinstance(n, int | np.integer) and 0 < n <= _LONGEST_AXIS for n in lengths)
    ):
        return UNUSUAL
    if prod(x.shape[:leading]) * prod(map(int, lengths)) < SMALL_RESULTS:
        return "small call"
    if not (x.size and max(x.shape) <= _LONGEST_AXIS and x.dtype.char in "bBhHiIlLqQefd"):
        return UNUSUAL
    return tuple(map(int, lengths)) if x.dtype.isnative else UNUSUAL


def _is_order(order: Any, highest: int) -> bool:
    return isinstance(order, int | np.integer) and 0 <= int(order) <= highest


def _has_extremes(x: Array, limit: float = 1e15) -> bool:
    return (x.dtype.kind == "f" or x.dtype.itemsize == 8) and not is_below(np.asarray(x), limit)


def _labels_differ(function: Any) -> str:
    """Why resize_segmentation, with what it calls, cannot be served; or an empty string."""
    names = "_resample_seg_by_argmax", "_nearest_label_index", "unique_labels"
    if not _are_known({"resize_segmentation": function}, "resize_segmentation"):
        return CHANGED
    namespace = inspect.unwrap(function).__globals__
    if not _are_known(namespace, *names):
        return CHANGED
    return _zoom_differs(namespace.get("resize"))


def _zoom_differs(resize: Any) -> str:
    if resize is not getattr(sys.modules.get("skimage.transform._warps"), "resize", ()):
        return CHANGED
    found = probed(_probe, resize)
    return found if isinstance(found, str) else ""


@never_compile
def _segmentation(function: FunctionType, labels: Any, shape: Any, order: Any, ties: Any) -> Any:
    shape = _shape_of(labels, shape, (2, 3), 0)
    if isinstance(shape, str):
        return shape
    if not (_is_order(order, 5) and type(ties) is str and ties in ("nearest", "lowest", "highest")):
        return UNUSUAL
    if _has_extremes(labels):
        return "NaN, infinity or a huge value"
    if reason := _labels_differ(function):
        return reason
    out = np.empty(shape, labels.dtype)
    return out if _resize_labels(np.asarray(labels), out, order, None, ties) else NEEDS_BITS


def _resize_labels(labels: Array, out: Array, order: int, z: int | None, ties: str) -> bool:
    if order > 1:
        return zooming.spline_vote(labels, out, order, z)
    if order:
        zooming.vote(labels, out, z, ties)
    else:
        zooming.resize(labels, out, 0, z, 0)
    return True


def _z_axis(axis: Any, separates: Any) -> int | str | None:
    if type(separates) not in (bool, np.bool_) or (separates and not _is_order(axis, 2)):
        return UNUSUAL
    return int(axis) if separates else None


@never_compile
def _resampling(
    function: FunctionType, data: Any, shape: Any, is_seg: Any, axis: Any, order: Any,
    separates: Any, z_order: Any, dtype: Any,
) -> Any:  # fmt: skip
    shape, z = _shape_of(data, shape, (4,), 1), _z_axis(axis, separates)
    if isinstance(shape, str) or isinstance(z, str):
        return shape if isinstance(shape, str) else z
    if shape == data.shape[1:]:
        return "no change of shape"
    z_order = 0 if z is None else z_order
    if type(is_seg) is not bool or not (_is_order(order, 5) and _is_order(z_order, 5)):
        return UNUSUAL
    if z_order if is_seg else data.dtype.kind != "f":
        return NEEDS_BITS
    if dtype is not None:
        return "another type for the result"
    if _has_extremes(data):
        return "NaN, infinity or a huge value"
    namespace = function.__globals__
    if reason := _zoom_differs(namespace.get("resize")) or (
        is_seg and _labels_differ(namespace.get("resize_segmentation"))
    ):
        return reason
    out = np.empty((len(data), *shape), data.dtype)
    for x, target in zip(np.asarray(data), out, strict=True):
        if not is_seg:
            zooming.resize(x, target, order, z, z_order)
        elif not _resize_labels(x, target, order, z, "nearest"):
            return NEEDS_BITS
    return out


@never_compile
def _export(
    function: FunctionType, logits: Any, plans: Any, configuration: Any, labels: Any,
    properties: Any, wants_probabilities: Any, threads: Any,
) -> Any:  # fmt: skip
    """Run nnU-Net's own function, with managers whose resampling gives the labels at once."""
    label = _label("nnunetv2", _EXPORT)
    names = "convert_logits_to_segmentation", "convert_probabilities_to_segmentation"
    if wants_probabilities is not False or getattr(labels, "has_regions", True):
        report.record(label, "probabilities or regions")
        return ""
    resample = getattr(configuration, "resampling_fn_probabilities", None)
    methods = {name: getattr(labels, name, None) for name in names}
    to_shape = "resample_data_or_seg_to_shape"
    if not (
        type(resample) is partial
        and _are_known(methods | {to_shape: resample.func}, *names, to_shape)
        and _are_known(resample.func.__globals__, "resample_data_or_seg")
    ):
        report.record(label, "another function resamples or converts the logits")
        return ""
    own = resample.func.__globals__["resample_data_or_seg"]
    handler = report.counted(label, partial(_argmax, own, labels.num_segmentation_heads))

    def to_labels(*args: Any, **kwargs: Any) -> Any:
        found = handler(*args, *kwargs.values())
        if isinstance(found, str):
            return labels.convert_logits_to_segmentation(own(*args, **kwargs))
        return found

    fused = patch.unpatched(resample.func, resample_data_or_seg=to_labels)  # type: ignore[arg-type]
    configuration = SimpleNamespace(
        spacing=configuration.spacing,
        resampling_fn_probabilities=partial(fused, *resample.args, **resample.keywords),
    )
    converted = SimpleNamespace(
        foreground_labels=labels.foreground_labels,
        convert_logits_to_segmentation=lambda found: found,
    )
    return patch.unpatched(function)(
        logits, plans, configuration, converted, properties, False, threads
    )


def _argmax(
    function: FunctionType, classes: int, logits: Any, shape: Any, is_seg: Any, axis: Any,
    order: Any, separates: Any, z_order: Any,
) -> Any:  # fmt: skip
    shape, z = _shape_of(logits, shape, (4,), 1), _z_axis(axis, separates)
    if isinstance(shape, str) or isinstance(z, str):
        return shape if isinstance(shape, str) else z
    is_linear = _is_order(order, 1) and order == 1 and (z is None or _is_order(z_order, 0))
    if not is_linear or is_seg is not False or len(logits) != classes:
        return "logits that are not resampled linearly"
    if logits.dtype.char not in "ef" or _has_extremes(logits, zooming.LARGEST_SCORE):
        return "float64, NaN, infinity or a huge value"
    reason = _zoom_differs(function.__globals__.get("resize"))
    return reason or zooming.argmax(np.asarray(logits), shape, z)


def _probe(resize: Callable[..., Array]) -> bool | None:
    """Whether it gives our bits where labels depend on them, and our values for a spline."""
    labels = np.random.default_rng(0).integers(0, 3, (4, 6, 10))
    call = partial(resize, output_shape=(6, 9, 15), mode="edge", anti_aliasing=False)
    votes, picks = np.empty((2, 6, 9, 15), int)
    zooming.vote(labels, votes, None, "lowest")
    zooming.resize(labels, picks, 0, None, 0)
    zooming.resize(labels * 1.0, smooth := np.empty(votes.shape), 3, None, 0)
    shares = [call((labels == label) * 1.0, order=1) for label in range(3)]
    scores = (1 + np.random.default_rng(0).integers(0, 5, (30, *labels.shape)) / 1024).astype("f2")
    resized = np.array([call(each.astype(float), order=1) for each in scores], "f2")
    agrees = (
        np.array_equal(np.argmax(shares, 0), votes)
        and np.array_equal(np.argmax(resized, 0), zooming.argmax(scores, votes.shape, None))
        and np.array_equal(call(labels * 1.0, order=0), picks)
        and np.allclose(call(labels * 1.0, order=3), smooth, 0, 1e-12)
    )
    return agrees or None


_HANDLERS: dict[str, tuple[str, Callable[..., Any]]] = {
    _LABELS: ("resize_segmentation", _segmentation),
    _RESAMPLING: ("resample_data_or_seg", _resampling),
    "nnunetv2.inference.export_prediction": (_EXPORT, _export),
}
