"""The tree builder and the estimators over it."""
