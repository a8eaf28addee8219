"""Sample data and simulators."""
