"""Cubes, reference polygons and stacks: reading and checking."""
