"""Linear models that minimise the worst-case risk over a Wasserstein ball."""
