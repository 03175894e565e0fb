"""The operators, all private: `cann_ops` has their public names.

Each has a `plan`, a pure function of shapes, types and attributes that does the checking, and a
`run`, which takes NumPy arrays that agree with a plan. The array function is one after the other.
"""
