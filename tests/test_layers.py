"""Imports point down only and form no cycle, and the tests keep the shape that tools rely on."""

import ast
import sys
from collections import Counter
from functools import cache
from graphlib import CycleError, TopologicalSorter
from importlib.util import resolve_name
from pathlib import Path

import pytest

import cann_ops
from cann_ops._switch.startup.cann_ops_imports import BACKENDS

ROOT = Path(cann_ops.__file__).parent
TESTS = Path(__file__).parent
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


def layer_of(path):
    return path.relative_to(ROOT).parts[0].removesuffix(".py")


def modules_under(root):
    return {
        ".".join(path.relative_to(root.parent).with_suffix("").parts).removesuffix(
            ".__init__"
        ): path
        for path in sorted(root.rglob("*.py"))
    }


@cache
def imported_names(path, root):
    """Those in functions too."""
    package, names = ".".join(path.relative_to(root.parent).parts[:-1]), []
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            names += [alias.name for alias in node.names]
        elif isinstance(node, ast.ImportFrom):
            module = resolve_name("." * node.level + (node.module or ""), package)
            names += [f"{module}.{alias.name}" for alias in node.names]
    return names


def imports_among(modules, root):
    """For each of the modules, those that it imports, or imports a name from.

    A compiled module is not among them, and importing it takes no name from its package.
    """
    compiled = {
        ".".join([*path.relative_to(root.parent).parts[:-1], path.name.split(".")[0]])
        for path in root.rglob("*.pyi")
    }
    return {
        module: {
            name if name in modules else name.rpartition(".")[0]
            for name in imported_names(path, root)
            if name not in compiled
        }
        & modules.keys()
        for module, path in modules.items()
    }


@pytest.mark.parametrize("layer", sorted({layer_of(path) for path in ROOT.rglob("*.py")}))
def test_a_layer_uses_only_those_below_it(layer):
    for path in filter(lambda path: layer_of(path) == layer, ROOT.rglob("*.py")):
        # The package's own namespace is the array functions, so it counts as ops.
        used = {
            f"{name}.ops".split(".")[1]
            for name in imported_names(path, ROOT)
            if name.split(".")[0] == "cann_ops"
        }
        assert used <= MAY_USE[layer] | {layer}, path


def assert_no_cycle(graph):
    try:
        TopologicalSorter(graph).prepare()
    except CycleError as error:
        pytest.fail(" imports ".join(reversed(error.args[1])))


def test_no_folder_has_an_import_cycle():
    graph = imports_among(modules_under(ROOT), ROOT)
    assert_no_cycle(graph)
    # These are imported by name, and only once the package itself is complete.
    backends = {f"cann_ops._switch.backends.{n}" for n in (*BACKENDS.values(), "transformers")}
    assert backends <= set(graph)
    graph["cann_ops._switch.loader"] |= backends
    assert_no_cycle(graph | {"cann_ops": set()})


def test_a_cycle_is_found(tmp_path):
    for name, source in ("a", "from .b import f"), ("b", "def f():\n    from . import a"):
        (tmp_path / f"{name}.py").write_text(source)
    with pytest.raises(pytest.fail.Exception, match=r"\.a imports .*\.b"):
        assert_no_cycle(imports_among(modules_under(tmp_path), tmp_path))


def test_the_kernel_tests_import_only_what_the_neon_check_installs():
    installed = {"hypothesis", "ml_dtypes", "numpy", "pytest", "scipy", "threadpoolctl"}
    modules = modules_under(TESTS)
    waiting = [
        name
        for name, path in modules.items()
        if not name.startswith(("tests.torch", "tests.stores"))
        and (path.name == "conftest.py" or "pytest.mark.kernels" in path.read_text())
    ]
    seen = set(waiting)
    while waiting:
        path = modules[waiting.pop()]
        for name in imported_names(path, TESTS):
            assert name.split(".")[0] in {
                *installed,
                *sys.stdlib_module_names,
                "cann_ops",
                "tests",
            }, path
            assert name.split(".")[:2] not in (["cann_ops", "dask"], ["cann_ops", "torch"]), path
            found = {name, name.rpartition(".")[0]} & modules.keys() - seen
            waiting += found
            seen |= found


def test_no_folder_of_tests_is_crowded():
    counts = Counter(path.parent for path in TESTS.rglob("*") if path.suffix in (".py", ".txt"))
    assert max(counts.values()) <= 18, counts.most_common(1)
