"""Signatures, types, warnings, errors, copies, and the hand-over to SciPy."""

import inspect
import pickle
import tracemalloc
import warnings

import numpy as np
import pytest
import scipy.ndimage

from cann_ops import ndimage
from cann_ops.ndimage._arguments import NotServed
from tests.cases import covering
from tests.ndimage.definition import FUNCTIONS
from tests.support import run_python

X = np.arange(6.0).reshape(2, 3)
EYE, POINTS = np.eye(2), np.indices(X.shape) * 0.5
# Each gives a result of X's shape.
USUAL = {
    "affine_transform": {"matrix": [[1, 0.25], [0, 0.5]]},
    "map_coordinates": {"coordinates": POINTS},
    "rotate": {"angle": 10, "reshape": False},
    "shift": {"shift": 0.25},
    "zoom": {"zoom": 1.1},
    "spline_filter": {},
    "spline_filter1d": {},
}
RESAMPLING = list(USUAL)[:5]


def cases(for_all, for_resampling, own):
    rows = [(name, change) for name in USUAL for change in for_all]
    rows += [(name, change) for name in RESAMPLING for change in for_resampling]
    rows += [(name, change) for name, changes in own.items() for change in changes]
    return [pytest.param(*row, id=f"{row[0]}-{'-'.join(row[1])}") for row in rows]


BAD = cases(
    [
        *[{"order": order} for order in (6, -1, 2.0, None, "3")],
        *[{"mode": mode} for mode in ("edge", None, ["mirror"])],
        *[{"input": X.astype(dtype)} for dtype in ("f2", "O")],
        *[{"output": output} for output in ("f2", complex, "nonsense", "O", "?", 3)],
        {"output": np.ones((3, 3, 3, 3))},
        {"output": np.broadcast_to(1.0, X.shape)},
        {"input": X + 1j},
        {"input": X + 1j, "output": "f4"},
        {"input": [[1], [1, 2]]},
    ],
    [
        *[{"cval": cval} for cval in (None, "1", 1j, [2.0], 10**400)],
        {"input": 1.0},
        {"input": X.astype("U3")},
        {"input": X.astype("U3"), "output": None},
    ],
    {
        "affine_transform": [
            *[{"matrix": m} for m in (2, [2], [1, 1, 1], [[1, 1]], "a", None)],
            *[{"matrix": np.ones(s)} for s in [(2, 1), (3, 2), (2, 4), (4, 3), (3, 3), (2, 2, 2)]],
            *[{"offset": offset} for offset in ([1], [1, 2, 3], np.ones((2, 1)), "a")],
            *[{"output_shape": s, "output": None} for s in ((3,), 3, (), (3.0, 2.0), (-3, 2))],
            {"output_shape": (3, 3)},
            {"matrix": np.ones((2, 3)), "output_shape": (1, 1, 2), "output": None},
            {"input": np.ones((0, 3)), "mode": "nearest"},
        ],
        "map_coordinates": [
            *[{"coordinates": c} for c in (1, [1, 1], POINTS[:1], [*POINTS, X], [[1], [1, 2]])],
            *[{"coordinates": POINTS.astype(dtype)} for dtype in ("c16", "f2", "O", "g")],
        ],
        "rotate": [
            *[{"axes": axes} for axes in ((0, 2), (0, -3), (0,), 0, (0.5, 1), ("a", 1))],
            *[{"angle": angle, "reshape": True} for angle in ([10, 20], "a", None, 1j)],
            {"input": X[0]},
        ],
        "shift": [{"shift": shift} for shift in ([1], [1, 2, 3], "a", None, 1j)],
        "zoom": [
            {"zoom": zoom, "output": None} for zoom in (-1, np.nan, np.inf, [1], "a", None, 1j)
        ],
        "spline_filter": [{"order": 0}, {"order": 1}],
        "spline_filter1d": [{"axis": axis} for axis in (2, -3, 1.0, None)]
        + [{"input": 1.0, "output": None}],
    },
)

