"""Make a library's Python function call our handler before its own body runs.

The function object stays and only its code is replaced, so existing references see the patch. The
new code is the function's own source with a prologue. Its signature and defaults therefore hold,
and a call that is passed on runs in the same frame, with the same tracebacks and warnings.
"""

import ast
import linecache
import warnings
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from inspect import CO_VARARGS, CO_VARKEYWORDS
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from .state import Undo

NO_SOURCE = "not served at all, since its source is missing or has been edited"

# The NameError comes if another thread closes the block just as the call begins.
_PROLOGUE = """
try:
    __handler__ = {key}
except NameError:
    pass
else:
    __result__ = __handler__({arguments})
    if not isinstance(__result__, str):
        return __result__
"""


def parameters(function: FunctionType) -> tuple[str, ...]:
    """The names of all of a function's parameters, with "*" standing for *args and **kwargs."""
    code = function.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return (*named, "*") if code.co_flags & (CO_VARARGS | CO_VARKEYWORDS) else named


def is_patched(function: FunctionType) -> bool:
    return "__handler__" in function.__code__.co_varnames


def prepend(function: FunctionType, handler: Callable[..., Any], undo: Undo) -> bool:
    """Make the function pass its named arguments, in order, to `handler`. False means failure."""
    original, namespace = function.__code__, function.__globals__
    key = f"__cann_ops_{original.co_name}_{original.co_firstlineno}__"
    arguments = ", ".join(name for name in parameters(function) if name != "*")
    code = _with_prologue(original, original.co_filename, key, arguments)
    if code is None:
        return False
    undo += partial(namespace.pop, key, None), partial(setattr, function, "__code__", original)
    namespace[key], function.__code__ = handler, code
    return True


def strict_copy(function: FunctionType) -> Callable[..., Any]:
    """Copy an unpatched function for a probe. The copy raises where the original would warn.

    ``catch_warnings`` would disturb other threads, and make Python repeat earlier warnings.
    """

    def warn(message: object, *args: object, **kwargs: object) -> None:
        raise Warning(message)

    code, namespace = function.__code__, function.__globals__
    defaults, keywords, cells = function.__defaults__, function.__kwdefaults__, function.__closure__
    overrides = {"warn": warn, "warnings": SimpleNamespace(**vars(warnings) | {"warn": warn})}

    def call(*args: object, **kwargs: object) -> Any:
        copy = FunctionType(code, namespace | overrides, None, defaults, cells)
        copy.__kwdefaults__ = keywords
        return copy(*args, **kwargs)

    return call


@cache
def _with_prologue(original: CodeType, file: str, key: str, arguments: str) -> CodeType | None:
    """Recompile a function, unless its source is missing or is not what was loaded."""
    line = original.co_firstlineno
    # Drop the other definitions, for speed. Imports must stay, since they affect the bytecode.
    definitions = ast.FunctionDef, ast.ClassDef
    body = [
        node
        for node in _parse(file).body
        if not isinstance(node, definitions) or _first_line(node) <= line <= (node.end_lineno or 0)
    ]
    module = ast.Module(body, [])
    if _compiled(module, original) != original:
        return None
    definition = next(
        (n for n in ast.walk(module) if isinstance(n, ast.FunctionDef) and _first_line(n) == line),
        None,
    )
    if definition is None:
        return None
    prologue = ast.parse(_PROLOGUE.format(key=key, arguments=arguments))
    for node in ast.walk(prologue):
        vars(node).update(lineno=definition.lineno, end_lineno=definition.lineno)
        vars(node).update(col_offset=0, end_col_offset=0)
    own, start = definition.body, int(ast.get_docstring(definition) is not None)
    try:
        definition.body = [*own[:start], *prologue.body, *own[start:]]
        return _compiled(module, original)
    finally:
        definition.body = own


@lru_cache(maxsize=1)
def _parse(file: str) -> ast.Module:
    try:
        return ast.parse("".join(linecache.getlines(file)))
    except SyntaxError:
        return ast.Module([], [])


def _first_line(node: ast.FunctionDef | ast.ClassDef) -> int:
    return min(part.lineno for part in [node, *node.decorator_list])


def _compiled(module: ast.Module, like: CodeType) -> CodeType | None:
    codes = _nested(compile(module, like.co_filename, "exec", dont_inherit=True))
    place = like.co_qualname, like.co_firstlineno
    return next((code for code in codes if (code.co_qualname, code.co_firstlineno) == place), None)


def _nested(code: CodeType) -> Iterator[CodeType]:
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield constant
            yield from _nested(constant)
