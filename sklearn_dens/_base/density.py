"""The base of the density estimators."""

from __future__ import annotations

from operator import methodcaller
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import DensityMixin
from sklearn.utils.metaestimators import available_if
from typing_extensions import Self

from .._checks import as_generator, check_integer
from .._data.weights import check_sample_weight, drop_weightless
from .._typing import FloatArray, RandomStateLike
from ..distributions._base import Distribution
from .estimator import SourceEstimator, atomic, overrides


class DensityEstimator(DensityMixin, SourceEstimator):
    """An estimator of a distribution: a subclass's `_fit` ends in `_store`."""

    distribution_: Any

    def _store(self, distribution: Distribution) -> None:
        self.distribution_ = distribution.with_names(self._feature_names())

    @property
    def _proper(self) -> Distribution:
        """The distribution behind `score`, which is nowhere zero."""
        return self.distribution_

    def _log_density(self, X: np.ndarray) -> FloatArray:
        return self.distribution_._log_density(X, self._workers())

    def _log_likelihood(self, X: np.ndarray) -> FloatArray:
        return self._proper._log_density(X, self._workers())

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        with self._workers().as_default():
            return self.distribution_._draw(n_samples, rng)

    @atomic
    def fit(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> Self:
        """Estimate the density of `X`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen; 0 removes a row. Weights that total less
            than the number of rows of positive weight are scaled up to it.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        self._check_parameters()
        self._fit(self._check_batch(X, y, sample_weight, reset=True))
        return self

    def score_samples(self, X: ArrayLike) -> FloatArray:
        """Compute the log density of each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        log_density : ndarray of shape (n_samples,)
            The natural logarithm of the density, in the units of `X`.
        """
        return self._log_density(self._check_rows(X))

    def log_likelihood(self, X: ArrayLike) -> FloatArray:
        """Compute the log-likelihood of each row: the terms of `score`.

        This is `score_samples`, unless the estimate can be zero or does not
        integrate to 1. Then it is the proper version that the class describes.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            In the units of `X`.
        """
        if overrides(self, "score_samples"):
            return np.asarray(self.score_samples(X), dtype=np.float64)
        return self._log_likelihood(self._check_rows(X))

    def score(
        self, X: ArrayLike, y: None = None, sample_weight: ArrayLike | None = None
    ) -> float:
        """Compute the mean `log_likelihood`, which compares any two densities.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights of the mean.

        Returns
        -------
        score : float
            The mean log density of the rows. Higher is better.
        """
        return mean_log_likelihood(self.log_likelihood(X), sample_weight)

    def sample(
        self, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> np.ndarray:
        """Draw independent rows from the density.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call. None is the
            estimator's own `random_state`, if it has one.

        Returns
        -------
        X : ndarray of shape (n_samples, n_features)
            The draws.
        """
        self._check_fitted()
        n_samples = check_integer("n_samples", n_samples, 0)
        if random_state is None:
            random_state = getattr(self, "random_state", None)
        return self._draw(n_samples, as_generator(random_state))


def mean_log_likelihood(terms: FloatArray, sample_weight: ArrayLike | None) -> float:
    """Return the weighted mean, which is ``-inf`` only if a term that counts is."""
    weights = check_sample_weight(sample_weight, len(terms))
    terms, weights = drop_weightless(terms, weights)
    with np.errstate(over="ignore", invalid="ignore"):
        if weights is None:
            mean = terms.sum() / len(terms)
        else:
            mean = np.einsum("i,i", terms, weights / weights.sum())
    if mean > -np.inf:
        return float(mean)
    # Without weights, the sum alone may have overflowed.
    return float(np.sum(terms / len(terms))) if weights is None else -np.inf


class HeldOutDensity(DensityEstimator):
    """A density that can tell, without a refit, what it would be without a row."""

    def _held_out(self, X: np.ndarray, removed: FloatArray) -> FloatArray:
        return self._proper._held_out(X, removed, self._workers())

    def _can_hold_out(self) -> bool:
        return not overrides(self, "fit", "score_samples")

    @available_if(methodcaller("_can_hold_out"))
    def held_out_log_likelihood(
        self, X: ArrayLike, removed: ArrayLike = 1.0
    ) -> FloatArray:
        """Compute `log_likelihood` of training rows, each as if it had not been seen.

        What `fit` chose from all the rows, such as a bandwidth, stays as it is.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows that the estimator was fitted to.
        removed : float or array-like of shape (n_samples,), default=1.0
            The weight to take from each row and its copies, while it is scored.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            In the units of `X`.
        """
        rows = self._check_rows(X)
        weights = check_sample_weight(removed, len(rows), allow_zero=True)
        return self._held_out(rows, np.ones(len(rows)) if weights is None else weights)
