"""HoloViews figures, as functions of a result."""