GOOD = cases(
    [
        *[{"output": output} for output in (None, "f", np.float32, np.dtype(">f8"))],
        *[{"input": X.astype(dtype)} for dtype in (">f4", "c8", ">c16")],
        *[{"input": X + 1j, "output": output} for output in (float, np.float32, np.int32, "c8")],
        {"input": X.tolist()},
        {"input": np.asfortranarray(X)},
        {"input": np.ma.masked_equal(X, 1)},
        {"output": np.ma.zeros(X.shape)},
        {"order": np.int8(2)},
    ],
    [
        *[{"cval": cval} for cval in (np.float32(2), np.array(2), True)],
        {"input": X + 1j, "cval": 2 - 3j},
        {"input": X.astype(">i2"), "order": 0},
        {"order": True},
        {"prefilter": 0},
    ],
    {
        "affine_transform": [
            {"matrix": np.eye(3), "offset": [1, 2, 3, 4]},
            {"matrix": EYE.view(np.matrix), "offset": np.array(0.5)},
            {"output_shape": np.array([1, 2])},
            {"output_shape": (0, 2)},
            {"output": np.ones((1, 2))},
            {"input": np.ones((0, 3)), "output_shape": (1, 2), "cval": 4},
        ],
        "map_coordinates": [
            {"coordinates": [[], []]},
            {"coordinates": [[True], [False]]},
            {"coordinates": tuple(POINTS)},
            {"coordinates": np.asfortranarray(POINTS)},
        ],
        "rotate": [{"axes": [-1, -2]}, {"angle": np.array(10)}, {"angle": np.nan}],
        "shift": [{"shift": np.array(1)}, {"shift": range(2)}, {"input": np.ones((0, 3))}],
        "zoom": [
            *[{"zoom": zoom} for zoom in (0, 0.4, np.array(2), np.float32(1.5), np.array([2, 1]))],
            *[{"grid_mode": True, "mode": mode} for mode in ("constant", "wrap", "mirror")],
            {"zoom": 1, "grid_mode": True},
            {"zoom": 1, "grid_mode": True, "prefilter": False},
            {"zoom": 1, "input": X.astype("f2")},
            {"input": np.ones((0, 3))},
        ],
        "spline_filter": [{"input": 2.0}, {"input": np.ones((0, 3))}],
        "spline_filter1d": [{"order": 0}, {"order": 1, "input": X * 1.3, "output": "i2"}],
    },
)


@pytest.mark.parametrize("name", USUAL)
def test_the_signature_is_scipys(name):
    def parameters(function):
        return [
            (p.name, p.kind, p.default) for p in inspect.signature(function).parameters.values()
        ]

    ours = getattr(ndimage, name)
    assert (
        parameters(ours) == parameters(FUNCTIONS[name]) == parameters(getattr(scipy.ndimage, name))
    )
    assert pickle.loads(pickle.dumps(ours)) is ours


@pytest.mark.parametrize(("name", "change"), BAD)
def test_bad_input_raises_scipys_exception_before_anything_is_written(name, change):
    def failure(function, out):
        with pytest.raises(Exception) as caught:
            function(**{"input": X, "output": out} | USUAL[name] | change)
        return caught.type

    out = np.full(X.shape, 9.0)
    assert failure(FUNCTIONS[name], out) is failure(getattr(scipy.ndimage, name), out.copy())
    assert (out == 9).all()


@pytest.mark.parametrize(
    ("name", "change", "error"),
    [
        ("affine_transform", {"matrix": [1, 1], "output_shape": (3,)}, RuntimeError),
        ("rotate", {"axes": (1, -1)}, ValueError),
        ("rotate", {"angle": np.inf, "reshape": True}, ValueError),
        (
            "shift",
            {"output": np.lib.stride_tricks.as_strided(X.copy(), strides=(0, 8))},
            ValueError,
        ),
        ("map_coordinates", {"input": np.ones((0, 3)), "mode": "mirror"}, ValueError),
    ],
)
def test_bad_input_that_scipy_lets_through(name, change, error):
    with pytest.raises(error):
        FUNCTIONS[name](**{"input": X} | USUAL[name] | change)


@pytest.mark.parametrize(("name", "change"), GOOD)
def test_unusual_arguments_give_scipys_result_and_warnings(name, change):
    def outcome(function):
        with warnings.catch_warnings(record=True, action="always") as caught:
            result = function(**{"input": X} | USUAL[name] | change)
        said = [(warning.category, str(warning.message)) for warning in caught]
        return result.copy("K"), (type(result), result.dtype, result.flags.c_contiguous, set(said))

    (ours, our_kind), (theirs, their_kind) = map(
        outcome, (FUNCTIONS[name], getattr(scipy.ndimage, name))
    )
    assert our_kind == their_kind
    np.testing.assert_allclose(ours, theirs, rtol=0, atol=1e-5, strict=True)


