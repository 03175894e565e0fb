"""Whole programs with and without ``python -m cann_ops``, and what a small call costs under it."""
