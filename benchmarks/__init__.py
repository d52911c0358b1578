"""Measurements of speed and strength, each run as `python -m benchmarks.NAME`."""
