"""Python imports this as it starts, in every process under ``python -m cann_ops``.

A child may be a Python of any version, so this file uses no recent syntax.
"""

import os
import sys

# On Windows the command cannot know the program's process id, so the first Python takes the part.
if os.environ.get("CANN_OPS_SWITCH") == "first":
    os.environ["CANN_OPS_SWITCH"] = str(os.getpid())
if sys.version_info >= (3, 11):  # noqa: UP036
    __import__("cann_ops_imports").serve_on_import("cann_ops._switch.loader")
    __import__("cann_ops_report").print_at_exit(os.environ.get("CANN_OPS_REPORT", ""))

# Run the sitecustomize that this one shadows. If there is none, `site` ignores the ImportError.
_here = os.path.dirname(os.path.abspath(__file__))
sys.path[:] = [entry for entry in sys.path if os.path.abspath(entry) != _here]
_this = sys.modules.pop("sitecustomize")  # The reference keeps this module alive while it runs.
__import__("sitecustomize")
