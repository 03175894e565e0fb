"""Make a library's Python function call our handler before its own body runs.

The function object stays and only its code is replaced, so existing references see the patch. The
new code is the function's own source with a prologue. Its signature and defaults therefore hold,
and a call that is passed on runs in the same frame, with the same tracebacks and warnings.
"""

import ast
import inspect
import linecache
import warnings
import zlib
from collections.abc import Callable, Iterator
from functools import cache, lru_cache, partial
from inspect import CO_VARARGS, CO_VARKEYWORDS
from numbers import Number
from types import CodeType, FunctionType, SimpleNamespace
from typing import Any

from .state import Undo

NO_SOURCE = "not served at all, since its source is missing or has been edited"

# The NameError comes if another thread closes the block just as the call begins.
_PROLOGUE = """
try:
    __handler__ = {key}
except NameError:
    __result__ = ""
else:
    __result__ = __handler__({arguments})
if not isinstance(__result__, str):
    {served}
"""
_originals: dict[CodeType, CodeType] = {}  # By the code that has the prologue.


def parameters(function: FunctionType) -> tuple[str, ...]:
    """The names of all of a function's parameters, with "*" standing for *args and **kwargs."""
    code = function.__code__
    named = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
    return (*named, "*") if code.co_flags & (CO_VARARGS | CO_VARKEYWORDS) else named


def is_patched(function: FunctionType) -> bool:
    return "__handler__" in function.__code__.co_varnames


def prepend(
    function: FunctionType, handler: Callable[..., Any], undo: Undo,
    before: str = "", arguments: str = "",
) -> bool:  # fmt: skip
    """Make the function pass its named arguments, in order, to `handler`. False means failure.

    `before` may be the source of an expression. The handler then gets these `arguments` at the
    statement that has it, and its result stands for that expression's value.
    """
    original, namespace = function.__code__, function.__globals__
    key = f"__cann_ops_{original.co_name}_{original.co_firstlineno}__"
    arguments = arguments or ", ".join(name for name in parameters(function) if name != "*")
    code = _with_prologue(original, original.co_filename, key, arguments, before)
    if code is None:
        return False
    undo += partial(namespace.pop, key, None), partial(setattr, function, "__code__", original)
    namespace[key], function.__code__ = handler, code
    _originals[code] = original
    return True


def unpatched(function: FunctionType, **overrides: object) -> FunctionType:
    """Copy a function without our prologue, and with other values for these globals."""
    code = _originals.get(function.__code__, function.__code__)
    namespace = function.__globals__ | overrides
    copy = FunctionType(code, namespace, None, function.__defaults__, function.__closure__)
    copy.__kwdefaults__ = function.__kwdefaults__
    return copy


def fingerprint(function: object) -> str:
    """A digest of what a function's source says, apart from its docstring, comments and layout."""
    code = getattr(inspect.unwrap(function), "__code__", None)  # type: ignore[arg-type]
    return "" if code is None else _digest(_originals.get(code, code))


def strict_copy(function: FunctionType) -> Callable[..., Any]:
    """Copy a function for a probe. The copy raises where the original would warn.

    ``catch_warnings`` would disturb other threads, and make Python repeat earlier warnings.
    """

    def warn(message: object, *args: object, **kwargs: object) -> None:
        raise Warning(message)

    overrides = {"warn": warn, "warnings": SimpleNamespace(**vars(warnings) | {"warn": warn})}
    return lambda *args, **kwargs: unpatched(function, **overrides)(*args, **kwargs)


def _definition(original: CodeType) -> tuple[ast.Module, ast.FunctionDef] | None:
    """Parse a function, unless its source is missing or is not what was loaded."""
    line = original.co_firstlineno
    # Drop the other definitions, for speed. Imports must stay, since they affect the bytecode.
    definitions = ast.FunctionDef, ast.ClassDef
    body = [
        node
        for node in _parse(original.co_filename).body
        if not isinstance(node, definitions) or _first_line(node) <= line <= (node.end_lineno or 0)
    ]
    module = ast.Module(body, [])
    if _compiled(module, original) == original:
        for node in ast.walk(module):
            if isinstance(node, ast.FunctionDef) and _first_line(node) == line:
                return module, node
    return None


@cache
def _digest(original: CodeType) -> str:
    found = _definition(original)
    if found is None:
        return ""
    definition = found[1]
    parts = definition.args, *definition.body[ast.get_docstring(definition) is not None :]
    # Unlike ast.dump, this is the same in every version of Python.
    words = [
        (type(node).__name__, [v for _, v in ast.iter_fields(node) if isinstance(v, str | Number)])
        for part in parts
        for node in ast.walk(part)
    ]
    return f"{zlib.crc32(repr(words).encode()):08x}"


@cache
def _with_prologue(
    original: CodeType, file: str, key: str, arguments: str, before: str
) -> CodeType | None:
    """`file` is only for the cache, since code objects from different files may be equal."""
    found = _definition(original)
    if found is None:
        return None
    module, definition = found
    body, at = definition.body, int(ast.get_docstring(definition) is not None)
    line, served = definition.lineno, "return __result__"
    if before:
        place = _statement_with(definition, before)
        if place is None:
            return None
        body, at = place
        line, served = body[at].lineno, ast.unparse(body[at]).replace(before, "__result__")
    added = ast.parse(_PROLOGUE.format(key=key, arguments=arguments, served=served)).body
    for node in ast.walk(ast.Module(added, [])):
        vars(node).update(lineno=line, end_lineno=line, col_offset=0, end_col_offset=0)
    own = body.copy()
    try:
        vars(added[-1])["orelse"], body[at : at + bool(before)] = own[at : at + bool(before)], added
        return _compiled(module, original)
    finally:
        body[:] = own


def _statement_with(definition: ast.FunctionDef, source: str) -> tuple[list[ast.stmt], int] | None:
    for node in ast.walk(definition):
        for body in filter(lambda field: isinstance(field, list), vars(node).values()):
            for at, each in enumerate(body):
                if isinstance(each, ast.Assign | ast.Return) and source in ast.unparse(each):
                    return body, at
    return None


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
