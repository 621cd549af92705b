"""Backends that maximise the reward earned."""
