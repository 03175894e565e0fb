# The element types of a kernel that takes floats only.

ctypedef fused stored:
    half
    bfloat
    float
    double
