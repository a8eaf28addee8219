"""Splits, accuracy and the comparison with random removal."""
