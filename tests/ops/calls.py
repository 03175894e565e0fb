"""Calls of the public functions that can check their own results against the references.

Error bounds count roundings: each costs at most epsilon times the size of what is summed, and a
sum of n terms grows that by sqrt(n). Generated coordinates are `fractions`, which add no error.
"""

import copy
import functools
import math

import numpy as np

import cann_ops
from tests import reference
from tests.support import (
    LAYOUTS,
    WRITABLE_LAYOUTS,
    assert_close,
    assert_nothing_written_around,
    assert_rounded,
    assert_same_bits,
    epsilon,
    fractions,
    largest,
    poisoned,
    random,
)

# Roundings in the weights and the blend of one sample.
ROUNDINGS = {"nearest": 0, "bilinear": 8, "bicubic": 48, "spline": 48}
BYTE_ERROR = 0.05  # of integer arithmetic on uint8, in levels, before the result is rounded

BLENDS = ["bilinear", "bicubic", "spline"]
PICKS = ["nearest", "label", "vote"]
EDGES = ["zeros", "border", "reflection", "mirror", "wrap", "hard", "extent"]
PERIODIC_EDGES = ["reflection", "mirror", "wrap"]
EDGES_WITH_FILL = ["zeros", "hard", "extent"]


def generator(*seed):
    return np.random.default_rng([abs(number) for number in seed])


def arrays_of(result):
    return [a for a in result if a is not None] if isinstance(result, tuple) else [result]


class Call:
    """The keyword arguments of one call, channels first."""

    name = None
    with_channels = ()  # The arguments whose axis 1 moves last under channels_last.
    same_bits_in_any_layout = False  # or else only within the error bound

    def __init__(self, **arguments):
        self.arguments = arguments

    def __getitem__(self, name):
        return self.arguments[name]

    def __repr__(self):
        return f"{self.name}(**{self.arguments})"

    @property
    def arrays(self):
        return {k: v for k, v in self.arguments.items() if isinstance(v, np.ndarray)}

    @property
    def first(self):
        """The name of the array that gives the result its type."""
        return "x" if "x" in self.arrays else next(iter(self.arrays))

    def replace(self, **changes):
        other = copy.copy(self)
        other.arguments = self.arguments | changes
        return other

    def map(self, function, names=None):
        """Return the call with `function` applied to its arrays, or to those in `names`."""
        names = self.arrays if names is None else self.arrays.keys() & set(names)
        return self.replace(**{name: function(self[name]) for name in sorted(names)})

    def bind(self, module, arguments):
        return functools.partial(getattr(module, self.name), **arguments)

    def bound(self, **changes):
        """The call as a function of no arguments, which another process can unpickle."""
        return self.bind(cann_ops, self.arguments | changes)

    def run(self, **changes):
        return self.bound(**changes)()

    def define(self, **changes):
        return self.bind(reference, self.arguments | changes)()

    def channels_last(self):
        moved = self.map(lambda a: np.moveaxis(a, 1, -1).copy(), self.with_channels)
        return moved.replace(channels_last=True)

    def channels_first(self, result):
        """Undo `channels_last` on its result."""
        if not isinstance(result, tuple):
            return np.moveaxis(result, -1, 1)
        moved = {
            name: np.moveaxis(gradient, -1, 1)
            for name, gradient in result._asdict().items()
            if name in self.with_channels and gradient is not None
        }
        return result._replace(**moved)

    def error(self):
        """Return the bound, or one for each gradient, or None if bits are only copied."""

    def check(self, *results):
        exact, error = self.define(), self.error()
        for result in results:
            if isinstance(exact, tuple):
                assert result._fields == exact._fields
                for name in exact._fields:
                    self._compare(name, getattr(result, name), getattr(exact, name), error[name])
            else:
                self._compare(self.first, result, exact, error)

    def _compare(self, name, actual, exact, error):
        if exact is None:
            assert actual is None
        elif error is None:
            assert_same_bits(actual, exact)
        else:
            assert actual.dtype == self[name].dtype, name
            try:
                assert_close(actual, exact, error)
            except AssertionError as failure:
                failure.add_note(f"in the result that has the type of {name}")
                raise

    def verify(self):
        """Check the call with channels first, and last in memory and in shape where they can be."""
        results = [self.map(LAYOUTS["dense"]).run()]
        if self.with_channels:
            results.append(self.map(LAYOUTS["channels-last"], self.with_channels).run())
            results.append(self.channels_first(self.channels_last().map(LAYOUTS["dense"]).run()))
        self.check(*results)

    def verify_into(self, layouts=("dense",), **changes):
        """Check a new result and `out`, where no earlier result can pass for one never written."""
        result = self.run(**changes)
        outs = [WRITABLE_LAYOUTS[name](poisoned(result.shape, result.dtype)) for name in layouts]
        self.check(result)
        for out in outs:
            assert_same_bits(self.run(**changes, out=out), result)
            assert_nothing_written_around(out)


