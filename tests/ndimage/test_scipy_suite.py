"""The installed SciPy's own tests of interpolation, with our functions in place of its seven.

Its tests of `geometric_transform`, which is not among them, run on SciPy's.
"""

from types import SimpleNamespace

import pytest
import scipy.ndimage
from scipy._lib._array_api import np_compat
from scipy.ndimage.tests import test_interpolation, test_splines

from cann_ops import ndimage

MODULES = test_interpolation, test_splines
OURS = {name: getattr(ndimage, name) for name in ndimage.__all__}

for module in MODULES:
    tests = {name: test for name, test in vars(module).items() if name.lower().startswith("test")}
    assert tests and not tests.keys() & globals().keys()
    globals().update(tests)


@pytest.fixture
def xp():
    return np_compat


@pytest.fixture(autouse=True)
def with_ours_and_no_call_passed_on(monkeypatch, passed_on):
    for module in MODULES:
        monkeypatch.setattr(module, "ndimage", SimpleNamespace(**vars(scipy.ndimage) | OURS))
    yield
    assert passed_on == []


@pytest.mark.parametrize("module", MODULES)
def test_scipys_tests_find_our_functions(module):
    assert all(getattr(module.ndimage, name) is ours for name, ours in OURS.items())
