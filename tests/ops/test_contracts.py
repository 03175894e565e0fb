"""What holds for every function: any input, any `out`, and the same bits on any thread count.

A call in `one_of_each` gets all of these, and those of test_errors.py, foreign/test_arrays.py and
core/test_file_maps.py, test_pool.py and test_runtime.py.
"""

import inspect
import pkgutil
from functools import partial
from importlib import import_module

import numpy as np
import pytest

from cann_ops import Format, Tensor
from cann_ops._core import kernels
from cann_ops._core.plan.explain import ENGINES, tracing
from tests.cases import covering
from tests.core.plan.test_engines import OWN_ENTRY
from tests.ops.calls import (
    Attention,
    AttentionBackward,
    Col2im,
    Deform,
    DeformBackward,
    GridSample,
    GridSampleBackward,
    Im2col,
    Resize,
    Warp,
    arrays_of,
    one_of_each,
)
from tests.ops.resample.resizing import FAMILIES
from tests.ops.ways import run_beside_guard_pages
from tests.support import (
    FLOATS,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_nothing_written_around,
    assert_same_bits,
    needs_fork,
    overlapping,
    poisoned,
    run_python,
)

CALLS = one_of_each()
WITH_OUT = [name for name in CALLS if "backward" not in name]
every_function = pytest.mark.parametrize("name", CALLS)
every_function_with_out = pytest.mark.parametrize("name", WITH_OUT)


def check_across_layouts(call, results):
    call.check(*results)
    if call.same_bits_in_any_layout:
        expected = arrays_of(call.run())
        for result in results:
            for actual, same in zip(arrays_of(result), expected, strict=True):
                assert_same_bits(actual, same)


class Watched:
    """A kernel's module that notes whether it is used."""

    def __init__(self, module):
        self.module, self.is_used = module, False

    def __getattr__(self, name):
        self.is_used = True
        return getattr(self.module, name)


def test_the_calls_reach_every_engine():
    with tracing() as plans:
        for call in CALLS.values():
            call.run()
    assert {plan.engine for plan in plans} == set(ENGINES) - set(OWN_ENTRY)
    assert any(plan.prefilters for plan in plans)


def test_the_marked_tests_reach_every_kernel(monkeypatch):
    """Those that register themselves are the engines'. Any other needs a call or a test file."""
    elsewhere = {
        "affine_grid": "tests.ops.test_affine_grid",
        "holes": "tests.inputs.test_holes",
        "strided": "tests.core.test_copy",
    }
    package = import_module(f"cann_ops._core.{kernels.level}")
    names = [module.name for module in pkgutil.iter_modules(package.__path__)]
    watched = {name: Watched(getattr(kernels, name)) for name in names}
    for name, module in watched.items():
        monkeypatch.setattr(kernels, name, module)
    for call in CALLS.values():
        call.run()
    for name, each in watched.items():
        if not (each.is_used or hasattr(each.module, "register")):
            assert "pytest.mark.kernels" in inspect.getsource(import_module(elsewhere[name]))


@pytest.mark.kernels
@every_function
def test_arrays_beside_guard_pages(name, level, rng):
    call = CALLS[name]
    call.check(*run_beside_guard_pages(rng, call, call.run()))


@pytest.mark.kernels
@covering(every_function, dtype=FLOATS)
def test_inputs_in_any_layout_and_byte_order(name, dtype, level):
    call = one_of_each(dtype)[name]
    check_across_layouts(call, [call.map(layout).run() for layout in LAYOUTS.values()])


@every_function
def test_inputs_in_layouts_that_differ(name):
    call = CALLS[name]
    call.check(*(call.map(f, [array]).run() for f in LAYOUTS.values() for array in call.arrays))


def broadcast(array, axis):
    return np.broadcast_to(array.take([0], axis % array.ndim), array.shape)


@every_function
def test_broadcast_inputs(name):
    """Each array alone along each of its axes, and all together."""
    call = CALLS[name]
    alone = [([name], axis) for name, array in call.arrays.items() for axis in range(array.ndim)]
    for names, axis in [*alone, *((None, axis) for axis in (0, 1, -2, -1))]:
        variant = call.map(partial(broadcast, axis=axis), names)
        variant.check(variant.run())


@every_function
def test_results_are_new_native_dense_arrays_and_inputs_stay_unchanged(name):
    for layout, arrange in LAYOUTS.items():
        call = CALLS[name].map(arrange)
        keeps_order = name.startswith("warp") and layout == "fortran"
        for result in arrays_of(call.run()):
            assert type(result) is np.ndarray
            assert result.dtype.isnative and result.flags.writeable and result.flags.aligned
            assert result.flags["F_CONTIGUOUS" if keeps_order else "C_CONTIGUOUS"], layout
            assert not any(np.shares_memory(result, array) for array in call.arrays.values())
        for argument, array in call.arrays.items():
            np.testing.assert_array_equal(array, CALLS[name][argument], layout)


