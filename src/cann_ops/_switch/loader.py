"""Apply a backend to each imported library that the switch covers, and undo it afterwards.

Backends are loaded by name, from `BACKENDS`, and only once the program has imported their library.
"""

import sys
from importlib import import_module
from operator import methodcaller
from types import ModuleType

from .._core import register_at_fork
from . import report, state, workers
from .dynamo import never_compile
from .startup.cann_ops_imports import BACKENDS, MODELS, ImportHook, attempt, backend_of
from .state import EVERYTHING, LOCK, PYTORCH, Undo

_undo: dict[str, Undo] = {}  # By the name of the library's module.
_complete: set[str] = set()  # The modules whose backend has been applied in full, or has failed.


def _wanted(name: str) -> bool:
    on_pytorch = name.startswith(("torch", MODELS))
    return state.permanent or bool(EVERYTHING.count or (PYTORCH.count and on_pytorch))


@never_compile
def _serve(name: str) -> None:
    module = sys.modules.get(name)
    if module is None or name in _complete or not _wanted(name):
        return
    failure = attempt(_apply_backend, name, module)
    if failure is not None:
        with LOCK:
            _restore(name)
            _complete.add(name)
        report.record(name, f"not served at all, since this version differs: {failure!r}")


def _apply_backend(name: str, module: ModuleType) -> None:
    # Import without the lock: a thread that is importing the same modules may be waiting for it.
    backend = import_module(f".backends.{backend_of(name)}", __package__)
    with LOCK:
        if _wanted(name) and name not in _complete:
            _restore(name)
            backend.serve(module, _undo.setdefault(name, []))
            _complete.add(name)


def _restore(name: str) -> None:
    _complete.discard(name)
    steps = _undo.get(name, [])
    while steps:
        steps[-1]()
        steps.pop()
    _undo.pop(name, None)


def _serve_loaded() -> None:
    names = list(BACKENDS)
    if "transformers" in sys.modules:
        names += filter(backend_of, filter(methodcaller("startswith", MODELS), list(sys.modules)))
    for name in names:
        if not _is_importing(name):
            _serve(name)


def _is_importing(name: str) -> bool:
    return getattr(getattr(sys.modules.get(name), "__spec__", None), "_initializing", False)


def on_open() -> None:
    with LOCK:
        if not state.permanent and _HOOK not in sys.meta_path:
            sys.meta_path.insert(0, _HOOK)
    _serve_loaded()


def on_close() -> None:
    for name in reversed(list(_undo)):
        if not _wanted(name):
            _restore(name)
    if not (EVERYTHING.count or PYTORCH.count) and _HOOK in sys.meta_path:
        sys.meta_path.remove(_HOOK)


@never_compile
def serve_permanently(name: str) -> None:
    """Serve a module that has just been imported under ``python -m cann_ops``."""
    first, state.permanent = not state.permanent, True
    if first:
        _serve_loaded()
    _serve(name)


def _after_fork() -> None:
    if EVERYTHING.count or workers.under_command():
        workers.limit_threads()


_HOOK = ImportHook(_serve)

register_at_fork(after_in_child=_after_fork)
if workers.under_command() and not workers.is_main():
    workers.limit_threads()
