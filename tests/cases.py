"""Choosing a test's cases. CANN_OPS_EXAMPLES, by default 60, says how many."""

import functools
import inspect
import itertools
import os
import zlib
from collections import Counter

import numpy as np
import pytest

from cann_ops._core import kernels

USUAL = 60
EXAMPLES = int(os.environ.get("CANN_OPS_EXAMPLES", USUAL))
EXHAUSTIVE = EXAMPLES >= 300


def scaled(count):
    """A count of draws for the usual run, in proportion to this run's."""
    return max(count * EXAMPLES // USUAL, 1)


def rows_with_every_value(sizes):
    """Indices into factors of these sizes. Each lap of a factor starts further on."""
    return [
        tuple((row + place * (row // size)) % size for place, size in enumerate(sizes))
        for row in range(max(sizes))
    ]


def rows_with_every_pair(sizes):
    """Indices in which each value of a factor meets each value of every other. Found greedily."""
    places = sorted(range(len(sizes)), key=lambda place: -sizes[place])
    unmet = dict.fromkeys(
        ((a, i), (b, j))
        for a, b in itertools.combinations(places, 2)
        for i, j in np.ndindex(sizes[a], sizes[b])
    )
    rows, uses = [], Counter()

    def merit(row, value):
        met = sum((other, value) in unmet or (value, other) in unmet for other in row.items())
        return met, -uses[value], zlib.crc32(f"{len(rows)} {value}".encode())

    while unmet:
        row = dict(next(iter(unmet)))
        for place in places:
            if place not in row:
                row[place] = max((merit(row, (place, i)), i) for i in range(sizes[place]))[1]
        for pair in itertools.combinations([(place, row[place]) for place in places], 2):
            unmet.pop(pair, None)
        uses.update(row.items())
        rows.append(tuple(row[place] for place in range(len(sizes))))
    return rows


def label(value):
    """A short id for a parameter."""
    if isinstance(value, dict) and "mode" in value:
        return "-".join(each if key == "mode" else key for key, each in value.items())
    value = value.func if isinstance(value, functools.partial) else value
    return getattr(value, "__name__", str(value))


def _repeated(test, hidden, fixture, repetitions):
    """A test that takes `fixture` in place of the hidden parameters, and runs several times.

    `repetitions` turns that fixture into a note for each run, and the values of those parameters.
    """

    @functools.wraps(test)
    def run(**arguments):
        for note, values in repetitions(arguments.pop(fixture)):
            try:
                test(**arguments, **values)
            except BaseException as failure:
                failure.add_note(str(note))
                raise

    names = [fixture, *(name for name in inspect.signature(test).parameters if name not in hidden)]
    kind = inspect.Parameter.KEYWORD_ONLY
    run.__signature__ = inspect.Signature([inspect.Parameter(name, kind) for name in names])
    return run


def covering(*marks, **factors):
    """Run a test so that every pair of values of two factors occurs, rather than their product.

    A factor is a keyword with its values, or a `parametrize` mark, whose several names then count
    as one factor. A short run has only every value, and an exhaustive one the product.

    pytest's own work for a test is as much as a small case's. So it sees one test for each value of
    the first factor, and a failure has a note that names the case.
    """
    choices = [
        [{names: v} if isinstance(names, str) else dict(zip(names, v, strict=True)) for v in values]
        for names, values in [*(mark.args for mark in marks), *factors.items()]
    ]
    sizes = [len(each) for each in choices]
    assert len(sizes) > 1 and all(sizes)
    if EXHAUSTIVE:
        rows = np.ndindex(*sizes)
    else:
        rows = rows_with_every_pair(sizes) if EXAMPLES >= USUAL else rows_with_every_value(sizes)
    groups = [[] for _ in choices[0]]
    for row in rows:
        case = {k: v for each, i in zip(choices, row, strict=True) for k, v in each[i].items()}
        groups[row[0]].append((case, case))
    ids = ["-".join(map(label, first.values())) for first in choices[0]]
    parametrize = pytest.mark.parametrize("cases", groups, ids=ids)
    return lambda test: parametrize(_repeated(test, case, "cases", iter))


def generator_for(request, draw=0):
    """It depends on the test and its parameters, but not on the CPU level."""
    name = request.node.name.replace(kernels.level, "")
    return np.random.default_rng([zlib.crc32(name.encode()), draw])


def seeded(count):
    """Run a test `count` times in the usual run, with another generator as its `rng` each time."""

    def draws(request):
        for draw in range(scaled(count)):
            yield f"in draw {draw}", {"rng": generator_for(request, draw)}

    return lambda test: _repeated(test, ["rng"], "request", draws)
