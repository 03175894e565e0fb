"""Calls of deformable attention that check their own results against the reference."""

import math

import numpy as np
from hypothesis import strategies as st

import cann_ops
from tests import reference
from tests.support import FLOATS, assert_close, epsilon, fractions, largest, random

FIELDS = "value", "locations", "weights"


class Attention:
    """`points` is a count for every level, or a list of one for each.

    Locations are multiples of 1/64, so positions are exact and many fall on a pixel's centre.
    """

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
        seed=0,
    ):
        self.rng = rng = np.random.default_rng(seed)
        self.sizes, self.points = list(sizes), None if isinstance(points, int) else points
        each = (len(sizes), points) if self.points is None else (sum(points),)
        pixels = sum(height * width for height, width in sizes)
        self.value = random(rng, (batch, pixels, heads, channels), dtypes[0])
        shape = batch, queries, heads, *each
        self.locations = fractions(rng, (*shape, 2), -0.25, 1.25, 64).astype(dtypes[1])
        self.weights = random(rng, shape, dtypes[2])
        self.grad_output = random(rng, (batch, queries, heads * channels), dtypes[0])

    def __repr__(self):
        arrays = [f"{a.dtype}{list(a.shape)}" for a in (self.value, self.locations, self.weights)]
        return f"Attention({self.sizes}, {', '.join(arrays)}, points={self.points})"

    def map(self, function, names=(*FIELDS, "grad_output")):
        for name in names:
            setattr(self, name, function(getattr(self, name)))
        return self

    @property
    def arguments(self):
        return self.value, self.sizes, self.locations, self.weights

    def forward(self, **options):
        return cann_ops.deform_attention(*self.arguments, points=self.points, **options)

    def backward(self, **options):
        return cann_ops.deform_attention_backward(
            self.grad_output, *self.arguments, points=self.points, **options
        )

    def _error(self, terms, *arrays):
        """A few roundings for each term, which are products of these arrays' elements."""
        return epsilon(self.value.dtype) * 8 * math.sqrt(terms) * math.prod(map(largest, arrays))

    def check_forward(self, result, starts=None):
        exact = reference.deform_attention(*self.arguments, self.points, starts)
        terms = math.prod(self.weights.shape[3:])
        assert_close(result, exact, self._error(terms, self.value, self.weights))

    def check_backward(self, gradients, starts=None):
        exact = reference.deform_attention_backward(
            self.grad_output, *self.arguments, self.points, starts
        )
        samples = self.weights.shape[1] * math.prod(self.weights.shape[3:])
        by_weight = self._error(self.value.shape[3], self.grad_output, self.value)
        errors = (
            self._error(samples, self.grad_output, self.weights),
            2 * by_weight * largest(self.weights) * largest(self.sizes),
            by_weight,
        )
        for gradient, expected, error in zip(gradients, exact, errors, strict=True):
            assert_close(gradient, expected, error)

    def check(self):
        result, gradients = self.forward(), self.backward()
        self.check_forward(result)
        self.check_backward(gradients)
        assert result.dtype == self.value.dtype.newbyteorder("=")
        return result, *gradients


@st.composite
def attention_calls(draw):
    sizes = draw(st.lists(st.tuples(st.integers(1, 7), st.integers(1, 7)), min_size=1, max_size=5))
    counts = st.lists(st.integers(0, 6), min_size=len(sizes), max_size=len(sizes))
    return Attention(
        sizes,
        batch=draw(st.integers(1, 3)),
        queries=draw(st.integers(1, 40)),
        heads=draw(st.integers(1, 4)),
        channels=draw(st.integers(1, 40)),
        points=draw(st.integers(1, 5) | counts),
        dtypes=[draw(st.sampled_from(FLOATS)) for _ in FIELDS],
        seed=draw(st.integers(0, 99)),
    )
