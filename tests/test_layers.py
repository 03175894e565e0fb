"""Imports point down only."""

import ast
from importlib.util import resolve_name
from pathlib import Path

import pytest

import cann_ops

ROOT = Path(cann_ops.__file__).parent
BELOW_OPS = {"_core", "_foreign", "tensor", "_inputs", "_chunked"}
MAY_USE = {
    "_core": set(),
    "_foreign": {"_core"},
    "tensor": {"_core", "_foreign"},
    "tensor_util": {"_core", "_foreign", "tensor"},
    "_inputs": {"_core", "_foreign", "tensor"},
    "_chunked": {"_core", "_foreign", "_inputs"},
    "ops": BELOW_OPS,
    "acl": {*BELOW_OPS, "ops"},
    "ndimage": {*BELOW_OPS, "ops"},
    "dask": {*BELOW_OPS, "ops"},
    "torch": {*BELOW_OPS, "ops", "_switch"},  # for accelerate(), which is the switch's
    "_switch": {"_core", "_inputs", "ops", "ndimage", "torch"},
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
