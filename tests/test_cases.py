"""The choice of cases leaves out nothing that it promises."""

import inspect
import itertools
import math

import pytest

from tests.cases import covering, rows_with_every_pair, rows_with_every_value

some_sizes = pytest.mark.parametrize("sizes", [(3, 5), (2, 6, 7, 13), (4, 1, 4, 4, 2)], ids=str)


@some_sizes
def test_every_value_occurs(sizes):
    columns = zip(*rows_with_every_value(sizes), strict=True)
    assert [set(column) for column in columns] == [set(range(size)) for size in sizes]


@some_sizes
def test_every_pair_occurs_in_few_rows(sizes):
    rows = rows_with_every_pair(sizes)
    for a, b in itertools.combinations(range(len(sizes)), 2):
        assert len({(row[a], row[b]) for row in rows}) == sizes[a] * sizes[b]
    assert len(rows) <= 1.5 * math.prod(sorted(sizes)[-2:])


def test_a_covered_test_meets_every_value_and_a_failure_names_its_case():
    seen = []

    @covering(pytest.mark.parametrize(("a", "b"), [(1, 2), (3, 4)]), c="xyz")
    def test(a, b, c, fixture):
        seen.append((a, b, c))
        assert fixture

    assert list(inspect.signature(test).parameters) == ["cases", "fixture"]
    groups = test.pytestmark[0].args[1]
    for cases in groups:
        test(cases=cases, fixture=True)
    assert [set(column) for column in zip(*seen, strict=True)] == [{1, 3}, {2, 4}, set("xyz")]
    with pytest.raises(AssertionError, match="'a': 3, 'b': 4"):
        test(cases=groups[1], fixture=False)
