"""The kernels compiled for AVX2, FMA and F16C. Only x86-64 builds have them."""
