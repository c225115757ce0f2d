"""Student's t distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number
from .._native.threads import Workers
from .._typing import FloatArray
from ._base import Distribution
from ._gaussian import Gaussian

_LARGEST = 1e300


class StudentT(Distribution):
    r"""A Gaussian whose scale varies from row to row, which gives it heavy tails.

    .. math:: p(x) \propto
        \left(1 + (x - \mu)^T \Sigma^{-1} (x - \mu) / \nu\right)^{-(\nu + d) / 2}

    Parameters
    ----------
    location : float or array-like of shape (n_features,)
        The centre.
    shape : float or array-like
        The matrix :math:`\Sigma`, in any of the forms of a `Gaussian`'s covariance.
    df : float
        The degrees of freedom :math:`\nu`, from 0.1 to 1e6.
    cholesky : array-like, default=None
        As in `Gaussian`.

    Examples
    --------
    >>> from sklearn_dens.distributions import StudentT
    >>> StudentT(0, 1, df=1).logpdf([0, 1]).round(4)
    array([-1.1447, -1.8379])
    """

    def __init__(
        self, location: ArrayLike, shape: ArrayLike, df: float, *, cholesky: Any = None
    ) -> None:
        self._gaussian = gaussian = Gaussian(location, shape, cholesky=cholesky)
        self.location, self.shape, self.cholesky = gaussian._arguments().values()
        self.n_features, self.df = gaussian.n_features, check_number("df", df, 0.1, 1e6)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        d, df, shape = self.n_features, self.df, self._gaussian._shape
        with np.errstate(over="ignore"):
            falls = np.log1p(self._gaussian._mahalanobis(X, workers) / df)
        if (far := falls == np.inf).any():  # shrink these until their squares fit
            gaps = X[far] / 2 - self.location / 2
            sizes = np.abs(gaps).max(axis=1)
            lengths = np.hypot.reduce(shape.whiten(gaps / sizes[:, None]), 1, initial=0)
            falls[far] = 2 * (np.log(sizes) + np.log(2 * lengths)) - math.log(df)
        log_ratio = math.lgamma((df + d) / 2) - math.lgamma(df / 2)
        log_peak = log_ratio - (d * math.log(math.pi * df) + shape.log_determinant) / 2
        return log_peak - (df + d) / 2 * falls

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        noise = rng.standard_normal((n_samples, self.n_features))
        squares = np.maximum(rng.chisquare(self.df, (n_samples, 1)), 1 / _LARGEST)
        with np.errstate(over="ignore"):
            noise = self._gaussian._shape.color(noise) * np.sqrt(self.df / squares)
        return self.location + noise.clip(-_LARGEST, _LARGEST)
