"""Optimisers: each maximises a function over a box from a budget of evaluations."""
