"""Worst-case means and linear fits over CVaR, KL and Cressie-Read balls of weights."""
