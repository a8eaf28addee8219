"""Decisions, rounds, the review file and its export."""
