"""What holds for every function: any input, any `out`, and the same bits on any thread count."""

import numpy as np
import pytest

from cann_ops import Format, Tensor
from tests.ops import calls
from tests.ops.calls import (
    Col2im,
    Deform,
    DeformBackward,
    GridSample,
    GridSampleBackward,
    Im2col,
    Warp,
    one_of_each,
)
from tests.support import (
    FLOATS,
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_nothing_written_around,
    assert_same_bits,
    overlapping,
    poisoned,
    run_python,
)

CALLS = one_of_each()
WITH_OUT = [name for name in CALLS if "backward" not in name]
every_function = pytest.mark.parametrize("name", CALLS)
every_function_with_out = pytest.mark.parametrize("name", WITH_OUT)


def arrays_of(result):
    return [a for a in result if a is not None] if isinstance(result, tuple) else [result]


@every_function
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_inputs_in_any_layout(name, dtype, level):
    call = one_of_each(dtype)[name]
    call.check(*(call.map(layout).run() for layout in LAYOUTS.values()))


@every_function
def test_inputs_in_layouts_that_differ(name):
    call = CALLS[name]
    call.check(*(call.map(f, [array]).run() for f in LAYOUTS.values() for array in call.arrays))


@every_function
@pytest.mark.parametrize("axis", [0, 1, -2, -1])
def test_broadcast_inputs(name, axis):
    def broadcast(array):
        return np.broadcast_to(array.take([0], axis % array.ndim), array.shape)

    call = CALLS[name].map(broadcast)
    call.check(call.run())


@every_function
@pytest.mark.parametrize("layout", LAYOUTS)
def test_results_are_new_native_dense_arrays(name, layout):
    call = CALLS[name].map(LAYOUTS[layout])
    for result in arrays_of(call.run()):
        assert type(result) is np.ndarray
        assert result.dtype.isnative and result.flags.writeable and result.flags.aligned
        keeps_order = name.startswith("warp") and layout == "fortran"
        assert result.flags["F_CONTIGUOUS" if keeps_order else "C_CONTIGUOUS"]
        assert not any(np.shares_memory(result, array) for array in call.arrays.values())
    for argument, array in call.arrays.items():
        np.testing.assert_array_equal(array, CALLS[name][argument])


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


@pytest.mark.parametrize("name", ["sample3d", "deform", "deform-layer", "pack", "warp3d"])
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
    ],
)
def test_a_format_says_where_the_channels_are(name, label):
    call = CALLS[name].channels_last()
    result = call.run(x=Tensor.from_numpy(call["x"], label), channels_last=None)
    assert result.view_format == label
    assert_same_bits(result.numpy(), call.run())


@every_function_with_out
@pytest.mark.parametrize("dtype", FLOATS, ids=str)
def test_out_in_any_layout(name, dtype, level):
    call = one_of_each(dtype)[name]
    shape = call.run().shape
    outs = [layout(poisoned(shape, dtype)) for layout in WRITABLE_LAYOUTS.values()]
    for out in outs:
        assert call.run(out=out) is out
    call.check(*outs)
    for out in outs:
        assert_nothing_written_around(out)


@every_function_with_out
def test_out_may_be_a_tensor_or_a_memory_map(name, tmp_path):
    call = CALLS[name]
    shape = call.run().shape
    tensor = Tensor.from_numpy(poisoned(shape, np.float32))
    mapped = np.memmap(tmp_path / "out", np.float32, "w+", shape=shape)
    assert call.run(out=tensor) is tensor
    assert call.run(out=mapped) is mapped
    call.check(tensor.numpy(), mapped)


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
    ],
    ids=lambda call: call.name,
)
def test_same_bits_at_every_thread_count(call, level, threads):
    # Fractions would make some sums exact, and so hide a change in their order.
    call = call.map(lambda array: array * np.float32(0.987), ["grid", "offset", "displacement"])
    for variant in [call, call.channels_last()] if call.with_channels else [call]:
        threads(1)
        alone = arrays_of(variant.run())
        for count in (2, 3, 7):
            threads(count)
            for actual, expected in zip(arrays_of(variant.run()), alone, strict=True):
                assert_same_bits(actual, expected)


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
    ],
    ids=lambda call: call.name,
)
def test_nothing_to_compute_gives_empty_results_and_zero_gradients(call):
    call.verify()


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


def test_a_forked_child_gets_the_same_bits():
    assert run_python("-c", FORK).strip() == "0"


@pytest.mark.parametrize(
    ("call", "name"),
    [
        (calls.Warp((3, 9, 11), (8, 21), "both", np.dtype(bool), mode), "x")
        for mode in ("bilinear", "label", "vote", "bicubic", "spline")
    ]
    + [(calls.Deform((1, 2, 5, 6), 3, (3, 3), np.float32), "mask")],
    ids=["bilinear", "label", "vote", "bicubic", "spline", "mask"],
)
def test_any_byte_but_zero_is_true(call, name, level):
    """Pillow's one-bit images are bool arrays in which true is 255."""
    truth = call[name] > 0
    loud = (truth * np.uint8(255)).view(bool)
    assert_same_bits(call.run(**{name: loud}), call.run(**{name: truth}))
