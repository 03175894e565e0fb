"""The operators. They are private here, and exported by `cann_ops`.

Most have a `plan`, a pure function of shapes, types and attributes that does the checking, and a
`run`, which takes NumPy arrays that match the plan. warp and resize use _core/plan instead.
"""
