"""Planners and optimisers as policy backends."""