class Im2col(Call):
    name = "im2col"

    def __init__(self, shape, kernel_size, dtype=np.float32, **geometry):
        x = random(generator(*shape), shape, dtype)
        super().__init__(x=x, kernel_size=kernel_size, **geometry)


class Col2im(Call):
    name = "col2im"

    def __init__(self, shape, kernel_size, dtype=np.float32, **geometry):
        """`shape` is the result's."""
        self.taps = math.prod(np.broadcast_to(kernel_size, 2).tolist())
        windows = math.prod(reference.window_counts(shape[-2:], kernel_size, **geometry))
        columns = random(generator(*shape), (*shape[:-3], shape[-3] * self.taps, windows), dtype)
        super().__init__(
            columns=columns, output_size=shape[-2:], kernel_size=kernel_size, **geometry
        )

    def error(self):
        return epsilon(self["columns"].dtype) * self.taps * largest(self["columns"])


class Pack(Call):
    name = "pack"

    def __init__(self, shapes, dtype=np.float32, **options):
        rng = generator(len(shapes))
        arrays = {f"array{i}": random(rng, shape, dtype) for i, shape in enumerate(shapes)}
        super().__init__(**arrays, **options)

    def bind(self, module, arguments):
        options = {k: v for k, v in arguments.items() if not k.startswith("array")}
        arrays = [v for k, v in arguments.items() if k not in options]
        return functools.partial(module.pack, arrays, **options)


class GridSample(Call):
    name = "grid_sample"
    with_channels = ("x", "grad_output")

    def __init__(self, shape, points, dtype=np.float32, mode="bilinear", reach=1.5, **options):
        rng = generator(*shape, *points)
        grid = fractions(rng, (shape[0], *points, len(points)), -reach, reach, 32)
        super().__init__(x=random(rng, shape, dtype), grid=grid.astype(dtype), mode=mode, **options)

    def define(self, **changes):
        wide = np.float64 in (self["x"].dtype, self["grid"].dtype)
        return super().define(precision=np.float64 if wide else np.float32, **changes)

    def error(self):
        return epsilon(self["x"].dtype) * ROUNDINGS[self["mode"]] * largest(self["x"])


class GridSampleBackward(GridSample):
    name = "grid_sample_backward"

    def __init__(self, shape, points, dtype=np.float32, **options):
        super().__init__(shape, points, dtype, **options)
        self.arguments["grad_output"] = random(generator(1), (*shape[:2], *points), dtype)

    def error(self):
        x, grad = self["x"], self["grad_output"]
        roundings, unit = ROUNDINGS[self["mode"]], epsilon(x.dtype) * largest(grad)
        # The most weight that lands on one pixel.
        crowd = 1 + largest(self.define(grad_output=np.ones(grad.shape)).x)
        return {
            "x": unit * crowd * (roundings + math.sqrt(crowd)),
            "grid": unit * roundings * largest(x) * x.shape[1] * max(x.shape[2:]),
        }


