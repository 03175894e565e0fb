"""Stubs for the kernels, which are compiled into one package for each CPU level."""
