"""ncnn: a network of one layer in float32, run on one sample after another.

Its memory pools are on, so it reuses its output. Whether channels in blocks pay depends on the
shape, so it runs both ways. "Blocked" operands are packed beforehand and the result stays packed,
as they are between the layers of a network.
"""

import tempfile
from pathlib import Path

import ncnn
import numpy as np

import cann_ops
from benchmarks import cases
from benchmarks.helpers.timing import Contender
from benchmarks.peers import is_plain, noted

MAGIC = 7767517
FLOAT32_TAG = bytes(4)
AS_STORED = 1  # the kind of extraction that leaves a matrix in its blocks
SMALLEST_BLOCK = 4
MODES = {"bilinear": 1, "nearest": 2, "bicubic": 3}
PADDINGS = {"zeros": 1, "border": 2, "reflection": 3}
# A pool must outlive every matrix that came from it.
BLOBS, WORKSPACE = ncnn.UnlockedPoolAllocator(), ncnn.PoolAllocator()


def contenders(case):
    BLOBS.clear()
    WORKSPACE.clear()
    # A layer's parameters go by number, as ncnn's list of operators gives them.
    match case:
        case cases.GridSample() if is_plain(case.x):
            numbers = {0: MODES[case.mode], 1: PADDINGS[case.padding_mode], 2: case.align_corners}
            yield from both_ways("ncnn", "GridSample", numbers, [case.x, case.grid])
            planar = [case.x, np.ascontiguousarray(np.moveaxis(case.grid, -1, 1))]
            yield from both_ways("ncnn (planar grid)", "GridSample", numbers | {3: 1}, planar)
        case cases.DeformConv() if is_plain(case.x) and case.groups == case.offset_groups == 1:
            numbers = {
                0: len(case.bias),
                1: case.kernel,
                4: case.padding,
                5: 1,
                6: case.weight.size,
            }
            weights = FLOAT32_TAG + case.weight.tobytes() + case.bias.tobytes()
            operands = [case.x, case.offset, case.mask]
            yield from both_ways("ncnn", "DeformableConv2D", numbers, operands, weights)
        case cases.Im2col():
            yield single_layer("ncnn", "Unfold", window(case), [case.x])
        case cases.Col2im():
            numbers = window(case.forward) | {20: case.shape[3], 21: case.shape[2]}
            yield single_layer("ncnn", "Fold", numbers, [case.x])
        case cases.Pack():
            rows = [array.reshape(1, len(array), -1) for array in case.arrays]
            peer = single_layer("ncnn", "Concat", {0: 1}, rows)
            peer.answer = lambda results: stacked(results).reshape(case.shape)
            yield peer


def window(case):
    return {1: case.kernel, 2: case.dilation, 3: case.stride, 4: case.padding}


def stacked(results):
    return np.stack([np.array(ncnn.convert_packing(result, 1)) for result in results])


def both_ways(title, layer, numbers, operands, weights=b""):
    yield single_layer(title, layer, numbers, operands, weights)
    if operands[0].shape[1] % SMALLEST_BLOCK == 0:
        yield single_layer(noted(title, "blocked"), layer, numbers, operands, weights, packing=True)


def network(layer, numbers, names, weights, packing):
    net = ncnn.Net()
    net.opt.num_threads = cann_ops.get_num_threads()
    net.opt.use_packing_layout = packing
    net.opt.use_fp16_packed = net.opt.use_fp16_storage = net.opt.use_fp16_arithmetic = False
    net.opt.blob_allocator, net.opt.workspace_allocator = BLOBS, WORKSPACE
    settings = " ".join(f"{number}={value:d}" for number, value in numbers.items())
    lines = [f"Input {name} 0 1 {name}" for name in names]
    lines.append(f"{layer} layer {len(names)} 1 {' '.join(names)} out {settings}")
    net.load_param_mem("\n".join([str(MAGIC), f"{len(lines)} {len(lines)}", *lines, ""]))
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "weights.bin")
        path.write_bytes(weights)
        net.load_model(str(path))
    return net


def infer(net, inputs):
    result = ncnn.Mat()
    with net.create_extractor() as extractor:
        for name, matrix in inputs.items():
            extractor.input(name, matrix)
        extractor.extract("out", result, AS_STORED)  # the form that returns a matrix also copies it
    return result


def single_layer(title, layer, numbers, operands, weights=b"", packing=False):
    names = [f"input{position}" for position in range(len(operands))]
    net = network(layer, numbers, names, weights, packing)
    # A layer that changes nothing still gets its input in the blocks that ncnn picks for this CPU.
    identity = network("Noop", {}, ["x"], b"", packing)

    def prepared(array):
        # Clones have the alignment that ncnn expects, and hold no memory of the pools.
        return infer(identity, {"x": ncnn.Mat(array).clone()}).clone()

    samples = [
        dict(zip(names, map(prepared, sample), strict=True))
        for sample in zip(*operands, strict=True)
    ]
    return Contender(
        title,
        lambda: [infer(net, sample) for sample in samples],
        reuses=True,
        answer=stacked,
        prepared=packing or "planar grid" in title,
    )
