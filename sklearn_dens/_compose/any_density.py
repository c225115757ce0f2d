"""Fit, score and sample any density, alone or within a `Chain`.

It may be one of this package's, or any other with `fit` and `score_samples`.
"""

from __future__ import annotations

import copy
from collections.abc import Callable
from inspect import signature
from typing import Any, NamedTuple

import numpy as np
from sklearn import get_config
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.utils import _safe_indexing, get_tags
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from .._base.density import DensityEstimator
from .._base.estimator import overrides
from .._data.frames import Table
from .._typing import FloatArray, IndexArray
from .chain import Chain, Step

MAX_REPEATED_VALUES = 250_000_000  # 2 GB

# The log-likelihood of each row under a fitted density.
Scorer = Callable[[Any, Table], FloatArray]


class Training(NamedTuple):
    """Rows, their frequencies, and the other arguments of `fit`."""

    table: Table
    weights: FloatArray | None
    arguments: dict[str, Any]

    def take(self, rows: Any) -> Training:
        """Return some of the rows, with their part of each argument."""
        n_rows = len(self.table.values)
        arguments = {
            name: _safe_indexing(value, rows)
            if np.shape(value)[:1] == (n_rows,)
            else value
            for name, value in self.arguments.items()
        }
        weights = None if self.weights is None else self.weights[rows]
        return Training(self.table.take(rows), weights, arguments)

    def with_weight(self) -> tuple[Training, IndexArray | slice]:
        """Return the rows of positive weight, and where they were."""
        if self.weights is None or self.weights.all():
            return self, slice(None)
        kept = np.flatnonzero(self.weights)
        return self.take(kept), kept


def check_density(estimator: Any) -> Any:
    """Return an unfitted copy of a density."""
    if not all(hasattr(estimator, name) for name in ("fit", "score_samples")):
        raise TypeError(
            "estimator must be None or a density with fit and score_samples, got "
            f"{estimator!r}."
        )
    return clone(estimator)


def is_own(density: Any, *methods: str) -> bool:
    """Return whether this is a density of the package, with these methods unchanged."""
    return isinstance(density, DensityEstimator) and not overrides(density, *methods)


def takes_gaps(density: Any) -> bool:
    """Return whether a density says that it takes missing values."""
    has_tags = hasattr(density, "__sklearn_tags__")
    return has_tags and get_tags(Chain(density).model).input_tags.allow_nan


def takes_labels(density: Any) -> bool:
    """Return whether one of this package's densities takes labels, not only numbers."""
    return get_tags(density).input_tags.string


def share_params(model: Any, X: Any, weights: FloatArray | None) -> None:
    """Tell a density what all rows say of the columns, before it is fitted to some."""
    if hasattr(model, "shared_params") and not overrides(model, "fit"):
        model.set_params(**model.shared_params(X, weights))


def given_to(density: Any, table: Any) -> Any:
    """Return a `Table` itself if the density can read it, or else its values."""
    if not isinstance(table, Table):
        return table
    return table if is_own(density, "fit", "score_samples") else table.values


def fit_density(density: Any, data: Training) -> Any:
    """Fit a copy of `density`; if it takes no weights, to rows repeated that often."""
    density, weights, arguments = clone(density), data.weights, {}
    chain = Chain(density)
    if weights is not None and np.any(weights != 1) and not chain.is_frozen:
        if has_fit_parameter(chain.model, "sample_weight"):
            arguments = weight_arguments([*chain.transformers, chain.last], weights)
        else:
            data = data.take(_repeats(density, weights, data.table.values.shape[1]))
    X = given_to(density, data.table)
    if not isinstance(density, FrozenEstimator):
        density.fit(X, **arguments, **data.arguments)
    return density


def fit_transformer(
    transformer: Any, X: Any, y: Any, weights: FloatArray | None
) -> Any:
    """Fit a transformer, with the weights if it takes them, and return its output."""
    arguments = weight_arguments([Step(transformer, "")], weights)
    with np.errstate(all="ignore"):  # what it cannot map is refused by the density
        return transformer.fit(X, y, **arguments).transform(X)


def _repeats(density: Any, weights: FloatArray, n_features: int) -> Any:
    """Return the index of each row, as often as its weight."""
    most_rows = MAX_REPEATED_VALUES // n_features
    fractions = weights[weights != weights.round()]
    if not fractions.size and weights.sum() <= most_rows:
        return np.repeat(np.arange(len(weights)), weights.astype(np.intp))
    if weights.min() == weights.max():
        return np.arange(len(weights))
    found = fractions[0] if fractions.size else f"a total of {weights.sum():g}"
    raise ValueError(
        f"{type(density).__name__} takes no weights, so rows are repeated for it, and "
        f"sample_weight must be whole numbers that total at most {most_rows}, got "
        f"{found}."
    )


def weight_arguments(steps: list[Step], weights: FloatArray | None) -> dict[str, Any]:
    """Return what gives `weights` to each step of a chain that takes them.

    Under metadata routing, that is each step that has not declined them or asked for
    them by another name. Its request is set to match.
    """
    if weights is None:
        return {}
    takers = [
        step for step in steps if has_fit_parameter(step.estimator, "sample_weight")
    ]
    if not get_config()["enable_metadata_routing"]:
        return {f"{step.prefix}sample_weight": weights for step in takers}
    arguments = {}
    for step in takers:
        routing = get_routing_for_object(step.estimator)
        for method in ("fit", "score"):
            requests = getattr(getattr(routing, method, None), "requests", {})
            if requests.get("sample_weight", False) is None:
                getattr(step.estimator, f"set_{method}_request")(sample_weight=True)
        if get_routing_for_object(step.estimator).consumes("fit", ["sample_weight"]):
            arguments["sample_weight"] = weights
    return arguments


def log_likelihoods(density: Any, table: Any) -> FloatArray:
    """Return each row's log density, by the proper version where there is one."""
    chain = Chain(density)
    X, model = chain.transform(given_to(density, table)), chain.model
    if isinstance(model, DensityEstimator):
        return model.log_likelihood(X)
    log_density = np.array(model.score_samples(X), dtype=np.float64)
    if not np.all(log_density < np.inf):
        raise ValueError(
            "estimator must give log densities that are finite or -inf, but "
            f"{type(model).__name__} gave {log_density.max()}."
        )
    return log_density


def draw_rows(density: Any, n_samples: int, rng: np.random.Generator) -> Any:
    """Return draws from a fitted density, in no particular order."""
    chain, seed = Chain(density), int(rng.integers(2**32))
    if "random_state" in signature(chain.model.sample).parameters:
        drawn = chain.model.sample(n_samples, random_state=seed)
    else:  # scikit-learn's mixtures use their own seed, and return components too
        model = copy.copy(chain.model)
        model.random_state = seed
        drawn = model.sample(n_samples)
    rows = chain.inverse_transform(drawn[0] if type(drawn) is tuple else drawn)
    return np.asarray(rows) if chain.transformers else rows
