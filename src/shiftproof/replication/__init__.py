"""The experiments: one module for each claim or study, and the machinery that runs them."""
