"""From point clouds to feature cubes."""
