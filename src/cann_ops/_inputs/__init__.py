"""From a caller's arguments to what the kernels take: checks, and rewrites of awkward input."""
