"""The walk through pipelines, searches and frozen estimators to the model within."""

from __future__ import annotations

from typing import Any, NamedTuple

from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline


class Step(NamedTuple):
    """An estimator in a chain, and the prefix of its parameters in the chain's `fit`.

    A transformer is ``pipeline.steps[position]``.
    """

    estimator: Any
    prefix: str
    pipeline: Any = None
    position: int = -1


def is_search(estimator: Any) -> bool:
    """Return whether this is a parameter search, such as ``GridSearchCV``."""
    names = "estimator", "cv", "refit"
    return all(name in getattr(estimator, "__dict__", ()) for name in names)


class Chain:
    """An estimator as its transformers, in order, and the model that they end in.

    A fitted search stands for its best estimator, and an unfitted one for that which
    it would tune.

    Attributes
    ----------
    transformers : list of Step
    last : Step
    model : estimator
        That of the last step.
    searches : list
        The searches around it, the outermost first.
    is_frozen : bool
        Whether fitting leaves the model as it is.
    """

    def __init__(self, estimator: Any) -> None:
        self.transformers: list[Step] = []
        self.searches: list[Any] = []
        self.is_frozen, prefix = False, ""
        while True:
            if isinstance(estimator, FrozenEstimator):
                estimator, self.is_frozen = estimator.estimator, True
            elif is_search(estimator):
                self.searches.append(estimator)
                estimator = getattr(estimator, "best_estimator_", estimator.estimator)
            elif isinstance(estimator, Pipeline):
                self._add(estimator, len(estimator) - 1, prefix)
                name, estimator = estimator.steps[-1]
                prefix += f"{name}__"
            else:
                break
        self.last, self.model = Step(estimator, prefix), estimator

    def _add(self, pipeline: Pipeline, n_steps: int, prefix: str) -> None:
        for position, (name, step) in enumerate(pipeline.steps[:n_steps]):
            if isinstance(step, Pipeline):
                self._add(step, len(step), f"{prefix}{name}__")
            elif step not in (None, "passthrough"):
                self.transformers.append(
                    Step(step, f"{prefix}{name}__", pipeline, position)
                )

    def transform(self, X: Any) -> Any:
        """Return rows as the model is given them."""
        for step in self.transformers:
            X = step.estimator.transform(X)
        return X

    def inverse_transform(self, X: Any) -> Any:
        """Return the model's rows as the chain would be given them."""
        for step in reversed(self.transformers):
            X = step.estimator.inverse_transform(X)
        return X
