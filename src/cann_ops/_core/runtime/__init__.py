"""What the machine offers: its CPU level and its threads."""

from . import status  # noqa: F401  (it must look at the process before `machine` is loaded)
