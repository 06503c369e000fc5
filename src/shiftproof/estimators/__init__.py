"""Thin scikit-learn wrappers around the solvers."""
