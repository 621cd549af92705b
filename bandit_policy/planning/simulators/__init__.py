"""What planners plan on: model files, which run compiled, and Python functions."""
