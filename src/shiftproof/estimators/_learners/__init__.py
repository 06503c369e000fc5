"""Any scikit-learn estimator as the weighted-ERM oracle of an ensemble's game."""
