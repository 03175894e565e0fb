"""Imports point down only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import cann_ops

ROOT = Path(cann_ops.__file__).parent
MAY_USE = {
    "_core": set(),
    "tensor": {"_core"},
    "tensor_util": {"_core", "tensor"},
    "ops": {"_core", "tensor"},
    "acl": {"_core", "tensor", "ops"},
    "ndimage": {"_core", "tensor", "ops"},
    "dask": {"_core", "tensor", "ops"},
    "torch": {"_core", "tensor", "ops", "_switch"},  # for accelerate(), which is the switch's
    "_switch": {"_core", "ops", "ndimage", "torch"},
    "__main__": {"_switch", "__version__"},
    "__init__": {"_core", "tensor", "ops", "_switch"},
}


def imported_names(path):
    package = ".".join(["cann_ops", *path.relative_to(ROOT).parts[:-1]])
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


@pytest.mark.parametrize("path", sorted(ROOT.rglob("*.py")), ids=lambda p: str(p.relative_to(ROOT)))
def test_a_module_uses_only_layers_below_it(path):
    layer = path.relative_to(ROOT).parts[0].removesuffix(".py")
    # The package's own namespace is the array functions, so it counts as ops.
    used = {
        f"{name}.ops".split(".")[1]
        for name in imported_names(path)
        if name.split(".")[0] == "cann_ops"
    }
    assert used <= MAY_USE[layer] | {layer}
