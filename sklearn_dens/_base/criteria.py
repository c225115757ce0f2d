"""Information criteria for densities that count their parameters."""

import math

import numpy as np
from numpy.typing import ArrayLike

from .._data.weights import as_frequencies, check_sample_weight, total_weight
from .density import DensityEstimator


class ParametricDensity(DensityEstimator):
    """A density with ``n_parameters_``, and so with `bic` and `aic`."""

    n_parameters_: int

    def _deviance(
        self, X: ArrayLike, sample_weight: ArrayLike | None
    ) -> tuple[float, float]:
        """Return -2 times the log-likelihood, and the number of observations."""
        log_density = self.score_samples(X)
        weights = as_frequencies(check_sample_weight(sample_weight, len(log_density)))
        with np.errstate(over="ignore"):  # beyond float64's range, inf is the answer
            if weights is not None:
                log_density = np.where(weights > 0, log_density, 0) * weights
            deviance = -2 * float(log_density.sum())
        return deviance, total_weight(weights, len(log_density))

    def bic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the Bayesian information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Usually the training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        bic : float
            ``n_parameters_ * log(n) - 2 * log-likelihood``. Lower is better.
        """
        deviance, n_observations = self._deviance(X, sample_weight)
        return deviance + self.n_parameters_ * math.log(n_observations)

    def aic(self, X: ArrayLike, sample_weight: ArrayLike | None = None) -> float:
        """Compute the Akaike information criterion.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Usually the training rows.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.

        Returns
        -------
        aic : float
            ``2 * n_parameters_ - 2 * log-likelihood``. Lower is better.
        """
        return self._deviance(X, sample_weight)[0] + 2 * self.n_parameters_
