import math
import pickle
import tracemalloc

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from cann_ops.tensor import DataType, Format, Tensor
from tests.cases import scaled
from tests.support import BFLOAT16, ONE_OF_EACH_SIZE, WRITABLE_LAYOUTS, assert_same_bits, random

# Each plain format's axes, as letters of the channels-first order.
PLAIN = {
    Format.NC1HWC0: {Format.NCHW: "nchw", Format.NHWC: "nhwc", Format.ND: "nchw"},
    Format.NDC1HWC0: {Format.NCDHW: "ncdhw", Format.NDHWC: "ndhwc"},
    Format.FRACTAL_Z: {Format.NCHW: "nchw", Format.HWCN: "hwcn"},
    Format.FRACTAL_Z_3D: {Format.NCDHW: "ncdhw", Format.DHWCN: "dhwcn", Format.NDHWC: "ndhwc"},
    Format.FRACTAL_NZ: {Format.ND: "hnc", Format.NCL: "hnc"},
}


def blocked(values, format, c0, groups=1):
    """Place each element of a channels-first array by the format's index formula."""
    if format == Format.FRACTAL_NZ:
        *batch, i, j = np.indices(values.shape)
        *sizes, rows, columns = values.shape
        shape = (*sizes, -(-columns // c0), -(-rows // 16), 16, c0)
        index = (*batch, j // c0, i // 16, i % 16, j % c0)
    else:
        n, c, *depth, h, w = np.indices(values.shape)
        count, channels, *sizes, height, width = values.shape
        c1 = -(-channels // c0)
        if format in (Format.FRACTAL_Z, Format.FRACTAL_Z_3D):
            each, d = count // groups, sum(depth)
            run = (
                math.lcm(math.lcm(channels, c0) // channels, math.lcm(each, 16) // each)
                if groups > 1
                else 1
            )
            run = min(run, groups)
            g, c1, planes = n // max(each, 1), -(-run * channels // c0), math.prod(sizes)
            n, c = n - g // run * run * each, c + g % run * channels
            shape = (-(-groups // run) * planes * c1 * height * width, -(-run * each // 16), 16, c0)
            plane = (g // run * planes + d) * c1 + c // c0
            index = ((plane * height + h) * width + w, n // 16, n % 16, c % c0)
        else:
            shape = (count, *sizes, c1, height, width, c0)
            index = (n, *depth, c // c0, h, w, c % c0)
    storage = np.zeros(shape, values.dtype)
    storage[index] = values
    return storage


@pytest.mark.parametrize("format", PLAIN, ids=lambda format: format.name)
@given(data=st.data())
def test_blocking_follows_the_index_formula_and_comes_back(format, data):
    def draw(choices):
        return data.draw(st.sampled_from(list(choices)))

    plain = PLAIN[format]
    source, target = draw(plain), draw(plain)
    logical = next(iter(plain.values()))
    shape = [draw([3, 0, 1, 16, 17, 33] if axis in "nc" else [2, 1, 3]) for axis in logical]
    values = random(np.random.default_rng(0), shape, draw(ONE_OF_EACH_SIZE))
    given_array = draw(WRITABLE_LAYOUTS.values())(np.einsum(f"{logical}->{plain[source]}", values))
    c0 = draw([None, 16, 4])

    tensor = Tensor.from_numpy(given_array, source).to_format(format, c0)
    assert tensor.c0 == (c0 or 32 // values.itemsize)
    assert_same_bits(tensor.numpy(), blocked(values, format, tensor.c0))
    assert (tensor.view_shape, tensor.view_format) == (given_array.shape, source)
    assert (tensor.storage_shape, tensor.storage_format) == (tensor.numpy().shape, format)

    back = tensor.to_format(target)
    assert (back.view_format, back.storage_format, back.c0) == (target, target, None)
    assert_same_bits(back.numpy(), np.einsum(f"{logical}->{plain[target]}", values))


@pytest.mark.parametrize("format", [Format.FRACTAL_Z, Format.FRACTAL_Z_3D], ids=str)
@settings(max_examples=scaled(25))
@given(data=st.data())
def test_grouped_weights(format, data):
    def draw(choices):
        return data.draw(st.sampled_from(list(choices)))

    plain, groups = PLAIN[format], draw([2, 3, 5, 16, 33])
    logical, source = next(iter(plain.values())), draw(plain)
    shape = (
        groups * draw([1, 4, 6, 16, 17]),
        draw([1, 3, 8, 16, 20]),
        *(2, 3, 2)[: len(logical) - 2],
    )
    values = random(np.random.default_rng(0), shape, draw([*ONE_OF_EACH_SIZE, BFLOAT16]))
    given_array = draw(WRITABLE_LAYOUTS.values())(
        values.transpose([logical.index(a) for a in plain[source]])
    )
    tensor = Tensor.from_numpy(given_array, source).to_format(format, draw([None, 16]), groups)
    assert_same_bits(tensor.numpy(), blocked(values, format, tensor.c0, groups))

    fields = {"format": format, "storage_shape": tensor.storage_shape, "view_format": source}
    read = Tensor(
        tensor.numpy().tobytes(), given_array.shape, values.dtype, **fields, groups=groups
    )
    for copy in tensor, read, pickle.loads(pickle.dumps(tensor)), tensor.contiguous():
        assert copy.groups == groups
        assert_same_bits(copy.to_format(source).numpy(), given_array)
    assert_same_bits(tensor.to_format(format, 8).numpy(), blocked(values, format, 8))


def test_depthwise_weights_lie_on_a_diagonal():
    weight = Tensor.from_numpy(np.arange(1, 17, dtype="f2").reshape(16, 1, 1, 1), Format.NCHW)
    storage = weight.to_format(Format.FRACTAL_Z, groups=16).numpy()
    assert_same_bits(storage, np.diag(np.arange(1, 17, dtype="f2"))[None, None])


@pytest.mark.parametrize("c0", [2, 4, 8, 16, 32])
def test_a_format_may_name_its_block(c0):
    values = random(np.random.default_rng(2), (2, 20, 19))
    tensor = Tensor.from_numpy(values).to_format(Format[f"FRACTAL_NZ_C0_{c0}"])
    assert_same_bits(tensor.numpy(), blocked(values, Format.FRACTAL_NZ, c0))
    assert_same_bits(tensor.to_format(Format.ND).numpy(), values)


@pytest.mark.parametrize("states", [False, True])
@pytest.mark.parametrize(
    ("source", "format"),
    [
        (Format.NHWC, Format.NC1HWC0),
        (Format.HWCN, Format.FRACTAL_Z),
        (Format.NDHWC, Format.NDC1HWC0),
    ],
)
def test_a_blocked_file_reads_back_with_the_fields_of_its_tensor(source, format, states):
    values = random(np.random.default_rng(2), (2, 3, 4, 20, 35)[-len(source.name) :])
    made = Tensor.from_numpy(values, source).to_format(format)
    fields = {"format": format, "storage_shape": made.storage_shape}
    fields |= {"view_format": source} if states or format == Format.FRACTAL_Z else {}
    read = Tensor(made.numpy().tobytes(), made.view_shape, made.dtype, **fields)
    assert repr(read) == repr(made)
    assert_same_bits(read.to_format(source).numpy(), values)
    with pytest.raises(ValueError, match="storage_shape must be the"):
        Tensor(made.numpy(), made.view_shape, made.dtype, **fields | {"view_format": Format.ND})


def test_raw_weights_are_not_taken_for_a_logical_shape():
    shape = 9, 1, 16, 16
    raw = Tensor(bytes(9 * 512), shape, "f2", format=Format.FRACTAL_Z, storage_shape=shape)
    with pytest.raises(ValueError, match="view_format"):
        raw.to_format(Format.NCHW)


@pytest.fixture
def image():
    values = random(np.random.default_rng(1), (18, 11, 2, 3))
    return Tensor.from_numpy(values, Format.NCHW)


@pytest.mark.parametrize("shape", [(20,), (20, 9), (2, 3, 20, 9)])
def test_fractal_nz_takes_any_rank(shape):
    values = random(np.random.default_rng(2), shape)
    tensor = Tensor.from_numpy(values).to_format(Format.FRACTAL_NZ)
    assert_same_bits(tensor.numpy(), blocked(np.atleast_2d(values), Format.FRACTAL_NZ, 8))
    assert_same_bits(tensor.to_format(Format.ND).numpy(), values)


def test_plain_to_plain(image):
    moved = image.to_format(Format.NHWC).to_format(Format.HWCN)
    assert moved.view_format == Format.HWCN
    assert_same_bits(moved.numpy(), image.numpy().transpose(2, 3, 1, 0))


@pytest.mark.parametrize("format", [Format.NC1HWC0, Format.FRACTAL_Z])
def test_blocked_to_blocked(image, format):
    tensor = image.to_format(Format.NC1HWC0, 4).to_format(format, 16)
    assert_same_bits(tensor.numpy(), blocked(image.numpy(), format, 16))


def test_a_cast_keeps_the_blocks(image):
    tensor = image.to_format(Format.NC1HWC0).cast(DataType.FLOAT16)
    expected = image.numpy().astype(np.float16)
    assert_same_bits(tensor.numpy(), blocked(expected, Format.NC1HWC0, 8))
    assert_same_bits(tensor.to_format(Format.NCHW).numpy(), expected)


@pytest.mark.parametrize("format", [Format.NC1HWC0, Format.FRACTAL_Z, Format.FRACTAL_NZ])
def test_raw_blocked_bytes_are_read_with_their_logical_shape(image, format):
    storage = blocked(image.numpy(), format, 16)
    tensor = Tensor(
        storage.tobytes(), image.view_shape, np.float32, format=format, storage_shape=storage.shape
    )
    assert_same_bits(tensor.to_format(Format.NCHW).numpy(), image.numpy())


def test_storage_with_only_a_label_keeps_its_padding(image):
    labelled = Tensor.from_numpy(blocked(image.numpy(), Format.NC1HWC0, 8), Format.NC1HWC0)
    padded = np.pad(image.numpy(), [(0, 0), (0, 5), (0, 0), (0, 0)])
    assert_same_bits(labelled.to_format(Format.NCHW).numpy(), padded)


def test_copy_between_blocked_tensors(image):
    target = Tensor.full(image.view_shape, 0, np.float32).to_format(Format.NC1HWC0)
    target.copy_from(image.to_format(Format.NC1HWC0))
    assert_same_bits(target.to_format(Format.NCHW).numpy(), image.numpy())


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: t.to_format(Format.NDC1HWC0), "blocks the axes NCDHW"),
        (lambda t: t.to_format(Format.NDHWC), "needs 5 axes"),
        (lambda t: t.to_format(Format.NC1HWC0_C04), "must be one of"),
        (lambda t: t.to_format(Format.UNDEFINED), "no layout"),
        (lambda t: t.to_format(Format.NC1HWC0, 0), "c0 must be at least 1"),
        (lambda t: t.to_format(Format.NHWC, 16), "c0 must be None"),
        (lambda t: t.reformat(Format.NHWC).to_format(Format.FRACTAL_NZ), "blocks matrices"),
        (lambda t: t.reformat(Format.ND).to_format(Format.FRACTAL_Z), "label it NCHW or HWCN"),
        (lambda t: t.reformat(2).to_format(Format.FRACTAL_NZ).to_format(4), "label it"),
        (lambda t: t.to_format(Format.FRACTAL_NZ_C0_16, 8), "c0 must be 16"),
        (lambda t: t.to_format(Format.FRACTAL_Z, groups=4), "groups must divide"),
        (lambda t: t.to_format(Format.FRACTAL_Z, groups=0), "groups must divide"),
        (lambda t: t.to_format(Format.NC1HWC0, groups=2), "groups must be 1"),
        (lambda t: t.to_format(Format.NHWC, groups=2), "groups must be 1"),
        (lambda t: t.reformat(Format.FRACTAL_Z).to_format(Format.NCHW), "does not follow"),
        (lambda t: t.to_format(Format.NC1HWC0).reshape((-1,)), "plain layout"),
        (lambda t: t.to_format(Format.NC1HWC0).reformat(Format.ND), "plain layout"),
        (lambda t: t.copy_from(t.to_format(Format.NC1HWC0)), "layout"),
        (lambda t: t.to_format(Format.NC1HWC0).copy_from(t.reformat(Format.ND)), "layout"),
        (lambda t: t.to_format(Format.NC1HWC0).copy_from(t.to_format(Format.NC1HWC0, 4)), "layout"),
    ],
)
def test_refusals(image, call, message):
    with pytest.raises(ValueError, match=message):
        call(image)


@pytest.mark.parametrize("format", [Format.NDHWC, Format.NDC1HWC0])
def test_a_conversion_makes_no_second_copy(format):
    volume = Tensor.from_numpy(np.ones((1, 20, 16, 32, 32), np.float32), Format.NCDHW)
    tracemalloc.start()
    result = volume.to_format(format)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 1.1 * result.numpy().nbytes
