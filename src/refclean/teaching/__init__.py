"""Teaching: the workshop folder, its scores, and the workbench for a class."""
