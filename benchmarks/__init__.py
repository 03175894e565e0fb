"""Benchmarks. `workloads` holds the one table that the commands and the asv suite read."""
