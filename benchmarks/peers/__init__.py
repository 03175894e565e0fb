"""The libraries that we race, one module each.

A module's `contenders(case)` yields each way in which that library does the case's job, and
nothing for a job, layout or type that it does not serve. Whatever can be prepared once is prepared
outside the timed call, and every library gets as many threads as we have. A contender that takes
another layout or type than the case's says so in its name.
"""

import os
from dataclasses import replace
from importlib import import_module

import numpy as np

import cann_ops
from benchmarks.helpers.forms import forms

ALL = (
    "pytorch",
    "pytorch_resampling",
    "plain_numpy",
    "onnx_runtime",
    "open_vino",
    "ncnn_layers",
    "opencv",
    "simple_itk",
    "affine_rs",
    "scipy_ndimage",
    "vtk_reslice",
    "spline_ops",
    "pillow",
    "hugging_face",
    "compiled_bag",
)


def load(names):
    """Import these modules, with their libraries' telemetry off, and return them by name."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["HF_HUB_OFFLINE"] = "1"
    os.environ["RAYON_NUM_THREADS"] = str(cann_ops.get_num_threads())
    return {name: import_module(f"{__name__}.{name}") for name in names}


def contenders(libraries, case):
    """Return the peers that take the case as it is given to us."""
    return [peer for library in libraries.values() for peer in library.contenders(case)]


def contenders_in_any_form(libraries, case):
    """Return the peers of every form of the case, each named for its form."""
    return [
        replace(peer, name=noted(peer.name, *notes))
        for notes, form in forms(case)
        for peer in contenders(libraries, form)
    ]


def noted(name, *notes):
    """Put notes first in a name's brackets: "ncnn (blocked)" to "ncnn (float32, blocked)"."""
    library, _, own = name.removesuffix(")").partition(" (")
    inside = ", ".join(filter(None, [*notes, own]))
    return f"{library} ({inside})" if inside else library


def is_plain(array):
    """Tell whether an array is what inference engines compute on: contiguous float32."""
    return array.dtype == np.float32 and array.flags.c_contiguous
