"""Observed rewards, expected rewards and traffic over event time, for charts.

`rings` has the layout and the kernels, `store` decides which arms have a series, and `reading`
cuts a span of time into steps.
"""
