"""Optimisation algorithms that the three families of solvers share."""