def test_a_warning_points_at_the_caller():
    with pytest.warns(UserWarning) as caught:
        ndimage.zoom(X + 1j, 2, float, grid_mode=True)
    assert [warning.filename for warning in caught] == [__file__] * 2


FOUR = np.random.default_rng(0).normal(size=(3, 4, 3, 2))
PASSED_ON = [
    ("map_coordinates", (FOUR, np.full((4, 5), 0.5))),
    ("affine_transform", (FOUR, np.eye(4) + 0.05)),
    ("affine_transform", (FOUR, np.kron(EYE, [[0.9, 0.1], [0.1, 0.9]]))),
    ("spline_filter1d", (X.astype(np.longdouble), 1)),
]


@pytest.mark.parametrize(("name", "args"), PASSED_ON)
def test_what_our_kernels_cannot_do_goes_to_scipy_once(name, args, request):
    expected = getattr(scipy.ndimage, name)(*args)
    passed_on = request.getfixturevalue("passed_on")
    np.testing.assert_array_equal(getattr(ndimage, name)(*args), expected, strict=True)
    assert passed_on == [name]


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(("name", "args"), PASSED_ON[:3])
def test_a_refusal_comes_before_any_warning(name, args):
    with pytest.raises(NotServed, match="more than three axes"):
        FUNCTIONS[name](args[0] + 1j, *args[1:], output=float)


@pytest.mark.parametrize("name", USUAL)
@pytest.mark.parametrize(
    "change", [{"input": X.astype("g")}, {"input": X.astype("G")}, {"output": "g"}]
)
def test_longdouble_is_scipys(name, change):
    with pytest.raises(NotServed, match="longdouble"):
        FUNCTIONS[name](**{"input": X} | USUAL[name] | change)


def test_other_arrays_are_scipys_if_it_would_answer_in_kind(monkeypatch):
    assert FUNCTIONS["shift"](memoryview(X), 0).tolist() == X.tolist()
    monkeypatch.setenv("SCIPY_ARRAY_API", "1")
    with pytest.raises(NotServed, match="SCIPY_ARRAY_API"):
        FUNCTIONS["shift"](memoryview(X), 0)


WITHOUT_SCIPY = """
import sys
import numpy as np
from cann_ops import ndimage

assert "scipy" not in sys.modules
sys.modules["scipy"] = None
x, matrix = np.ones((3, 4, 3, 2, 2)), np.diag([1, 1, 1, 0.5, 1])
matrix[:3, :3] = 0.3
for order in range(6):
    options = {"order": order, "mode": "nearest"}
    for result in [
        ndimage.affine_transform(x, matrix, **options),
        ndimage.map_coordinates(x[0, 0, 0, 0], [[0.5]], **options),
        ndimage.rotate(x, 30, **options),
        ndimage.shift(x, 0.5, **options),
        ndimage.zoom(x, 1.5, **options),
        ndimage.spline_filter(x),
        ndimage.spline_filter1d(x, **options),
    ]:
        assert np.allclose(result, 1)
try:
    ndimage.map_coordinates(x, np.zeros((5, 1)))
except ImportError as error:
    print(*error.__notes__)
"""


def test_scipy_is_needed_only_for_what_is_passed_on():
    assert "needs SciPy for coordinates in more than three" in run_python("-c", WITHOUT_SCIPY)


@covering(name=RESAMPLING, order=[0, 1, 3], layout=["C", "F"])
def test_a_scan_and_its_coordinates_are_not_copied(name, order, layout):
    x = np.ones((96, 100, 104), np.int16, layout)
    where = {
        "affine_transform": (np.eye(3) + 0.01,),
        "map_coordinates": (np.full((3, *x.shape), 1.5),),
        "rotate": (10, (0, 1), False),
        "shift": (0.3,),
        "zoom": (0.9,),
    }[name]
    tracemalloc.start()
    result = FUNCTIONS[name](x, *where, order=order, cval=-1024)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    coefficients = 8 * x.size * (order > 1)
    # The separable passes reorder the smaller array if the two run through memory differently.
    reordered = result.nbytes * (layout == "F" and name in ("shift", "zoom"))
    assert peak < result.nbytes + coefficients + reordered + 0.75 * x.nbytes
