"""The paper's algorithm against its guarantee, and against the library's solvers."""

from collections.abc import Mapping

import numpy as np
from matplotlib.figure import Figure

from shiftproof.plots import style
from shiftproof.replication.experiment import Outcome
from shiftproof.replication.mro import _games as games
from shiftproof.replication.mro.prop11 import ROUNDS, compute_error_bound

TITLE = "Computing the estimator"
CAPTION = (
    "(a) In the finite and the convex counterexample the best iterate never improves and crosses "
    "the printed bound. With squared loss, the mixture's excess falls as $T^{-1/2}$. "
    "(b) In the finite counterexample the MRO solution is never the weighted minimiser. "
    "(c) Median duality gap, with its range, on random problems with ten targets. The "
    "corrective and interior-point solvers stop at their tolerances; a step of the latter costs "
    "about one call of the ERM oracle."
)


def draw(outcomes: Mapping[str, Outcome]) -> Figure:
    figure, (bound_ax, mixture_ax, solver_ax) = style.panels(1, 3, height=1.9)
    fits, exact = outcomes["mro.prop11"].fits, outcomes["mro.prop11"].population
    shades, mro_colour = style.shades(3), style.COLOURS["MRO"]

    bound_ax.loglog(
        ROUNDS, compute_error_bound(ROUNDS, 2), ":", color=style.GUIDE_COLOUR, label="printed bound"
    )
    bound_ax.plot(ROUNDS, exact.finite.best_iterate, color=shades[0], label="iterate, finite")
    bound_ax.plot(ROUNDS, exact.convex.best_iterate, color=shades[2], label="iterate, convex")
    bound_ax.plot(ROUNDS, exact.squared_mixture, "o-", color=mro_colour, label="mixture")
    bound_ax.set(xlabel="rounds $T$", ylabel="excess worst regret", ylim=(1e-4, 1.5))
    bound_ax.legend(loc="lower left")

    target_weights = np.array([0.0, 1.0])
    colours = [shades[0], shades[2], mro_colour]
    for risks, colour, label in zip(
        games.FINITE_CLASS_RISKS.T, colours, ["$f_1$", "$f_2$", "$f_3$, MRO"], strict=True
    ):
        mixture_ax.plot(target_weights, risks[::-1].astype(float), color=colour, label=label)
    mixture_ax.set(xlabel="weight on the first target", ylabel="weighted risk")
    mixture_ax.set_ylim(top=1.25)
    mixture_ax.legend(loc="upper center", ncols=3, columnspacing=0.8, handlelength=1, borderpad=0)

    gaps = {
        "equation 11": fits.gradient_gaps,
        "corrective": fits.corrective_gaps,
        "interior point": fits.interior_gaps,
    }
    for (label, values), colour in zip(
        gaps.items(), [shades[0], shades[2], mro_colour], strict=True
    ):
        calls = np.arange(1, values.shape[1] + 1)
        low, median, high = np.quantile(np.maximum(values, 1e-14), [0, 0.5, 1], axis=0)
        solver_ax.loglog(calls, median, color=colour, label=label)
        solver_ax.fill_between(calls, low, high, color=colour, alpha=0.2, lw=0)
    solver_ax.set(xlabel="oracle calls or steps", ylabel="duality gap")
    solver_ax.set_ylim(top=1e5)
    solver_ax.set_yticks([1e-12, 1e-8, 1e-4, 1])
    solver_ax.legend(loc="upper right", borderpad=0, borderaxespad=0)
    style.title_panels(
        [bound_ax, mixture_ax, solver_ax], "Proposition 11", "Proposition 12", "Three solvers"
    )
    return figure
