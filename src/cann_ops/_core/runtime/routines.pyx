"""The copies and casts that all kernels share. The `strided` kernel registers its level's own.

Compiling them into every kernel would add a sixth to the build's time.
"""
