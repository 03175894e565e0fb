"""The kernels compiled for any CPU. Their stubs describe every level."""
