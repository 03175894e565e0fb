"""scipy.ndimage inside cann_ops.accelerate()."""

import enum
import functools
import inspect
import itertools
import pickle
import signal
import sys
import traceback
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import ndimage
from scipy.ndimage import _interpolation, zoom

from cann_ops import _switch, accelerate
from cann_ops._switch.backends.scipy import costs
from cann_ops._switch.backends.scipy.calls import CALLS
from tests.alarms import ALARM, set_alarm
from tests.cases import EXAMPLES
from tests.switch import scipy_draws
from tests.switch.promise import served_shares

IMAGE = np.random.default_rng(0).uniform(0, 100, (230, 240))
POINTS = np.random.default_rng(1).uniform(-5, 240, (2, 180, 190))


def spy(patch):
    """The names of our functions that have begun work on an array of IMAGE's shape."""
    names = []

    def watch(name, prepare):
        @functools.wraps(prepare)
        def watched(check, input, *args, **kwargs):
            work = prepare(check, input, *args, **kwargs)
            return lambda: (names.extend([name] * (input.shape == IMAGE.shape)), work())[1]

        return watched

    for name, prepare in CALLS.items():
        patch.setitem(CALLS, name, watch(name, prepare))
    return names


@pytest.fixture
def served(monkeypatch):
    return spy(monkeypatch)


def state():
    functions = [getattr(ndimage, name) for name in CALLS]
    return [id(f.__code__) for f in functions], dict(vars(_interpolation)), list(sys.meta_path)


def test_the_promise_around_the_thresholds():
    shares = served_shares([scipy_draws.draw(seed) for seed in range(5 * EXAMPLES)])
    assert len(shares) == len(CALLS) and min(shares.values()) > 0.1, shares


def test_the_promise_on_small_arrays_which_are_mostly_boundary(level, monkeypatch):
    def never_too_small(kind, x, shape, *_):
        if not (x.size and x.ndim and all(shape)):
            raise costs.NotServed("empty")

    monkeypatch.setattr(costs, "check_gain", never_too_small)
    shares = served_shares([scipy_draws.draw(seed, (10, 3000)) for seed in range(10 * EXAMPLES)])
    assert min(shares.values()) > 0.4, shares


def test_a_signal_handlers_exception_arrives_and_nothing_runs_twice(served):
    def handler(*_):
        if served:
            raise RuntimeError("time is up")
        set_alarm(1e-4)

    x, former = IMAGE.copy(), signal.signal(ALARM, handler)
    try:
        with accelerate(), pytest.raises(RuntimeError, match="time is up") as caught:
            set_alarm(1e-4)
            for _ in range(1000):
                ndimage.spline_filter(x, output=x)
                x[...] = IMAGE
    finally:
        set_alarm(0)
        signal.signal(ALARM, former)
    assert caught.value.__context__ is None


@pytest.mark.parametrize("error", [RuntimeError, ValueError, TypeError])
def test_an_exception_at_any_line_of_ours_arrives(error):
    def arrives(moment):
        moments = itertools.count()

        def trace(frame, event, argument):
            if "cann_ops" not in frame.f_globals["__name__"]:
                return None
            if event == "line" and next(moments) == moment:
                raise error("the program's own")
            return trace

        former = sys.gettrace()
        sys.settrace(trace)
        try:
            zoom(IMAGE, 1.1)
        except error:
            return True
        finally:
            sys.settrace(former)
        assert next(moments) <= moment, "an exception was swallowed"
        return False

    with accelerate():
        zoom(IMAGE, 1.1)
        assert next(moment for moment in itertools.count(0, 3) if not arrives(moment)) > 120


def test_numpys_error_settings_do_not_reach_our_arithmetic(served):
    with accelerate(), np.errstate(all="raise"):
        ndimage.spline_filter(IMAGE * 1e-42, output=np.float32)
    assert served == ["spline_filter"]


