"""Serve each loaded library that an open block covers, and restore it when none does.

A server is a module with ``serve(module, undo)``. Before each change that it makes, it appends to
`undo` a step that reverses the change, and that may be run early or twice.
"""

import os
import sys
from collections.abc import Callable
from importlib import import_module
from operator import methodcaller
from types import ModuleType

from . import _tally, _workers
from ._blocks import LOCK, Blocks
from ._dynamo import untraced
from .startup.cann_ops_imports import MODELS, SERVERS, Watcher, attempt, server_of

Undo = list[Callable[[], object]]

_undo: dict[str, Undo] = {}  # By the name of the library's module.
_complete: set[str] = set()  # Those whose serving, or restoring, was not cut short.
_for_good = False  # Whether the switch is on for the rest of the process.


def _wanted(name: str) -> bool:
    return _for_good or EVERYTHING.count > 0 or (PYTORCH.count > 0 and name != "scipy.ndimage")


@untraced
def _serve(name: str) -> None:
    module = sys.modules.get(name)
    if module is None or name in _complete or not _wanted(name):
        return
    failure = attempt(_serve_afresh, name, module)
    if failure is not None:
        with LOCK:
            _restore(name)
            _complete.add(name)
        _tally.record(name, f"not served at all, since this version differs: {failure!r}")


def _serve_afresh(name: str, module: ModuleType) -> None:
    # Outside the lock, which a thread that is importing the same modules may be waiting for.
    server = import_module(f".{server_of(name)}", __package__)
    with LOCK:
        if _wanted(name) and name not in _complete:
            _restore(name)
            server.serve(module, _undo.setdefault(name, []))
            _complete.add(name)


def _restore(name: str) -> None:
    _complete.discard(name)
    steps = _undo.get(name, [])
    while steps:
        steps[-1]()
        steps.pop()
    _undo.pop(name, None)


def _serve_loaded() -> None:
    names = list(SERVERS)
    if "transformers" in sys.modules:
        names += filter(server_of, filter(methodcaller("startswith", MODELS), list(sys.modules)))
    for name in names:
        if not _is_importing(name):
            _serve(name)


def _is_importing(name: str) -> bool:
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False)


def _opened() -> None:
    with LOCK:
        if not _for_good and _WATCHER not in sys.meta_path:
            sys.meta_path.insert(0, _WATCHER)
    _serve_loaded()


def _closed() -> None:
    for name in reversed(list(_undo)):
        if not _wanted(name):
            _restore(name)
    if not (EVERYTHING.count or PYTORCH.count) and _WATCHER in sys.meta_path:
        sys.meta_path.remove(_WATCHER)


@untraced
def serve_for_good(name: str) -> None:
    """Serve a module that has just run, under the command."""
    global _for_good
    first, _for_good = not _for_good, True
    if first:
        _serve_loaded()
    _serve(name)


def install() -> None:
    """Turn the switch on for the rest of the process.

    It does what `accelerate` does, without a block to leave. In IPython or Jupyter,
    ``%load_ext cann_ops`` calls it. Calling it again does nothing.

    Examples
    --------
    >>> install()  # doctest: +SKIP
    """
    global _for_good
    EVERYTHING.__enter__()
    _for_good = True


def is_on_for_good() -> bool:
    return _for_good


def _after_fork() -> None:
    if EVERYTHING.count or _workers.under_command():
        _workers.limit_threads()


_WATCHER = Watcher(_serve)
EVERYTHING = Blocks(_opened, _closed)
PYTORCH = Blocks(_opened, _closed)

os.register_at_fork(after_in_child=_after_fork)
if _workers.under_command() and not _workers.is_main():
    _workers.limit_threads()
