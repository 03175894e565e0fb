"""Python imports this as it starts, in every process under ``python -m cann_ops``.

A child may be a Python of any version, so the syntax here is the plainest.
"""

import os
import sys

if sys.version_info >= (3, 11):  # noqa: UP036
    __import__("cann_ops_imports").serve_on_import()
    __import__("cann_ops_report").print_at_exit()

# Step aside for the module that this one hides. If there is none, `site` expects the ImportError.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_this = sys.modules.pop("sitecustomize")
__import__("sitecustomize")
