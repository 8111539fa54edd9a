"""Benchmarks of the running service, on generated graphs. Each prints a ratio from one run."""
