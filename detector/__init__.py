"""The exact incremental Bernoulli GLR change test."""
