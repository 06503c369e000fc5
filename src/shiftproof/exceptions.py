"""Warnings that the estimators issue, as classes that a `warnings` filter can select."""


class ConstantModelWarning(UserWarning):
    """The fitted model is constant, because of an explicit `radius` or `tail`, or of its loss."""


class EffectiveSampleSizeWarning(UserWarning):
    """A target has too few effective rows for its risk and regret to be estimated."""
