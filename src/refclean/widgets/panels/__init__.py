"""The panels of the workbench, one a file. They share nothing but the state."""
