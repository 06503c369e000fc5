"""Design matrices, factorisations and preconditioners."""
