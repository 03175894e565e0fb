"""The switch's promise as a check on one call, for the differential tests and the benchmark."""

import warnings
from collections.abc import Callable
from contextlib import contextmanager
from types import SimpleNamespace
from typing import NamedTuple

import numpy as np
import pytest

from cann_ops import accelerate
from cann_ops._switch import report


class Drawn(NamedTuple):
    function: str  # as in the report
    text: str
    run: Callable  # gives a tuple of arrays, and may be repeated
    judge: Callable  # takes those with the switch and those without, and asserts


def pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def shape_of(rng, rank, size):
    """Lengths whose product is about this size. Now and then one is very short."""
    shares = rng.uniform(0.7, 1.3, rank) * np.where(rng.random(rank) < 0.12, 0.15, 1)
    return tuple(max(1, round(size ** (share / shares.sum()))) for share in shares)


def spoil(rng, array, values):
    """Put one of these values in a few places."""
    if array.size:
        array.flat[rng.integers(array.size, size=pick(rng, 1, 5))] = pick(rng, *values)
    return array


@contextmanager
def switched():
    """Open a block, and give the list of its calls as (function, reason to pass it on or "")."""
    calls = []
    counters = SimpleNamespace(add=lambda *row: report._paused.get() or calls.append(row[:2]))
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(report, "REPORT", "counted here")
        patch.setattr(report, "_counters", counters)
        with accelerate():
            yield calls


def outcome(run):
    """The results, the exception and the warnings."""
    results, failure = (), None
    with warnings.catch_warnings(record=True, action="always") as shown:
        try:
            results = run()
        except Exception as error:
            failure = type(error), str(error).partition("\n")[0]
    return results, failure, [(w.category, str(w.message), w.filename, w.lineno) for w in shown]


def served_shares(drawn_calls):
    """Hold each call to the promise, and return the share that was served of each function."""
    expected = [outcome(call.run) for call in drawn_calls]
    served = {}
    with switched() as calls:
        for call, (theirs, *said) in zip(drawn_calls, expected, strict=True):
            calls.clear()
            ours, *also_said = outcome(call.run)
            try:
                assert also_said == said
                if ours:
                    call.judge(ours, theirs)
            except AssertionError as error:
                error.add_note(f"{call.function}: {call.text}\n{calls}")
                raise
            for function, reason in set(calls):
                served.setdefault(function, []).append(not reason)
    return {function: np.mean(each) for function, each in served.items()}


def assert_close(ours, theirs, error):
    """NaN and each infinity stand in the same places, and the rest is within the error."""
    finite = np.isfinite(theirs)
    np.testing.assert_array_equal(ours[~finite], theirs[~finite])
    with np.errstate(all="ignore"):
        np.testing.assert_array_equal(np.isfinite(ours), finite)
        excess = np.where(finite, np.abs(ours - theirs) - error, 0)
    assert excess.max(initial=0) <= 0, (excess.max(), np.max(error), (excess > 0).mean())
