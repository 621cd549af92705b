"""Sampling rules. Each returns the shares of the next pulls, so that rewards may come late."""
