"""A whole study from one file, and its report."""
