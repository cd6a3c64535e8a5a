"""Finds the stretches of time in which a share of rows has moved. It knows only arrays of numbers.

The arrays have the axes group, slice and period. A group is one class, or one quantile of the
scores. Two things make a share vary though nothing is wrong: sampling, and real differences between
periods. The standard deviation of the second, in log-odds, is called the dispersion.
"""
