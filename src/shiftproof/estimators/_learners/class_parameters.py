"""Translation of a learner's parameters that name or count classes.

A learner is fitted to the codes 0, ..., m - 1 of the m classes in its training rows, because some
learners (XGBoost) accept nothing else. Its parameters refer to the labels of the whole sample.
"""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingClassifier
from sklearn.multiclass import OneVsOneClassifier, OneVsRestClassifier, OutputCodeClassifier

from shiftproof.estimators._learners.composition import get_search_spaces, list_children

# Their children see binary problems, whose labels do not depend on those of y.
BINARISING = (OneVsRestClassifier, OneVsOneClassifier, OutputCodeClassifier)
# Their children see indices into `classes_`, so scikit-learn reads an integer there as an index.
LABEL_ENCODING = (BaggingClassifier, StackingClassifier, VotingClassifier)
# XGBoost's and LightGBM's parameters, with their aliases.
CLASS_COUNT_PARAMETERS = ("num_class", "num_classes")
BINARY_ONLY_PARAMETERS = (
    "scale_pos_weight",
    "is_unbalance",
    "unbalance",
    "unbalanced_sets",
    "pos_bagging_fraction",
    "neg_bagging_fraction",
)
MULTICLASS_OBJECTIVE_PREFIXES = ("multi", "softmax", "ova", "ovr")
# Metrics whose default is pos_label=1.
POSITIVE_LABEL_METRICS = r"\b(f1|fbeta|precision|recall|jaccard|average_precision)(_score)?\b"


@dataclass(frozen=True)
class ClassEncoding:
    """The sample's `labels`, and the sorted indices of those that are `present` in one fit."""

    labels: list[Any]
    present: list[int]
    accepts_indices: bool = False

    def _get_class_names(self, given: list[Any]) -> list[Any]:
        indices = list(range(len(self.labels)))
        is_indexed = self.accepts_indices and all(name in indices for name in given)
        return indices if is_indexed else self.labels

    def convert_parameter(self, name: str, value: Any) -> Any:
        """Return the value that parameter `name` must have for the codes of the present classes."""
        if name == "class_weight" and isinstance(value, dict):
            return self._convert_class_weight(value)
        if name in ("constant", "pos_label") and value is not None:
            return self._convert_label(name, np.ravel(value).tolist()[0])
        if name in ("priors", "class_prior") and np.ndim(value) == 1:
            return self._convert_priors(name, np.asarray(value, dtype=float))
        if name == "scoring":
            self._check_scoring(value)
        return value

    def _convert_class_weight(self, weights: dict[Any, float]) -> dict[int, float]:
        names = self._get_class_names(list(weights))
        unknown = [key for key in weights if key not in names]
        # As in scikit-learn, an extra key is harmless once every class has a weight.
        if unknown and not all(name in weights for name in names):
            raise ValueError(
                f"estimator's class_weight has the key {unknown[0]!r}, which is not among the "
                f"classes of y, {self.labels}."
            )
        return {code: weights.get(names[index], 1.0) for code, index in enumerate(self.present)}

    def _convert_label(self, name: str, label: Any) -> int:
        names = self._get_class_names([label])
        present = [names[index] for index in self.present]
        if label not in present:
            raise ValueError(
                f"estimator's {name}={label!r} is not among the classes of its training rows, "
                f"{present}."
            )
        return present.index(label)

    def _convert_priors(self, name: str, priors: np.ndarray) -> np.ndarray:
        if len(priors) != len(self.labels) or not priors[self.present].any():
            raise ValueError(
                f"estimator's {name} must have one entry for each class of y, {self.labels}, and "
                f"a positive one for a class of each target; got {priors.tolist()}."
            )
        return priors[self.present] * (priors.sum() / priors[self.present].sum())

    def _check_scoring(self, scoring: Any) -> None:
        """Refuse a scorer that names a label. Only its repr exposes its arguments."""
        labels, description = [self.labels[index] for index in self.present], repr(scoring)
        if self.accepts_indices or labels == list(range(len(labels))):
            return
        names_label = re.search(r"\b(pos_label|labels)=(?!None|1[,)])", description)
        names_one = re.search(rf"pos_label=1[,)]|{POSITIVE_LABEL_METRICS}", description)
        if names_label or (names_one and len(self.labels) == 2 and labels[0] == 1):
            raise ValueError(
                f"estimator's scoring={description} refers to a class by pos_label or labels, but "
                f"estimator is fitted to class indices. Encode y as 0 to {len(self.labels) - 1}."
            )

    def get_child_encoding(self, parent: Any) -> "ClassEncoding":
        """Return the encoding for the children of `parent`."""
        return replace(self, accepts_indices=True) if isinstance(parent, LABEL_ENCODING) else self


def convert_class_parameters(estimator: Any, encoding: ClassEncoding) -> None:
    """Rewrite, in place, the class parameters of a private clone and of all estimators in it."""
    if isinstance(estimator, BINARISING):
        return
    parameters = estimator.get_params(deep=False)
    if parameters.get("strategy") != "constant":
        parameters.pop("constant", None)
    translated = {
        name: encoding.convert_parameter(name, value) for name, value in parameters.items()
    }
    if len(encoding.present) < len(encoding.labels):
        translated |= _convert_class_count(parameters, len(encoding.present))
    changed = {
        name: value for name, value in translated.items() if value is not parameters.get(name)
    }
    if changed:
        estimator.set_params(**changed)
    for space in get_search_spaces(estimator):
        _convert_search_space(space, estimator.estimator, encoding)
    for child in list_children(estimator):
        convert_class_parameters(child, encoding.get_child_encoding(estimator))


def _convert_class_count(parameters: dict[str, Any], class_count: int) -> dict[str, Any]:
    """Return a booster's parameters for a subset of the classes of a multiclass problem."""
    counts = [name for name in CLASS_COUNT_PARAMETERS if name in parameters]
    if str(parameters.get("objective")).startswith(MULTICLASS_OBJECTIVE_PREFIXES):
        return dict.fromkeys(counts or ["num_class"], class_count)
    if class_count > 2:
        return dict.fromkeys(counts, class_count)
    # The booster switches to a binary objective, which would activate the binary-only parameters.
    return dict.fromkeys(counts + [name for name in BINARY_ONLY_PARAMETERS if name in parameters])


def _convert_search_space(space: dict[str, Any], searched: Any, encoding: ClassEncoding) -> None:
    nested = searched.get_params()
    for key, values in space.items():
        *path, name = key.split("__")
        owners = [searched, *(nested.get("__".join(path[: i + 1])) for i in range(len(path)))]
        if any(isinstance(owner, BINARISING) for owner in owners):
            continue
        if name in BINARY_ONLY_PARAMETERS and len(encoding.labels) > len(encoding.present) == 2:
            space[key] = [None]
        elif isinstance(values, list | tuple | np.ndarray):
            local = encoding
            for owner in owners:
                local = local.get_child_encoding(owner)
            space[key] = [local.convert_parameter(name, value) for value in values]
