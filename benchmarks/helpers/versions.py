"""A row's version, by which asv knows which of its old results still compare."""

import ast
import hashlib
import inspect
import re
import sys
from functools import cache


@cache
def _code(definition):
    """Its source, less comments and layout, and the things of ours that it names."""
    source = ast.unparse(ast.parse(inspect.getsource(definition)))
    scope, named = vars(sys.modules[definition.__module__]), []
    for name, member in re.findall(r"(?<![\w.])(\w+)(?:\.(\w+))?", source):
        value = scope.get(name)
        if inspect.ismodule(value):
            value = (
                getattr(value, member, None) if value.__name__.startswith("benchmarks") else None
            )
        if callable(value) and not value.__module__.startswith("benchmarks"):
            continue
        named.append(value)
    return source, named


def _describe(value, seen):
    if not callable(value):
        return "" if value is None else repr(value)
    if value in seen:
        return value.__name__
    seen.add(value)
    source, named = _code(value)
    return source + "".join(_describe(each, seen) for each in named)


def version_of(make):
    """A hash of a row's arguments, and of the code that makes its inputs and its call."""
    seen = set()
    parts = [f"{name}={_describe(v, seen)}" for name, v in sorted(make.keywords.items())]
    return hashlib.sha256("".join([_describe(make.func, seen), *parts]).encode()).hexdigest()
