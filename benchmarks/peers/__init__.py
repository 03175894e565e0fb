"""The libraries that we race, one module each.

A module's `contenders(case)` yields each way in which that library does the case's job, and
nothing for a job, layout or type that it does not serve. Whatever can be prepared once is prepared
outside the timed call, and every library gets as many threads as we have. A contender whose
operands are in a layout of its library's own is marked `prepared`, and says so in its name.
"""

import os
from importlib import import_module

import numpy as np

import cann_ops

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
    "fast_image_resize",
    "tiny_brain",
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


def use_threads(libraries, count):
    """Give us and each library this many threads. Most read our count as they make a contender."""
    cann_ops.set_num_threads(count)
    for library in libraries.values():
        if hasattr(library, "use_threads"):
            library.use_threads(count)


def noted(name, *notes):
    """Put notes first in a name's brackets: "ncnn (blocked)" to "ncnn (float32, blocked)"."""
    library, _, own = name.removesuffix(")").partition(" (")
    inside = ", ".join(filter(None, [*notes, own]))
    return f"{library} ({inside})" if inside else library


def is_plain(array):
    """Tell whether an array is what inference engines compute on: contiguous float32."""
    return array.dtype == np.float32 and array.flags.c_contiguous
