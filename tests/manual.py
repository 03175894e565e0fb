"""Runs the code in the README, the docs and the docstrings."""

import doctest
import re
from importlib import import_module
from pathlib import Path

ROOT = Path(__file__).parent.parent


def code_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def needs_torch(page):
    imports = r"^\s*(from|import) .*\b(torch|torchvision|transformers|monai)\b"
    return any(re.search(imports, block, re.MULTILINE) for block in code_of(page))


def pages(with_torch):
    """The pages with code, of those that need PyTorch or of those that do not."""
    return [
        page
        for page in [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
        if code_of(page) and needs_torch(page) == with_torch
    ]


def run_page(page):
    namespace = {"__name__": "__main__"}
    for number, block in enumerate(code_of(page), 1):
        exec(compile(block, f"{page.name}, block {number}", "exec"), namespace)


def run_docstrings(module_name):
    """Return how many examples of the module's public names failed, and how many there are."""
    module, runner = import_module(module_name), doctest.DocTestRunner()
    for name in module.__all__:
        value = getattr(module, name)
        if callable(value) and hasattr(value, "__module__"):
            home = import_module(value.__module__)
            for test in doctest.DocTestFinder().find(value, name, False, dict(vars(home))):
                runner.run(test)
    return runner.summarize()
