"""The folder that ``python -m cann_ops`` puts on ``PYTHONPATH``.

Its modules run before the program does, as top-level modules, so they import only what Python has
already loaded. The package imports them too, under their full names.
"""
