"""Transforms that turn one cube into another."""
