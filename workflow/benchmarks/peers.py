"""The peer libraries, and the cases that each one runs."""

import sys
from importlib.util import find_spec, module_from_spec

import conic
import numpy as np
import torch
from cases import Contender, Data, Method, Shape, Solution
from skwdro.torch import robustify

# dro's top level imports its neural and tree models, whose libraries the linear ones do not need.
sys.modules["dro"] = module_from_spec(find_spec("dro"))
from dro import linear_model as dro  # noqa: E402

DRO_LOSSES = {
    "squared_error": "ols",
    "absolute_error": "lad",
    "log_loss": "logistic",
    "hinge": "svm",
}
CVXPY_MAX_ROWS = 200_000
OTHER_PEERS_MAX_ROWS = 10_000
ADAM_STEPS = 1000


def fit_dro(method: Method, data: Data) -> Solution:
    parameters, X, d, loss = method.parameters, data.X, data.X.shape[1], DRO_LOSSES[method.loss]
    if method.family == "Wasserstein":
        model = dro.WassersteinDRO(d, loss)
        radius = parameters["radius"] ** (2 if loss == "ols" else 1)
        model.update(
            {"eps": radius, "p": parameters["norm"], "kappa": parameters.get("label_cost", "inf")}
        )
    elif method.name == "CVaR":
        model = dro.CVaRDRO(d, loss, alpha=parameters["tail"])
    elif method.name == "KL":
        model = dro.KLDRO(d, loss, eps=parameters["radius"])
    else:
        model = dro.Chi2DRO(d, loss)
        model.update({"eps": 2 * parameters["radius"]})
    model.fit(X, data.y)
    return np.ravel(model.theta), float(model.b)


def fit_skwdro(method: Method, data: Data) -> Solution:
    """Run full-batch Adam with a decaying learning rate, on ten samples per row."""
    torch.manual_seed(0)
    parameters = method.parameters
    X, y = torch.tensor(data.X).float(), torch.tensor(data.y[:, None]).float()
    linear = torch.nn.Linear(X.shape[1], 1)
    dual = robustify(
        _TorchLoss(method.loss),
        linear,
        torch.tensor(parameters["radius"]),
        X,
        y,
        cost_spec="t-NC-2-2",
        epsilon=parameters["epsilon"],
        sigma=(parameters["sigma"] / 2) ** 0.5,
        imp_samp=False,
        adapt=None,
    )
    dual.get_initial_guess_at_dual(X, y)
    optimiser = torch.optim.Adam(dual.parameters(), lr=0.05)
    schedule = torch.optim.lr_scheduler.CosineAnnealingLR(optimiser, ADAM_STEPS)
    for _ in range(ADAM_STEPS):
        optimiser.zero_grad()
        dual(X, y).mean().backward()
        optimiser.step()
        schedule.step()
        dual.lam.data.clamp_(min=0)
    return linear.weight.detach().double().numpy()[0], linear.bias.item()


class _TorchLoss(torch.nn.Module):
    def __init__(self, name: str) -> None:
        super().__init__()
        self.name = name

    def forward(self, scores: torch.Tensor, y: torch.Tensor) -> torch.Tensor:
        if self.name.endswith("error"):
            return (scores - y) ** 2 if self.name == "squared_error" else (scores - y).abs()
        margins = scores * y
        return (
            torch.relu(1 - margins)
            if self.name == "hinge"
            else torch.nn.functional.softplus(-margins)
        )


def select_peers(method: Method, shape: Shape) -> dict[str, Contender]:
    if method.name == "debiased MRO":
        return {}
    if method.family == "EntropicWasserstein":
        return {"skwdro": fit_skwdro} if shape.n <= OTHER_PEERS_MAX_ROWS else {}
    peers: dict[str, Contender] = {}
    if conic.supports_method(method) and shape.n <= CVXPY_MAX_ROWS:
        peers["cvxpy"] = conic.fit_cvxpy
    is_reducible = method.loss == "squared_error" and method.family != "Divergence"
    if is_reducible and shape.kind != "sparse one-hot":
        peers["cvxpy on Gram factors"] = conic.fit_gram_factors
    is_in_dro = method.name.startswith(("W1", "CVaR", "KL", "chi")) or (
        method.name == "W2" and is_reducible
    )
    if is_in_dro and shape.n <= OTHER_PEERS_MAX_ROWS and not shape.kind:
        peers["dro"] = fit_dro
    return peers
