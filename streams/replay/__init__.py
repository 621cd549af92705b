"""Runs the engine over finished logs, and reports what the daemon would have found."""
