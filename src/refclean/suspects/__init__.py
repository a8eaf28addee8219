"""Layouts and rankings that point at doubtful polygons."""
