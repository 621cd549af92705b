"""Policies played against known arms, to compare what they lose."""