@every_function
@pytest.mark.parametrize("convert", [np.ndarray.tolist, memoryview])
def test_lists_and_buffers(name, convert):
    call = one_of_each(np.float64)[name].map(lambda array: array.astype(np.float64))
    call.check(call.map(convert).run())


@every_function
def test_memory_maps(name, tmp_path):
    def mapped(array):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.npy"
        np.save(path, array)
        return np.load(path, mmap_mode="r")

    CALLS[name].check(CALLS[name].map(mapped).run())


@every_function
def test_tensors_in_give_tensors_out(name):
    call = CALLS[name]
    results = arrays_of(call.map(Tensor.from_numpy).run())
    for tensor, array in zip(results, arrays_of(call.run()), strict=True):
        assert isinstance(tensor, Tensor)
        assert_same_bits(tensor.numpy(), array)


@pytest.mark.parametrize(
    "name", ["sample3d", "deform", "deform-layer", "pack", "warp3d", "attention"]
)
def test_only_the_first_input_decides_for_a_tensor(name):
    call = CALLS[name]
    result = call.map(Tensor.from_numpy, call.arrays.keys() - {call.first}).run()
    assert type(result) is np.ndarray
    call.check(result)


@pytest.mark.parametrize(
    ("name", "label"),
    [
        ("sample2d", Format.NHWC),
        ("sample3d", Format.NDHWC),
        ("deform", Format.NHWC),
        ("warp2d", Format.NHWC),
        ("warp3d", Format.NDHWC),
        ("resize2d", Format.NHWC),
        ("resize3d", Format.NDHWC),
    ],
)
def test_a_format_says_where_the_channels_are(name, label):
    call = CALLS[name].channels_last()
    result = call.run(x=Tensor.from_numpy(call["x"], label), channels_last=None)
    assert result.view_format == label
    assert_same_bits(result.numpy(), call.run())


@pytest.mark.kernels
@covering(every_function_with_out, dtype=FLOATS)
def test_out_in_any_layout(name, dtype, level):
    call = one_of_each(dtype)[name]
    like = call.run()
    outs = [layout(poisoned(like.shape, like.dtype)) for layout in WRITABLE_LAYOUTS.values()]
    for out in outs:
        assert call.run(out=out) is out
    check_across_layouts(call, outs)
    for out in outs:
        assert_nothing_written_around(out)


@every_function_with_out
def test_an_out_in_the_other_byte_order_is_served(name):
    call = CALLS[name].map(LAYOUTS["swapped"])
    expected = call.run()
    out = LAYOUTS["swapped"](np.full_like(expected, 7))
    assert call.run(out=out) is out and (out.itemsize == 1 or not out.dtype.isnative)
    np.testing.assert_array_equal(out, expected)


@every_function_with_out
def test_out_may_be_a_tensor_or_a_memory_map(name, tmp_path):
    call = CALLS[name]
    like = call.run()
    tensor = Tensor.from_numpy(poisoned(like.shape, like.dtype))
    mapped = np.memmap(tmp_path / "out", like.dtype, "w+", shape=like.shape)
    assert call.run(out=tensor) is tensor
    assert call.run(out=mapped) is mapped
    call.check(tensor.numpy(), mapped)


@pytest.mark.kernels
@every_function_with_out
@pytest.mark.parametrize("shift", [0, 3])
def test_out_may_overlap_any_input(name, shift, threads):
    threads(3)
    call = CALLS[name]
    expected = call.run()
    for argument, array in call.arrays.items():
        shared, out = overlapping(array, expected.shape, expected.dtype, shift)
        assert np.shares_memory(shared, out)
        assert_same_bits(call.run(**{argument: shared}, out=out), expected)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "call",
    [
        *CALLS.values(),
        # Nothing but the image itself can be split in these.
        Col2im((1, 1, 70, 90), 3, padding=1),
        GridSampleBackward((1, 1, 40, 50), (70, 90), mode="bicubic", padding_mode="reflection"),
        GridSampleBackward((1, 1, 20, 9, 11), (17, 19, 21), padding_mode="border"),
        DeformBackward((1, 1, 40, 50), 1, padding=1),
        GridSample((1, 40, 9, 11), (40, 50)),
        Warp((1, 2, 150, 170), (130, 140), mode="spline"),
        Warp((1, 1, 30, 35, 40), (31, 33, 37), "matrix", mode="spline", padding_mode="wrap"),
        GridSampleBackward((1, 40, 5, 6, 7), (9, 11, 13)),
        Deform((1, 64, 7, 7), 70, padding=1),
        DeformBackward((3, 40, 15, 15), 40, padding=1),
        *(Resize((3, 11, 70, 45), (14, 101, 30), **options) for options in FAMILIES),
        *(
            make(**shape, dtypes=[dtype] * 3)
            for make in (Attention, AttentionBackward)
            for dtype in FLOATS[1:]
            for shape in (
                {"batch": 1, "heads": 1, "channels": 70, "queries": 300},
                {"batch": 3, "heads": 5, "channels": 32, "queries": 50, "sizes": [(30, 30)]},
            )
        ),
    ],
    ids=lambda call: call.name,
)
def test_same_bits_at_every_thread_count(call, level, threads):
    # Fractions would make some sums exact, and so hide a change in their order.
    positions = ["grid", "offset", "displacement", "locations"]
    call = call.map(lambda array: array * array.dtype.type(0.987), positions)
    for variant in [call, call.channels_last()] if call.with_channels else [call]:
        threads(1)
        alone = arrays_of(variant.run())
        for count in (2, 3, 7):
            threads(count)
            for actual, expected in zip(arrays_of(variant.run()), alone, strict=True):
                assert_same_bits(actual, expected)


