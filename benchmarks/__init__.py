"""Measurements, each a module with `run() -> dict`. `python -m benchmarks` runs them and writes the results."""
