"""The daemon over HTTP: decisions, figures, metrics and the status page."""