@pytest.mark.kernels
@pytest.mark.parametrize(
    "call",
    [
        Im2col((0, 3, 5, 6), 2),
        Col2im((0, 3, 5, 6), 2),
        GridSample((0, 3, 5, 6), (2, 3)),
        GridSample((2, 3, 4, 5, 6), (2, 0, 3)),
        GridSampleBackward((0, 3, 4, 5, 6), (2, 3, 4)),
        GridSampleBackward((2, 3, 5, 6), (0, 3)),
        Deform((0, 4, 5, 6), 3),
        DeformBackward((0, 4, 5, 6), 3),
        Warp((0, 3, 5, 6), (4, 4)),
        Warp((5, 6), (0, 4), "coordinates"),
        *(
            Resize(shape, size, mode=mode)
            for shape, size in [((0, 3, 4), (5, 6)), ((3, 4), (0, 6))]
            for mode in ("bilinear", "area", "nearest", "spline", "vote")
        ),
        *(
            make(**empty)
            for make in (Attention, AttentionBackward)
            for empty in [
                *({name: 0} for name in ("batch", "queries", "heads", "channels", "points")),
                *({"points": [0, 0]}, {"sizes": []}, {"sizes": [(0, 0)]}),
            ]
        ),
    ],
    ids=lambda call: call.name,
)
def test_nothing_to_compute_gives_empty_results_or_zeros(call):
    call.verify()
    results = arrays_of(call.run())
    if len(results) == 1:
        results.append(call.run(out=poisoned(results[0].shape, results[0].dtype)))
    for result in results:
        assert_same_bits(result, np.zeros_like(result))


@pytest.mark.parametrize("name", ["im2col", "col2im", "deform", "deform-layer", "deform-backward"])
@pytest.mark.parametrize("convert", [list, np.array, lambda pair: tuple(np.uint8(pair))])
def test_geometry_as_any_pair(name, convert):
    call = CALLS[name]
    pairs = {k: convert(v) for k, v in call.arguments.items() if isinstance(v, tuple)}
    call.check(call.run(**pairs))


def test_geometry_as_small_numpy_integers_does_not_wrap():
    call = Im2col((1, 1, 200, 200), 100, stride=100, padding=100)
    call.check(call.run(kernel_size=np.int8(100), stride=np.int8(100), padding=np.int8(100)))


FORK = """
import os, signal
import numpy as np
import cann_ops

cann_ops.set_num_threads(2)
rng = np.random.default_rng(0)
x, grid = rng.random((1, 4, 32, 32, 32)), rng.uniform(-1, 1, (1, 64, 64, 64, 3))
expected = cann_ops.grid_sample(x, grid).tobytes()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(cann_ops.grid_sample(x, grid).tobytes() != expected)
print(os.wait()[1])
"""


@needs_fork
def test_a_forked_child_gets_the_same_bits():
    assert run_python("-c", FORK).strip() == "0"


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("call", "name"),
    [
        (Warp((3, 9, 11), (8, 21), "both", np.dtype(bool), mode), "x")
        for mode in ("bilinear", "label", "vote", "bicubic", "spline")
    ]
    + [(Deform((1, 2, 5, 6), 3, (3, 3), np.float32), "mask")],
    ids=["bilinear", "label", "vote", "bicubic", "spline", "mask"],
)
def test_any_byte_but_zero_is_true(call, name, level):
    """Pillow's one-bit images are bool arrays in which true is 255."""
    truth = call[name] > 0
    loud = (truth * np.uint8(255)).view(bool)
    assert_same_bits(call.run(**{name: loud}), call.run(**{name: truth}))
