"""Benchmarks against peer libraries. Run them with ``python -m benchmarks``."""
