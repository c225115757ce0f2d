"""A fitted density as it is drawn: its axes, their names, and the rows on them."""

from __future__ import annotations

import warnings
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array
from sklearn.utils.validation import check_is_fitted, validate_data

from .._base.estimator import overrides
from .._compose.chain import Chain
from .._data.domain import Domain, check_domain
from .._data.frames import as_frame, read_numbers
from .._data.weights import check_sample_weight, drop_weightless
from .._typing import FloatArray
from ..distributions import Distribution

_ROUNDING = 1e-6  # of a column's range; transformers may work in float32


def fitted_chain(estimator: Any) -> Chain:
    """Return the transformers and the model within a fitted estimator."""
    chain = Chain(estimator)
    for each in [*chain.searches, chain.model]:
        if isinstance(each, BaseEstimator):
            check_is_fitted(each)
    return chain


def _distribution(model: Any) -> Distribution | None:
    """Return a model's distribution, or that of a density which it wraps."""
    inner = getattr(model, "estimators_", [getattr(model, "estimator_", model)])
    return getattr(
        next(each for each in inner if each is not None), "distribution_", None
    )


def column_names(X: Any, estimator: Any) -> list[str] | None:
    """Return the names of a frame's columns, or else those seen in `fit`."""
    frame = as_frame(X)
    names = (
        getattr(estimator, "feature_names_in_", None)
        if frame is None
        else frame.columns
    )
    return None if names is None else [str(name) for name in names]


class View:
    """The model within `estimator`, on axes ``offset + scale * (the model's input)``.

    Steps that only shift and scale each column are undone, so the axes are the
    caller's. After other steps, the axes are the columns that the model sees:
    only there is its density known to integrate to 1.
    """

    def __init__(
        self,
        estimator: Any,
        X: ArrayLike | None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        chain = fitted_chain(estimator)
        steps, self.model = chain.transformers, chain.model
        if not hasattr(self.model, "score_samples"):
            raise TypeError(
                "estimator must be a density with score_samples, "
                f"got {type(self.model).__name__}."
            )
        self.distribution = _distribution(self.model)
        if self.distribution is not None and self.distribution.is_discrete:
            raise TypeError(
                "estimator must be a continuous density, got a "
                f"{type(self.model).__name__} of discrete values. Draw "
                "its probabilities, np.exp(estimator.score_samples(values)), as bars."
            )
        self.rows: FloatArray | None = None
        self.weights: FloatArray | None = None
        if X is not None:
            seen = chain.transform(X)
            self.rows = check_array(
                read_numbers(seen).values, dtype=np.float64, copy=True, input_name="X"
            )
            if isinstance(self.model, BaseEstimator):
                validate_data(self.model, seen, reset=False, skip_check_array=True)
        d = self.model.n_features_in_ if self.rows is None else self.rows.shape[1]
        self.offset, self.scale = np.zeros(d), np.ones(d)
        names = column_names(X, estimator)
        if steps and not self._undo_scaling(X):
            names = _transformed_names(steps, names, d)
        self.labels = names or [f"x{j}" for j in range(d)]
        if self.rows is not None:
            weights = check_sample_weight(sample_weight, len(self.rows))
            self.rows, self.weights = drop_weightless(self.rows, weights)

    def _undo_scaling(self, X: ArrayLike | None) -> bool:
        """Adopt the columns of `X`, if each is a straight line in the model's."""
        given, seen = np.asarray(X), self.rows
        if seen is None or given.shape != seen.shape or given.dtype.kind not in "iuf":
            return False
        # Any two values lie on a line.
        if any(len(np.unique(column)) < 3 for column in seen.T):
            return False
        given, columns = given.astype(np.float64), np.arange(seen.shape[1])
        low, high = (seen.argmin(axis=0), columns), (seen.argmax(axis=0), columns)
        scale = (given[high] - given[low]) / (seen[high] - seen[low])
        offset = given[low] - scale * seen[low]
        error = np.abs(offset + scale * seen - given)
        if not np.all(error < _ROUNDING * np.ptp(given, axis=0)):
            return False
        self.offset, self.scale, self.rows = offset, scale, given
        return True

    def density(self, points: FloatArray) -> FloatArray:
        """Return the density at points on the axes, per unit of the axes."""
        score = self.model.score_samples
        if self.distribution is getattr(
            self.model, "distribution_", 0
        ) and not overrides(self.model, "score_samples"):
            score = self.model.distribution_.logpdf
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "X does not have valid feature names")
            log_density = score((points - self.offset) / self.scale)
        return np.exp(log_density - np.log(np.abs(self.scale)).sum())

    def bounds(self) -> FloatArray:
        """Return the (low, high) of each axis, which are infinite where open."""
        bounds = self._domain().bounds.T
        return np.sort(self.offset + self.scale * bounds, axis=0).T

    def periods(self) -> FloatArray:
        """Return the period of each axis, or 0 if it has none."""
        return self._domain().period * np.abs(self.scale)

    def _domain(self) -> Domain:
        if self.distribution is None:
            return check_domain(None, None, len(self.scale))
        return self.distribution.domain


def _transformed_names(steps: list[Any], given: list[str] | None, d: int) -> list[str]:
    """Name the columns that `steps` return, so that none passes for an input."""
    inputs = given or [f"x{j}" for j in range(d)]
    try:
        outputs: Any = None
        for step in steps:
            outputs = step.estimator.get_feature_names_out(outputs)
        names = [str(name) for name in np.ravel(outputs)]
    except AttributeError:  # scikit-learn's sign of a step that names nothing
        names = inputs if len(inputs) == d else [f"x{j}" for j in range(d)]
    return [f"{name} (transformed)" if name in inputs else name for name in names]
