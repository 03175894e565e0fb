"""Checks of the caller's arguments, and rewrites of input that the kernels cannot take as it is."""
