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

# Each library's module, and its backend in `_switch/backends`.
BACKENDS = {
    "scipy.ndimage": "scipy",
    "PIL.Image": "pillow",
    "batchgenerators.augmentations.utils": "nnunet",
    "nnunetv2.preprocessing.resampling.default_resampling": "nnunet",
    "nnunetv2.inference.export_prediction": "nnunet",
    "torch": "torch",
    "torchvision": "torchvision",
    "torch._inductor.compile_fx": "inductor",
}
MODELS = "transformers.models."


def backend_of(name: str) -> str | None:
    if name.startswith(MODELS) and ".modeling_" in name:
        return "transformers"
    return BACKENDS.get(name)


def attempt(function: Callable[..., Any], *args: object) -> Any:
    """Call a function that relies on another library, and return its result or its exception.

    A library that is too old or has changed fails every time, so a failed call is repeated. An
    exception that does not recur was the program's own, as from a signal handler, and is raised.
    """
    try:
        return function(*args)
    except Exception as first:
        try:
            function(*args)
        except type(first):
            return first
        raise


class ImportHook:
    """A ``sys.meta_path`` finder that calls `loaded(name)` once a served module is imported."""

    def __init__(self, loaded: Callable[[str], None]) -> None:
        self._loaded = loaded
        self._pending: set[tuple[int, str]] = set()

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        # Guard against recursion: another finder may, like this one, delegate to all the others.
        if backend_of(name) is None or (request := (get_ident(), name)) in self._pending:
            return None
        try:
            self._pending.add(request)
            finders = [finder for finder in sys.meta_path if hasattr(finder, "find_spec")]
            spec = next(filter(None, (f.find_spec(name, path, target) for f in finders)), None)
        finally:
            self._pending.discard(request)
        if spec is not None and hasattr(spec.loader, "exec_module"):
            spec.loader = _Loader(spec, self._loaded)  # type: ignore[assignment]
        return spec


class _Loader:
    """Wraps a module's loader, and puts the original back just before the module runs."""

    def __init__(self, spec: ModuleSpec, loaded: Callable[[str], None]) -> None:
        self._loader: Any = spec.loader
        self._spec, self._loaded = spec, loaded

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "_loader"), name)

    def exec_module(self, module: ModuleType) -> None:
        module.__loader__ = self._spec.loader = self._loader
        self._loader.exec_module(module)
        self._loaded(self._spec.name)


def serve_on_import(loader_name: str) -> None:
    """Import the switch's loader, and with it NumPy, only when the program imports a library."""

    def serve(name: str) -> None:
        # A child may belong to another environment, where cann_ops is absent or cannot be imported.
        loader = attempt(__import__, loader_name, None, None, ["serve_permanently"])
        if not isinstance(loader, Exception):
            loader.serve_permanently(name)

    sys.meta_path.insert(0, ImportHook(serve))
