"""Faults to plant in the ensembles and their oracle games."""

from planted.fault import Fault

FAULTS = [
    Fault(
        "a wrong step size in equation 11",
        "minimax/games.py",
        "/ rounds) / bound",
        "/ rounds) * bound",
        "minimax/test_games.py",
    ),
    Fault(
        "oracle weights without the scales",
        "minimax/games.py",
        "target_weights = adversary / self.scales",
        "target_weights = adversary",
        "minimax/test_games.py",
    ),
    Fault(
        "an ensemble that averages its members equally",
        "estimators/_ensemble_base.py",
        "np.average(responses, axis=0, weights=self.weights_)",
        "np.average(responses, axis=0)",
        "estimators/test_ensemble.py",
    ),
    Fault(
        "an understated gap: games",
        "minimax/games.py",
        "max(self.objective - self.lower_bound, 0.0)",
        "max(self.objective - self.lower_bound, 0.0) / 10",
        "minimax/test_games.py",
    ),
]
