"""Trained models and the maps they make."""
