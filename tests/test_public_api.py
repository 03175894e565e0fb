"""A released name or signature never changes. A new one gets a new line in public_api.txt."""

import pickle
from pathlib import Path

import numpy as np
import pytest

import cann_ops
from tests import public_api


@pytest.mark.parametrize(
    "module",
    ["cann_ops", "cann_ops.acl", "cann_ops.dask", "cann_ops.ndimage", "cann_ops.tensor_util"],
)
def test_names_and_signatures(module):
    assert public_api.actual(module) == public_api.recorded(module)


def test_the_report_keeps_its_keys():
    assert list(cann_ops.runtime_info()) == ["level", "available_levels", "threads", "openmp"]


def test_the_package_is_marked_as_typed():
    assert Path(cann_ops.__file__).with_name("py.typed").is_file()


def test_a_layer_pickled_by_the_first_release_opens():
    # Written by hand in pickle's text protocol: the class, then its constructor's arguments.
    stored = (
        b"ccopy_reg\n_reconstructor\n(ccann_ops\nDeformConv2d\nc__builtin__\nobject\nNtR"
        b"(Vweight\n((((F2.0\nllllVbias\n(F1.0\nlVstride\n(I1\nI1\ntVpadding\n(I0\nI0\nt"
        b"Vdilation\n(I1\nI1\ntVchannels_last\nI00\ndb."
    )
    layer = pickle.loads(stored)
    for opened in layer, pickle.loads(pickle.dumps(layer)):
        assert opened([[[[3.0]]]], np.zeros((1, 2, 1, 1))).item() == 7
