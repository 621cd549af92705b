"""Planners: each chooses a first move from a budget of simulator calls."""