class Deform(Call):
    name = "deform_conv2d"
    with_channels = ("x", "offset", "weight", "mask", "grad_output")

    def __init__(
        self, shape, outputs, kernel=(3, 3), dtype=np.float32, groups=1, offset_groups=1, **geometry
    ):
        rng = generator(*shape, outputs)
        size = reference.window_counts(shape[2:], kernel, **geometry)
        taps = offset_groups * math.prod(kernel)
        super().__init__(
            x=random(rng, shape, dtype),
            offset=fractions(rng, (shape[0], 2 * taps, *size), -2, 2, 8).astype(dtype),
            weight=random(rng, (outputs, shape[1] // groups, *kernel), dtype),
            bias=random(rng, outputs, dtype),
            mask=random(rng, (shape[0], taps, *size), dtype),
            **geometry,
        )

    def sizes(self):
        """Return the epsilon and the largest values of x, the weight and the mask."""
        mask = 1 if self["mask"] is None else largest(self["mask"])
        return epsilon(self["x"].dtype), largest(self["x"]), largest(self["weight"]), mask

    def error(self):
        bias = 0 if self["bias"] is None else largest(self["bias"])
        depth = self["weight"][0].size
        eps, x, weight, mask = self.sizes()
        return eps * (8 + math.sqrt(depth)) * (math.sqrt(depth) * x * weight * mask + bias)


class DeformLayer(Deform):
    def bind(self, module, arguments):
        if module is reference:
            return super().bind(module, arguments)
        per_call = {k: v for k, v in arguments.items() if k in ("x", "offset", "mask", "out")}
        layer = module.DeformConv2d(**{k: v for k, v in arguments.items() if k not in per_call})
        return functools.partial(layer, **per_call)


class DeformBackward(Deform):
    name = "deform_conv2d_backward"

    def __init__(self, shape, outputs, *arguments, **options):
        super().__init__(shape, outputs, *arguments, **options)
        result = (shape[0], outputs, *self["offset"].shape[2:])
        self.arguments["grad_output"] = random(generator(1), result, self["x"].dtype)

    def error(self):
        eps, x, weight, mask = self.sizes()
        grad = self["grad_output"]
        outputs, pixels = grad.shape[1], grad[:, 0].size
        channels, taps = self["x"].shape[1], self["weight"][0, 0].size

        def bound(terms, size):
            return eps * (8 + math.sqrt(terms)) * math.sqrt(terms) * size * largest(grad)

        return {
            "x": bound(4 * taps * outputs, weight * mask),
            "offset": bound(channels * outputs, 2 * x * weight * mask),
            "weight": bound(pixels, x * mask),
            "bias": bound(pixels, 1),
            "mask": bound(channels * outputs, x * weight),
        }


class Attention(Call):
    """`points` is a count for every level, or a list of one for each.

    Locations are multiples of 1/64, so positions are exact and many fall on a pixel's centre.
    """

    name = "deform_attention"
    same_bits_in_any_layout = True

    def __init__(
        self,
        sizes=((5, 6), (3, 2)),
        *,
        batch=2,
        queries=7,
        heads=2,
        channels=8,
        points=3,
        dtypes=(np.float32,) * 3,
    ):
        rng, is_count = generator(batch, queries, heads, channels), isinstance(points, int)
        shape = batch, queries, heads, *((len(sizes), points) if is_count else (sum(points),))
        pixels = sum(height * width for height, width in sizes)
        super().__init__(
            value=random(rng, (batch, pixels, heads, channels), dtypes[0]),
            spatial_shapes=list(sizes),
            locations=fractions(rng, (*shape, 2), -0.25, 1.25, 64).astype(dtypes[1]),
            weights=random(rng, shape, dtypes[2]),
            points=None if is_count else points,
        )

    def rounding(self, terms, *names):
        """A few roundings for each term, which are products of these arrays' elements."""
        size = math.prod(largest(self[name]) for name in names)
        return epsilon(self["value"].dtype) * 8 * math.sqrt(terms) * size

    def error(self):
        return self.rounding(math.prod(self["weights"].shape[3:]), "value", "weights")


class AttentionBackward(Attention):
    name = "deform_attention_backward"

    def __init__(self, *arguments, **options):
        super().__init__(*arguments, **options)
        result = *self["weights"].shape[:2], math.prod(self["value"].shape[2:])
        self.arguments["grad_output"] = random(generator(1), result, self["value"].dtype)

    def error(self):
        weights = self["weights"]
        samples = weights.shape[1] * math.prod(weights.shape[3:])
        by_weight = self.rounding(self["value"].shape[3], "grad_output", "value")
        return {
            "value": self.rounding(samples, "grad_output", "weights"),
            "locations": 2 * by_weight * largest(weights) * largest(self["spatial_shapes"]),
            "weights": by_weight,
        }


class Resampling(Call):
    """A call that goes through the planner."""

    @staticmethod
    def pixels(rng, shape, dtype, mode):
        """Votes get few labels, so that neighbours share them."""
        x = random(rng, shape, dtype)
        return rng.choice(x.ravel()[:4], shape) if mode in ("label", "vote") and x.size else x

    def bound(self, **changes):
        return self.bind(cann_ops, {"channels_last": False} | self.arguments | changes)

    @property
    def result_type(self):
        return np.dtype(self.arguments.get("dtype", self["x"].dtype))


class Warp(Resampling):
    name = "warp"
    SOURCES = ("matrix", "displacement", "both", "coordinates")

    def __init__(self, shape, size, source="both", dtype=np.float32, mode="bilinear", **options):
        """The last `len(size)` axes of `shape` are spatial, and `size` is the result's."""
        rng, k = generator(*shape, *size), len(size)
        x = self.pixels(rng, shape, dtype, mode)
        # Stretch the output over the input, so that most points are inside and some are not.
        stretch = np.diag(np.round(16 * np.divide(shape[-k:], np.maximum(size, 1))) / 16)
        matrix = np.column_stack([stretch, fractions(rng, k, -1, 1, 4)])
        matrix[:, :k] += fractions(rng, (k, k), -1, 1, 1) / 16 * (np.array(size) < 32)
        field = fractions(rng, (k, *size), -2, 2, 4).astype(np.float32)
        sources = {
            "matrix": {"matrix": matrix, "output_shape": size},
            "displacement": {"displacement": field},
            "both": {"matrix": matrix, "displacement": field},
            "coordinates": {"coordinates": reference.warp_positions(size, matrix, field)},
        }
        super().__init__(x=x, mode=mode, **sources[source], **options)
        self.with_channels = ("x",) if len(shape) == k + 2 else ()

    def define(self, **changes):
        if self.error() is not None:
            changes["dtype"] = np.complex128 if self["x"].dtype.kind == "c" else np.float64
            changes["fill"] = np.array(self.arguments.get("fill", 0), self.result_type)
        return super().define(**changes)

    def error(self):
        if self["mode"] in PICKS:
            return None
        if self["mode"] != "spline" and self["x"].dtype == self.result_type == np.uint8:
            return BYTE_ERROR
        values = self["x"], np.asarray(self.arguments.get("fill", 0))
        size = max(largest(part) for array in values for part in (array.real, array.imag))
        working = np.dtype(np.float64) if self.result_type == np.float64 else self["x"].real.dtype
        return epsilon(working) * ROUNDINGS[self["mode"]] * size

    def _compare(self, name, actual, exact, error):
        assert actual.dtype == self.result_type
        if error is None:
            assert_same_bits(actual, exact)
        elif actual.dtype.kind == "c":
            assert_close(actual.real, exact.real, error)
            assert_close(actual.imag, exact.imag, error)
        elif actual.dtype.kind in "biu":
            # Fractions give exact halves, which a linear blend of bools must count as true.
            error *= self["x"].dtype.kind != "b" or self["mode"] != "bilinear"
            low, high = (reference.converted(exact + e, actual.dtype) for e in (-error, error))
            np.testing.assert_array_equal(actual, np.clip(actual, low, high), strict=True)
        else:
            assert_close(actual, exact, error)


class Resize(Resampling):
    name = "resize"

    def __init__(self, shape, size, dtype=np.float32, mode="bilinear", **options):
        """The last `len(size)` axes of `shape` are spatial, and `size` is the result's."""
        x = self.pixels(generator(*shape, *size), shape, dtype, mode)
        super().__init__(x=x, output_shape=size, mode=mode, **options)
        self.with_channels = ("x",) if len(shape) == len(size) + 2 else ()

    def define(self):
        x, size = self["x"], self["output_shape"]
        if not x.size or 0 in size:
            return np.empty((*x.shape[: -len(size)], *size), self.result_type)
        arguments = {name: value for name, value in self.arguments.items() if name != "dtype"}
        if self["mode"] in PICKS:
            return reference.converted(reference.picked(**arguments), self.result_type)
        return reference.resize(**arguments)

    def error(self):
        if self["mode"] in PICKS:
            return None
        # A position is rounded in proportion to its size, which shows only in float64.
        x = self["x"]
        if x.dtype == self.result_type == np.uint8 and self["mode"] != "spline":
            return BYTE_ERROR
        longest = max(x.shape[-len(self["output_shape"]) :])
        share = 32 * epsilon(x.real.dtype) + 16 * longest * np.finfo(float).eps
        return share * max(largest(x.real), largest(x.imag))

    def _compare(self, name, actual, exact, error):
        assert actual.dtype == self.result_type
        if error is None:
            assert_same_bits(actual, exact)
        else:
            assert_rounded(actual, exact, error)


@functools.cache
def one_of_each(dtype=np.float32):
    """Return a call of every function and every engine, each large enough for several tasks."""
    window = {"stride": (2, 1), "padding": (1, 2), "dilation": (1, 2)}
    layer = {"groups": 2, "offset_groups": 3, **window}
    heads = {"channels": 18, "dtypes": [dtype] * 3}
    return {
        "im2col": Im2col((2, 3, 19, 21), (3, 2), dtype, **window),
        "col2im": Col2im((2, 3, 19, 21), (3, 2), dtype, **window),
        "pack": Pack([(9, 3, 11), (9, 1, 11), (9, 6, 11)], dtype, axis=1),
        "sample2d": GridSample((2, 3, 9, 11), (19, 21), dtype),
        "sample3d": GridSample((2, 9, 5, 6, 7), (6, 7, 9), dtype),
        "sample2d-backward": GridSampleBackward((2, 9, 9, 11), (19, 21), dtype),
        "sample3d-backward": GridSampleBackward((2, 3, 5, 6, 7), (6, 7, 9), dtype),
        "deform": Deform((2, 6, 19, 11), 10, (3, 2), dtype, **layer),
        "deform-layer": DeformLayer((2, 6, 19, 11), 10, (3, 2), dtype, **layer),
        "deform-backward": DeformBackward((2, 6, 19, 11), 10, (3, 2), dtype, **layer),
        "warp2d": Warp((2, 3, 15, 17), (19, 21), "coordinates", dtype),
        "warp3d": Warp((2, 3, 5, 6, 7), (6, 7, 9), "both", dtype),
        "warp-rows": Warp((2, 3, 15, 170), (19, 210), "matrix", dtype, "nearest"),
        "resize-bytes": Resize((2, 3, 15, 37), (39, 21), np.uint8, "bicubic", antialias=True),
        "resize-halving": Resize((2, 3, 14, 74), (7, 37), np.uint16, "area"),
        "resize2d": Resize((2, 3, 15, 37), (19, 21), dtype, "bicubic", antialias=True),
        "resize3d": Resize((2, 3, 5, 6, 7), (6, 4, 9), dtype, "spline"),
        "resize-copy": Resize((2, 3, 19, 21), (19, 21), dtype),
        "resize-pick": Resize((2, 3, 15, 37), (19, 21), dtype, "nearest"),
        "resize-majority": Resize((2, 3, 25, 37), (9, 21), dtype, "vote", antialias=True),
        # With many queries for its pixels, value is repacked.
        "attention": Attention(queries=41, **heads),
        "attention-backward": AttentionBackward(queries=41, **heads),
        "attention-in-place": Attention(queries=3, **heads),
        "attention-in-place-backward": AttentionBackward(queries=3, **heads),
    }