def test_an_order_and_a_mode_from_enums(served):
    order, mode = enum.IntEnum("Order", "LINEAR").LINEAR, enum.StrEnum("Mode", "MIRROR").MIRROR
    with accelerate():
        result = zoom(IMAGE, 2, order=order, mode=mode)
    np.testing.assert_allclose(result, zoom(IMAGE, 2, order=1, mode="mirror"), rtol=1e-12)
    assert served == ["zoom"]


def test_a_function_stays_the_same_object_with_the_same_metadata(served):
    def metadata():
        return inspect.signature(zoom), inspect.getsource(zoom), zoom.__doc__, pickle.dumps(zoom)

    before = metadata()
    with accelerate():
        assert ndimage.zoom is zoom and metadata() == before
        zoom(input=IMAGE, zoom=2)
    assert served == ["zoom"]


def test_mapped_files_lists_of_coordinates_and_output_arrays(served, tmp_path):
    x = np.memmap(tmp_path / "x", IMAGE.dtype, "w+", shape=IMAGE.shape)
    x[:], out = IMAGE, np.empty(POINTS.shape[1:])
    with accelerate():
        assert ndimage.map_coordinates(x, list(POINTS), out) is out
    assert served == ["map_coordinates"]
    np.testing.assert_allclose(out, ndimage.map_coordinates(IMAGE, POINTS), rtol=0, atol=1e-7)


class Foreign:
    def __init__(self, array):
        self.array = array

    def __array__(self, dtype=None, copy=None):
        return self.array


PASSED_ON = {
    "small": lambda: zoom(IMAGE[:8, :8], 2),
    "few points": lambda: ndimage.map_coordinates(IMAGE, POINTS[:, 0], order=1),
    "list": lambda: zoom(IMAGE.tolist(), 2),
    "masked": lambda: zoom(np.ma.masked_less(IMAGE, 5), 2),
    "foreign": lambda: ndimage.rotate(Foreign(IMAGE), 5),
    "foreign points": lambda: ndimage.map_coordinates(IMAGE, Foreign(POINTS)),
    "subclass output": lambda: ndimage.shift(IMAGE, 0.5, np.ma.zeros(IMAGE.shape)),
    "another function": lambda: ndimage.geometric_transform(IMAGE, lambda at: at, (3, 3)),
    "longdouble": lambda: zoom(IMAGE.astype(np.longdouble), 2),
    "float16": lambda: zoom(IMAGE.astype(np.float16), 2, order=1),
    "a warning": lambda: zoom(IMAGE, 2, grid_mode=True),
    "complex warning": lambda: ndimage.spline_filter(IMAGE + 1j),
    "complex grid": lambda: zoom(IMAGE + 1j, 2, mode="reflect", grid_mode=True),
    "order": lambda: zoom(IMAGE, 2, order=6),
    "float order": lambda: zoom(IMAGE, 2, order=3.0),
    "mode": lambda: zoom(IMAGE, 2, mode=["x"]),
    "factors": lambda: zoom(IMAGE, (2, 2, 2)),
    "negative": lambda: zoom(IMAGE, -2),
    "no zoom": lambda: zoom(IMAGE),
    "keyword": lambda: zoom(IMAGE, 2, fast=True),
    "output shape": lambda: zoom(IMAGE, 2, np.empty((3, 3))),
    "read-only": lambda: ndimage.shift(IMAGE, 2, np.broadcast_to(0.0, IMAGE.shape)),
    "axis": lambda: ndimage.spline_filter1d(IMAGE, axis=2),
    "matrix": lambda: ndimage.affine_transform(IMAGE, np.ones((3, 3))),
    "scalar": lambda: ndimage.map_coordinates(np.ones(()), POINTS),
}


def outcome(call):
    with warnings.catch_warnings(record=True) as shown:
        warnings.simplefilter("always")
        try:
            result = call()
            result = type(result), result.dtype, result.shape, result.tobytes()
        except Exception as error:
            frames = traceback.extract_tb(error.__traceback__)
            result = repr(error), error.__context__, [tuple(frame) for frame in frames]
    return result, [(repr(w.message), w.filename, w.lineno) for w in shown]


