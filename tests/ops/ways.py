"""The ways to make one call: in any layout, into any `out`, and beside guard pages."""

from functools import partial

from tests.support import (
    assert_nothing_written_around,
    guarded,
    in_any_layout,
    overlapping,
    pick,
    poisoned,
)


def run_in_any_layout(rng, call):
    """Return results from inputs in any layout: a new one, and one in any kind of `out`."""
    call = call.map(lambda array: in_any_layout(rng, array, swapped=rng.random() < 0.25))
    result = call.run()
    if isinstance(result, tuple):
        return [result]
    if rng.random() < 0.5:
        out = in_any_layout(rng, poisoned(result.shape, result.dtype))
        written = call.run(out=out).copy()
        assert_nothing_written_around(out)
        return [result, written]
    name = pick(rng, call.arrays)
    shared, out = overlapping(call[name], result.shape, result.dtype, rng.integers(10))
    return [result, call.run(**{name: shared}, out=out)]


def run_beside_guard_pages(rng, call, like):
    """Return the results with every array at the start of its pages, and then at their end."""

    def guard(array, at_end):
        axes = list(range(array.ndim))
        orders = [axes, axes, axes[::-1], sorted(axes, key=lambda axis: axis == 1)]
        return guarded(array, at_end, pick(rng, [*orders, rng.permutation(array.ndim)]))

    results = []
    for at_end in False, True:
        place = partial(guard, at_end=at_end)
        out = {} if isinstance(like, tuple) else {"out": place(poisoned(like.shape, like.dtype))}
        results.append(call.map(place).run(**out))
    return results


def verify_in_every_way(rng, call):
    """Half of the calls that can have their channels last do."""
    last = call.with_channels and rng.random() < 0.5
    variant = call.channels_last() if last else call
    results = run_in_any_layout(rng, variant)
    results += run_beside_guard_pages(rng, variant, results[0])
    call.check(*(map(call.channels_first, results) if last else results))
