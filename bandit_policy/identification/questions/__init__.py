"""Stopping rules and lower bounds, as functions of each arm's trials and mean."""
