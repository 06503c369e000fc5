"""Test problems, and checks of fitted estimators against the `reference` package."""
