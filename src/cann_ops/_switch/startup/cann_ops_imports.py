"""Notice when a program has imported a module that we serve."""

from __future__ import annotations

import sys
from _thread import get_ident

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

# A module of theirs, and the module of `_switch` that serves it.
SERVERS = {
    "scipy.ndimage": "_scipy",
    "torch": "_torch",
    "torchvision": "_torchvision",
    "torch._inductor.compile_fx": "_inductor",
}
MODELS = "transformers.models."


def server_of(name: str) -> str | None:
    if name.startswith(MODELS) and ".modeling_" in name:
        return "_transformers"
    return SERVERS.get(name)


def attempt(function: Callable[..., Any], *args: object) -> Any:
    """Call a function that relies on another library, and return its result or its exception.

    A library that is too old or has changed fails every time. An exception that does not come
    again was not the library's but the program's own, as from a signal handler, and is raised.
    """
    try:
        return function(*args)
    except Exception as first:
        try:
            function(*args)
        except type(first):
            return first
        raise


class Watcher:
    """A finder for ``sys.meta_path`` that calls `loaded(name)` once a served module has run."""

    def __init__(self, loaded: Callable[[str], None]) -> None:
        self._loaded = loaded
        self._asking: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Another finder may, like this one, ask all the rest.
        if server_of(name) is None or (question := (get_ident(), name)) in self._asking:
            return None
        try:
            self._asking.add(question)
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._asking.discard(question)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._loaded)  # type: ignore[assignment]
        return spec


class _Loader:
    """Stands in for a module's loader until the module runs."""

    def __init__(self, spec: ModuleSpec, loaded: Callable[[str], None]) -> None:
        self._loader: Any = spec.loader
        self._spec, self._loaded = spec, loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(self._spec.name)


def serve_on_import() -> None:
    """Leave cann_ops, and so NumPy, unloaded until the program has a use for it."""
    sys.meta_path.insert(0, Watcher(_serve_for_good))


def _serve_for_good(name: str) -> None:
    # A child may belong to another environment, where cann_ops is absent or cannot be imported.
    libraries = attempt(__import__, "cann_ops._switch._libraries", None, None, ["serve_for_good"])
    if not isinstance(libraries, Exception):
        libraries.serve_for_good(name)