@pytest.mark.parametrize("name", PASSED_ON)
def test_other_calls_have_scipys_bits_warnings_and_tracebacks(name, served):
    expected = outcome(PASSED_ON[name])
    with accelerate():
        assert outcome(PASSED_ON[name]) == expected
    assert not served


def test_a_small_call_is_passed_on_after_a_few_python_calls():
    def count():
        events = []
        sys.setprofile(lambda frame, event, argument: events.append(event))
        zoom(IMAGE[:8, :8], 2)
        sys.setprofile(None)
        return events.count("call")

    count()
    own = count()
    with accelerate():
        assert count() - own <= 15  # Three are for the calls that SciPy makes to itself.


LATER_VERSIONS = {
    "value": (
        "    zoom = np.ascontiguousarray(zoom)",
        "    zoom = np.ascontiguousarray(zoom * 0.99)",
    ),
    "type": (
        "    complex_output = np.is",
        "    input = input.astype('f4'); complex_output = np.is",
    ),
    "signature": ("grid_mode=False):", "grid_mode=False, antialias=False):"),
    "warning": ("    zoom_div = np.array(", "    warnings.warn('going'); zoom_div = np.array("),
}


def install_version(old, new, path, monkeypatch):
    source = Path(_interpolation.__file__).read_text()
    assert old in source
    path.write_text(source.replace(old, new))
    namespace = {"__name__": _interpolation.__name__, "__package__": "scipy.ndimage"}
    exec(compile(path.read_text(), str(path), "exec"), namespace)
    monkeypatch.setattr(_interpolation, "zoom", namespace["zoom"])
    return lambda: namespace["zoom"](IMAGE, 2)


@pytest.mark.parametrize("change", LATER_VERSIONS)
def test_a_function_that_has_changed_is_not_served(change, served, tmp_path, monkeypatch):
    call = install_version(*LATER_VERSIONS[change], tmp_path / "later.py", monkeypatch)
    expected = outcome(call)
    with accelerate():
        assert outcome(call) == expected
        ndimage.shift(IMAGE, 0.5)
    assert served == ["shift"]


def test_a_new_default_is_followed(served, tmp_path, monkeypatch):
    call = install_version("order=3", "order=1", tmp_path / "later.py", monkeypatch)
    with accelerate():
        np.testing.assert_allclose(call(), zoom(IMAGE.tolist(), 2, order=1), rtol=0, atol=1e-7)
    assert served == ["zoom"]


@pytest.mark.parametrize("text", ["", "(", "def zoom(): pass"])
def test_a_function_whose_source_is_gone_is_not_served(text, served, tmp_path, monkeypatch):
    call = install_version("", "", tmp_path / "gone.py", monkeypatch)
    (tmp_path / "gone.py").write_text(text)
    with accelerate():
        assert call().shape == (460, 480)
    assert not served


def test_blocks_nest_and_leave_nothing_behind(served):
    @accelerate()
    def fail():
        zoom(IMAGE, 2)
        raise KeyError

    before = state()
    with accelerate():
        with pytest.raises(KeyError):
            fail()
        zoom(IMAGE, 2)
    zoom(IMAGE, 2)
    assert served == ["zoom", "zoom"] and state() == before


def test_blocks_of_many_threads(served):
    @accelerate()
    def work(_):
        return zoom(IMAGE, 0.5)

    before = state()
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(work, range(60)))
    assert len(served) == 60 and state() == before
    assert all(np.array_equal(result, results[0]) for result in results)


def test_an_interrupt_at_every_line_of_ours():
    def interrupted(moment):
        moments = itertools.count()

        def trace(frame, event, argument):
            if not frame.f_code.co_filename.startswith(folder):
                return None
            if event != "exception" and next(moments) == moment:
                raise KeyboardInterrupt
            return trace

        former = sys.gettrace()
        sys.settrace(trace)
        try:
            with accelerate():
                pass
        except KeyboardInterrupt:
            return True
        finally:
            sys.settrace(former)
        return False

    folder, before = str(Path(_switch.__file__).parent), state()
    interrupted(-1)
    for moment in itertools.count():
        if not interrupted(moment):
            break
        assert state() == before, moment
    assert moment > 200
