"""The installed SciPy's own tests of interpolation and Gaussians, with our functions in place.

Its tests of `geometric_transform`, which is not among them, run on SciPy's.
"""

import inspect
from types import SimpleNamespace

import pytest
import scipy.ndimage
from scipy._lib._array_api import np_compat
from scipy.ndimage.tests import test_filters, test_interpolation, test_splines

from cann_ops import ndimage

MODULES = test_interpolation, test_splines, test_filters
OURS = {name: getattr(ndimage, name) for name in ndimage.__all__}

for module in MODULES[:2]:
    tests = {name: test for name, test in vars(module).items() if name.lower().startswith("test")}
    assert tests and not tests.keys() & globals().keys()
    globals().update(tests)


def of_gaussians(namespace):
    return {
        name: test
        for name, test in vars(namespace).items()
        if name.startswith("test") and "ndimage.gaussian_filter" in inspect.getsource(test)
    }


globals().update(of_gaussians(test_filters))
TestGaussians = type("TestGaussians", (), of_gaussians(test_filters.TestNdimageFilters))
assert {"test_gauss03", "test_filter_axes"} < vars(TestGaussians).keys()


@pytest.fixture
def xp():
    return np_compat


@pytest.fixture(autouse=True)
def with_ours_and_no_call_passed_on(monkeypatch, passed_on, request):
    for module in MODULES:
        monkeypatch.setattr(module, "ndimage", SimpleNamespace(**vars(scipy.ndimage) | OURS))
    # Some tests have SciPy's function as a parameter.
    parameters = getattr(getattr(request.node, "callspec", None), "params", {})
    for name, value in parameters.items():
        if value is scipy.ndimage.gaussian_filter:
            monkeypatch.setitem(parameters, name, ndimage.gaussian_filter)
    yield
    assert passed_on == []


@pytest.mark.parametrize("module", MODULES)
def test_scipys_tests_find_our_functions(module):
    assert all(getattr(module.ndimage, name) is ours for name, ours in OURS.items())
