"""Serve nnU-Net's resampling and export of labels, and batchgenerators' resize_segmentation."""

import inspect
from collections.abc import Callable
from functools import partial
from types import ModuleType
from typing import Any

from cann_ops._switch import patch, report
from cann_ops._switch.state import Undo

from . import export, resampling, versions

# By module: the function that is served, and its handler.
_HANDLERS: dict[str, tuple[str, Callable[..., Any]]] = {
    "batchgenerators.augmentations.utils": ("resize_segmentation", resampling.labels_handler),
    "nnunetv2.preprocessing.resampling.default_resampling": (
        "resample_data_or_seg",
        resampling.data_handler,
    ),
    "nnunetv2.inference.export_prediction": (versions.EXPORT, export.handler),
}


def serve(module: ModuleType, undo: Undo) -> None:
    name, handler = _HANDLERS[module.__name__]
    function, exports = inspect.unwrap(getattr(module, name)), name == versions.EXPORT
    label = export.LABEL if exports else f"{module.__name__.partition('.')[0]}.{name}"
    if not versions.are_known({name: function}, name):
        report.record(label, f"not served at all, since {versions.CHANGED}")
    elif not patch.is_patched(function):
        handler = partial(handler, function)
        if not exports:  # That one counts its calls itself.
            handler = partial(resampling.or_exactly, function, report.counted(label, handler))
        patch.prepend(function, handler, undo)
