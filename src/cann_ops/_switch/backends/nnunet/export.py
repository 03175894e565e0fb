"""The handler of the export of logits as labels."""

from functools import partial
from types import FunctionType, SimpleNamespace
from typing import Any

import numpy as np

from cann_ops._switch import patch, report
from cann_ops._switch.dynamo import never_compile

from . import zooming
from .resampling import geometry_of, has_extremes, is_order
from .versions import are_known, zoom_differs

LABEL = "nnunetv2.export"


@never_compile
def handler(
    function: FunctionType, logits: Any, plans: Any, configuration: Any, labels: Any,
    properties: Any, wants_probabilities: Any, threads: Any,
) -> Any:  # fmt: skip
    """Run nnU-Net's own function, with managers whose resampling gives the labels at once."""
    names = "convert_logits_to_segmentation", "convert_probabilities_to_segmentation"
    if wants_probabilities is not False or getattr(labels, "has_regions", True):
        report.record(LABEL, "probabilities or regions")
        return ""
    resample = getattr(configuration, "resampling_fn_probabilities", None)
    methods = {name: getattr(labels, name, None) for name in names}
    to_shape = "resample_data_or_seg_to_shape"
    if not (
        type(resample) is partial
        and are_known(methods | {to_shape: resample.func}, *names, to_shape)
        and are_known(resample.func.__globals__, "resample_data_or_seg")
    ):
        report.record(LABEL, "another function resamples or converts the logits")
        return ""
    own = resample.func.__globals__["resample_data_or_seg"]
    fused_handler = report.counted(LABEL, partial(_argmax, own, labels.num_segmentation_heads))

    def to_labels(*args: Any, **kwargs: Any) -> Any:
        found = fused_handler(*args, *kwargs.values())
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
    geometry = geometry_of(logits, shape, axis, separates)
    if isinstance(geometry, str):
        return geometry
    shape, z = geometry
    is_linear = is_order(order, 1) and order == 1 and (z is None or is_order(z_order, 0))
    if not is_linear or is_seg is not False or len(logits) != classes:
        return "logits that are not resampled linearly"
    if logits.dtype.char not in "ef" or has_extremes(logits, zooming.LARGEST_SCORE):
        return "float64, NaN, infinity or a huge value"
    reason = zoom_differs(function.__globals__.get("resize"))
    return reason or zooming.argmax(np.asarray(logits), shape, z)
