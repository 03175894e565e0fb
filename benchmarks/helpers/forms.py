"""The other layouts and types in which a peer may take a job.

A form is a copy of a case with the same values, converted before any timing; its `run` is our call
on those arrays. No form has less precision than its case, and jobs whose point is a layout (im2col,
col2im, pack, `to_format`) have no others.
"""

import copy
from functools import partial
from itertools import product

import numpy as np

import cann_ops
from benchmarks import cases
from benchmarks.helpers import inputs

# The attributes that have a channel axis, then those that only share their type.
OPERANDS = {
    cases.GridSample: (["x"], ["grid"]),
    cases.GridSampleBackward: (["x", "grad_output"], []),
    cases.DeformConv: (["x", "offset", "mask"], ["weight", "bias"]),
    cases.Warp: (["x"], []),
    cases.Resize: (["x"], []),
}


def forms(case):
    """Yield the case as given and then each other form, after the words that tell it apart."""
    yield [], case
    if type(case) in OPERANDS:
        for (layout, where), dtype in product(layouts(case), types(case)):
            if notes := list(filter(None, [where, dtype])):
                yield notes, converted(case, layout, dtype)


def channel_axis(case):
    if isinstance(case, cases.Resampling):
        return 0 if case.x.shape != case.shape else None
    return 1


def layouts(case):
    """Yield each layout and its name in a table. None keeps the case's own."""
    yield None, None
    axis = channel_axis(case)
    if not case.x.flags.c_contiguous:
        yield "contiguous", "channels first" if case.channels_last else "C order"
    if axis is not None and case.x.shape[axis] > 1 and not case.channels_last:
        yield "channels-last", "channels last"


def types(case):
    """Yield None for the case's own type, and float32 if that is wider. Labels keep theirs."""
    yield None
    if case.x.itemsize < 4 and not getattr(case, "labels", 0):
        yield "float32"


def converted(case, layout, dtype):
    form = copy.copy(case)
    with_channels, others = OPERANDS[type(case)]
    for name in with_channels + others:
        array = getattr(case, name)
        if dtype:
            array = array.astype(dtype)
        if layout and name in with_channels:
            array = inputs.arrange(array, layout, channel_axis(case))
        setattr(form, name, array)
    if layout:
        form.channels_last = layout == "channels-last"
    if isinstance(case, cases.GridSampleBackward):
        form.forward = converted(case.forward, layout, dtype)
    form.run = our_call(form)
    return form


def our_call(form):
    match form:
        case cases.GridSample():
            return form.bind(cann_ops.grid_sample)
        case cases.GridSampleBackward():
            return form.forward.bind(cann_ops.grid_sample_backward, form.grad_output)
        case cases.DeformConv():
            options = {"padding": form.padding, "channels_last": form.channels_last}
            layer = cann_ops.DeformConv2d(form.as_given(form.weight), form.bias, **options)
            return partial(layer, *map(form.as_given, (form.x, form.offset, form.mask)))
    options = form.run.keywords | {"channels_last": form.channels_last}
    if getattr(form, "perspective", False):  # A 3x3 matrix alone is ambiguous for planes.
        options["output_shape"] = form.output_shape
    return partial(form.run.func, form.as_given(form.x), *form.run.args[1:], **options)


def conversions(case, result, form, form_result):
    """Return (target, source) for each copy of an operand to a form, and of its result back."""
    names = [name for group in OPERANDS[type(case)] for name in group]
    pairs = [(getattr(form, name), getattr(case, name)) for name in names]
    results = case.channels_first(result), form.channels_first(form_result)
    pairs += zip(*map(cases.as_arrays, results), strict=True)
    return [(np.empty_like(a), b) for a, b in pairs if (a.dtype, a.strides) != (b.dtype, b.strides)]
