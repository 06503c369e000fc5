"""Exact and entropic Wasserstein duals, and their worst-case distributions."""
