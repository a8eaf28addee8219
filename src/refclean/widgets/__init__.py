"""The workbench: it shows a review and calls it, and owns no decisions."""
