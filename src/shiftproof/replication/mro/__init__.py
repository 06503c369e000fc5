"""The claims of Agarwal and Zhang's paper on minimax regret optimisation."""
