"""Generated least-squares problems on a few atoms, and their risks by direct summation."""

import numpy as np
from hypothesis import strategies as st

from shiftproof.replication.mro._instances import make_constant_instance, restrict_to_grid
from shiftproof.replication.mro._sampling import Sample

GRID = np.linspace(0, 1, 101)
unit = st.floats(0, 1)


@st.composite
def samples(draw, finite=False):
    """Labels in [0, 1], up to three weights of mean 1, and a sample that may miss some atoms."""
    size = draw(st.integers(2, 5))

    def draw_integers(low, high):
        return np.array(draw(st.lists(st.integers(low, high), min_size=size, max_size=size)))

    mass = draw_integers(1, 9)
    mass = mass / mass.sum()
    targets = [draw_integers(0, 9) + np.eye(size)[k % size] for k in range(draw(st.integers(1, 3)))]
    weights = [target / target.sum() / mass for target in targets]
    instance = make_constant_instance(mass, draw_integers(0, 20) / 20, weights)
    counts = draw_integers(0, 30) + np.eye(size, dtype=int)[0]
    return Sample(restrict_to_grid(instance) if finite else instance, counts.sum(), counts)


def compute_risk_table(instance, points=GRID):
    """Return R_w(f), with a row for each weight."""
    return (instance.weights * instance.mass) @ (instance.y[:, None] - points) ** 2


def compute_risk_errors(sample):
    """Return the empirical risks minus the true ones."""
    empirical_mass = sample.instance.weights * sample.counts / sample.n
    return empirical_mass @ (sample.instance.y[:, None] - GRID) ** 2 - compute_risk_table(
        sample.instance
    )
