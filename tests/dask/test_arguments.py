"""What is refused when the graph is built, the result's chunks, and unusual inputs."""

import dask.array as da
import numpy as np
import pytest

import cann_ops
import cann_ops.dask
from tests import manual
from tests.dask.support import MODES, PADDINGS, SOURCES, assert_same, rotation, shift
from tests.support import BFLOAT16, run_python

X = da.zeros((3, 40, 50), dtype=np.uint8, chunks=(2, 16, 20))
MATRIX = shift(0.5, 1)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"matrix": np.eye(5)},
        {"matrix": np.eye(3)},
        {"matrix": [MATRIX] * 2},
        {"matrix": MATRIX.astype(complex)},
        {"matrix": MATRIX, "mode": "cubic"},
        {"matrix": MATRIX, "padding_mode": "constant"},
        {"matrix": MATRIX, "fill": 256},
        {"matrix": MATRIX, "fill": [1, 2]},
        {"matrix": MATRIX, "dtype": complex},
        {"matrix": MATRIX, "output_shape": (4, -1)},
        {"matrix": MATRIX, "output_shape": (4, 1.5)},
        {"matrix": MATRIX, "channels_last": "yes"},
        {"matrix": MATRIX, "coordinates": da.zeros((2, 4))},
        {"displacement": da.zeros((2, 4))},
        {"displacement": da.zeros((2, 4, 4), dtype=complex)},
        {"displacement": da.zeros((2, 4, 4)), "output_shape": (5, 5)},
        {"coordinates": da.zeros((4, 4))},
    ],
)
def test_warp_refuses_at_once_what_the_array_function_does(options):
    with pytest.raises((TypeError, ValueError)) as plain:
        cann_ops.warp(X.compute(), **options)
    with pytest.raises(plain.type) as lazy:
        cann_ops.dask.warp(X, **options)
    assert str(lazy.value) == str(plain.value)


@pytest.mark.parametrize(
    "options",
    [
        {"output_shape": 4},
        {"output_shape": (1, 2, 3, 4)},
        {"output_shape": (4, 4), "mode": "label"},
        {"output_shape": (4, 4), "mode": "spline", "antialias": True},
        {"output_shape": (4, 4), "dtype": "U3"},
    ],
)
def test_resize_refuses_at_once_what_the_array_function_does(options):
    with pytest.raises((TypeError, ValueError)) as plain:
        cann_ops.resize(X.compute(), **options)
    with pytest.raises(plain.type) as lazy:
        cann_ops.dask.resize(X, **options)
    assert str(lazy.value) == str(plain.value)


@pytest.mark.parametrize("chunks", [0, -2, (4,) * 4, (3, (7, 7), 50), "large", {3: 4}, 2.5])
def test_bad_chunks(chunks):
    with pytest.raises(ValueError, match="chunks must"):
        cann_ops.dask.warp(X, matrix=MATRIX, chunks=chunks)


def test_unknown_chunk_sizes():
    with pytest.raises(ValueError, match="compute_chunk_sizes"):
        cann_ops.dask.resize(X[X[:, 0, 0] > 0], (4, 4))


@pytest.mark.parametrize(
    ("chunks", "size"),
    [
        (None, (2, 16, 20)),
        (10, (3, 10, 10)),
        ((7, 9), (2, 7, 9)),
        ((1, -1, 9), (1, 70, 9)),
        ({-1: 9}, (2, 16, 9)),
        ("auto", (3, 70, 80)),
    ],
)
def test_the_chunks_of_the_result(chunks, size):
    warped = cann_ops.dask.warp(X, matrix=MATRIX, output_shape=(70, 80), chunks=chunks)
    assert warped.chunksize == cann_ops.dask.resize(X, (70, 80), chunks=chunks).chunksize == size


def test_a_chunked_field_sets_the_chunks():
    field = da.zeros((2, 30, 30), chunks=(1, 7, 9))
    assert cann_ops.dask.warp(X, displacement=field).chunksize == (2, 7, 9)


def test_a_name_tells_the_arguments():
    def name(**options):
        return cann_ops.dask.warp(X, **{"matrix": MATRIX} | options).name

    changes = [{}, {"fill": 1}, {"matrix": shift(0.5, 2)}, {"chunks": 5}, {"mode": "vote"}]
    changes += [{"dtype": "f2"}, {"dtype": BFLOAT16}, {"displacement": da.ones((2, 40, 50))}]
    assert [name(**each) for each in changes] == [name(**each) for each in changes]
    assert len({name(**each) for each in changes}) == len(changes)


@pytest.mark.parametrize("source", SOURCES)
def test_empty_results_and_chunks(source):
    x = np.arange(24.0).reshape(4, 6)
    assert cann_ops.dask.resize(source(x, 2), (0, 3)).compute().shape == (0, 3)
    assert cann_ops.dask.warp(source(x, 2), coordinates=np.zeros((2, 0))).compute().shape == (0,)
    assert cann_ops.dask.warp(source(np.zeros((0, 4, 6)), 2), matrix=MATRIX).compute().size == 0
    holed = ((2, 0, 2), (0, 6))
    for chunks in None, holed:
        result = cann_ops.dask.warp(source(x, holed), matrix=MATRIX, chunks=chunks)
        assert_same(result, cann_ops.warp(x, matrix=MATRIX), "linear", x)


def test_lists_and_tensors():
    x = [[0.0, 10, 20], [1, 2, 3]]
    expected = cann_ops.warp(x, matrix=MATRIX)
    assert_same(cann_ops.dask.warp(x, matrix=MATRIX.tolist()), expected, "nearest", x)
    tensor = cann_ops.Tensor.from_numpy(np.reshape(x, (1, 2, 3, 1)), cann_ops.Format.NHWC)
    assert_same(cann_ops.dask.warp(tensor, matrix=MATRIX)[0, ..., 0], expected, "nearest", x)


@pytest.mark.parametrize("wild", [np.nan, np.inf, 1e300, 2.0**40])
@pytest.mark.parametrize("padding_mode", ["zeros", "border", "hard"])
def test_a_wild_matrix(wild, padding_mode):
    x = np.arange(400.0).reshape(20, 20)
    for matrix in [[1, 0, wild], [0, 1, 0.5]], [[wild, 0, 0], [0, 1, 0.5]]:
        options = {"matrix": matrix, "padding_mode": padding_mode}
        result = cann_ops.dask.warp(da.from_array(x, 8), **options)
        assert_same(result, cann_ops.warp(x, **options), "linear", x)


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("padding_mode", PADDINGS)
def test_rounding_in_a_rotation_of_180_degrees_loses_no_pixel(mode, padding_mode):
    x = np.random.default_rng(0).random((100, 100), np.float32)
    options = {"mode": mode, "padding_mode": padding_mode, "fill": np.nan}
    result = cann_ops.dask.warp(da.from_array(x, 37), matrix=rotation(x.shape, 180), **options)
    assert_same(result, x[::-1, ::-1], "nearest", x)


def test_the_docstrings_examples_hold():
    failed, attempted = manual.run_docstrings("cann_ops.dask")
    assert attempted and not failed


def test_the_package_does_not_import_dask():
    assert run_python("-c", "import sys, cann_ops; print('dask' in sys.modules)").strip() == "False"
