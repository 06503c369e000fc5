"""Entropically regularised Wasserstein-robust linear models on R^d, fitted without sampling."""
