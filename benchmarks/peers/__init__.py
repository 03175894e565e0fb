"""The libraries that we race, one module each.

A module's `contenders(case)` yields each way in which that library does the case's job, and
nothing for a job that it does not serve. Whatever can be prepared once is prepared outside the
timed call, and every library gets as many threads as we have.
"""

import os
from importlib import import_module

import numpy as np

import cann_ops

ALL = (
    "pytorch",
    "plain_numpy",
    "onnx_runtime",
    "open_vino",
    "ncnn_layers",
    "opencv",
    "simple_itk",
    "affine_rs",
)


def load(names):
    """Import these modules, with their libraries' telemetry off, and return them by name."""
    os.environ["OPENVINO_TELEMETRY_OPTOUT"] = "1"
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    os.environ["RAYON_NUM_THREADS"] = str(cann_ops.get_num_threads())
    return {name: import_module(f"{__name__}.{name}") for name in names}


def contenders(libraries, case):
    return [peer for library in libraries.values() for peer in library.contenders(case)]


def is_plain(array):
    """Tell whether an array is what inference engines compute on: contiguous float32."""
    return array.dtype == np.float32 and array.flags.c_contiguous
