"""Whether the installed functions are those that we reproduce.

They change between releases, so each is served only if its source has a fingerprint that we know.
A probe then checks the scikit-image and SciPy beneath it.
"""

import inspect
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from cann_ops._core import Array
from cann_ops._switch import patch
from cann_ops._switch.probes import probed

from . import zooming

CHANGED = "this version's function has changed"
EXPORT = "convert_predicted_logits_to_segmentation_with_correct_shape"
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
    EXPORT: "39c27184",
}


def are_known(namespace: Any, *names: str) -> bool:
    """A program may replace a function at any time, so callers look each one up again."""
    return all(patch.fingerprint(namespace.get(name)) == _KNOWN[name] for name in names)


def labels_differ(function: Any) -> str:
    """Why resize_segmentation, with what it calls, cannot be served; or an empty string."""
    names = "_resample_seg_by_argmax", "_nearest_label_index", "unique_labels"
    if not are_known({"resize_segmentation": function}, "resize_segmentation"):
        return CHANGED
    namespace = inspect.unwrap(function).__globals__
    if not are_known(namespace, *names):
        return CHANGED
    return zoom_differs(namespace.get("resize"))


def zoom_differs(resize: Any) -> str:
    if resize is not getattr(sys.modules.get("skimage.transform._warps"), "resize", ()):
        return CHANGED
    found = probed(_probe, resize)
    return found if isinstance(found, str) else ""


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
