import pytest
import scipy.ndimage

from cann_ops import ndimage


def pytest_configure(config):
    for name in "skip_xp_backends", "xfail_xp_backends", "uses_xp_capabilities":
        config.addinivalue_line(
            "markers", f"{name}: in SciPy's tests, for arrays other than NumPy's"
        )


@pytest.fixture
def passed_on(monkeypatch):
    """The names of the calls that reach SciPy's public functions from now on."""
    names = []

    def counted(name, function):
        def call(*args, **kwargs):
            names.append(name)
            return function(*args, **kwargs)

        return call

    for name in ndimage.__all__:
        monkeypatch.setattr(scipy.ndimage, name, counted(name, getattr(scipy.ndimage, name)))
    return names
