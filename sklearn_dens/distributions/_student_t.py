"""Student's t distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, gammaln, stdtr

from .._checks import check_number
from .._native.masses import gaussian_masses
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ._base import Distribution
from ._batches import Batch
from ._covariance import Covariance
from ._gaussian import Gaussian
from ._gaussian_questions import BELL_KNOTS
from ._region import LevelSet, ellipsoid

_LARGEST = 1e300  # of a draw or a square, which then stay finite
_MOST_FREEDOM = 1e6  # with more, the normaliser loses its digits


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
        self.n_features = gaussian.n_features
        self.df = check_number("df", df, 0.1, _MOST_FREEDOM)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        d, df, shape = self.n_features, self.df, self._gaussian._shape
        with np.errstate(over="ignore"):
            falls = np.log1p(self._gaussian._mahalanobis(X, workers) / df)
        if (far := falls == np.inf).any():  # shrink these until their squares fit
            gaps = X[far] / 2 - self.location / 2
            sizes = np.abs(gaps).max(axis=1)
            lengths = np.hypot.reduce(shape.whiten(gaps / sizes[:, None]), 1, initial=0)
            falls[far] = 2 * (np.log(sizes) + np.log(2 * lengths)) - math.log(df)
        return _log_peak(df, d, shape.log_determinant) - (df + d) / 2 * falls

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        noise = rng.standard_normal((n_samples, self.n_features))
        squares = np.maximum(rng.chisquare(self.df, (n_samples, 1)), 1 / _LARGEST)
        with np.errstate(over="ignore"):
            noise = self._gaussian._shape.color(noise) * np.sqrt(self.df / squares)
        return self.location + noise.clip(-_LARGEST, _LARGEST)

    def _marginal(self, kept: IndexArray) -> StudentT:
        return _from_shape(
            self.location[kept], self._gaussian._shape.marginal(kept), self.df
        )

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> StudentT:
        gaussian = self._gaussian._conditional(given, rest, values)
        df = self.df + len(given)
        known = self._gaussian._marginal(given)
        square = known._mahalanobis(values[None], Workers())[0]
        stretch = min(
            (self.df + square) / df, _LARGEST / max(gaussian.variance.max(), 1)
        )
        return _from_shape(
            gaussian.mean, gaussian._shape, min(df, _MOST_FREEDOM), stretch
        )

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        # The Gaussian's density, at the known cells and at the centre, tells all.
        normal, known = self._gaussian._scorer.batch(X, column, workers), ~np.isnan(X)
        tops = self._gaussian._log_density(
            np.where(known, self.location, np.nan), workers
        )
        k = known.sum(axis=1)
        squares = (2 * (tops - normal.log_marginal)).clip(0, _LARGEST)
        logs = _log_peak(self.df, k, -2 * tops - k * math.log(2 * math.pi))
        logs -= (self.df + k) / 2 * np.log1p(squares / self.df)
        scales = normal.deviations[:, 0] * np.sqrt((self.df + squares) / (self.df + k))
        return StudentBatch(logs, normal.means[:, 0], scales, self.df + k)

    def _guess(self) -> tuple[float, float]:
        return self._gaussian._guess()

    def _knots(self) -> FloatArray:
        return self.location + self.cholesky.item() * np.sinh(BELL_KNOTS / 2)

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        return _tail(x, upper, *self._guess(), self.df)

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        # A mixture of Gaussians, by the trapezoidal rule over the log of the precision.
        # That log has about this deviation. Its density falls as exp(df * log / 2) to
        # the left and far faster to the right, so the ends leave out less than 1e-15.
        deviation = math.sqrt(2 / self.df)
        first, last = -9 * deviation - 72 / self.df, min(9 * deviation, 7)
        logs = np.arange(first, last, min(deviation, 0.8) / 2)
        shares = np.exp(self.df / 2 * (logs - np.expm1(logs)))
        points = np.broadcast_to(self.location, (len(logs), self.n_features))
        terms = points, np.exp(-logs / 2), shares / shares.sum()
        return gaussian_masses(*terms, self.cholesky, low, high, workers)

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        mean = self.location if self.df > 1 else np.full(self.n_features, np.nan)
        if self.df > 2:
            return mean, self._gaussian.covariance * (self.df / (self.df - 2))
        return mean, np.where(np.eye(self.n_features), np.inf, np.nan)

    def _level_set(self, probability: float) -> LevelSet:
        d, df = self.n_features, self.df
        inner = betaincinv(d / 2, df / 2, probability)
        ratio = inner / max(betaincinv(df / 2, d / 2, 1 - probability), 1 / _LARGEST)
        log_determinant = self._gaussian._shape.log_determinant
        log_level = _log_peak(df, d, log_determinant) - (df + d) / 2 * math.log1p(ratio)
        return ellipsoid(
            self.location, log_determinant, math.sqrt(df * ratio), log_level
        )

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        return self._gaussian._starts()

    def _modes(self) -> FloatArray:
        return self.location[None]


class StudentBatch(Batch):
    """A t distribution in each row."""

    def __init__(
        self,
        log_marginal: FloatArray,
        centres: FloatArray,
        scales: FloatArray,
        df: FloatArray,
    ) -> None:
        self.log_marginal = log_marginal
        self._centres, self._scales, self._df = centres, scales, df

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        return _tail(y, upper, self._centres[rows], self._scales[rows], self._df[rows])

    def mean(self) -> FloatArray:
        return np.where(self._df > 1, self._centres, np.nan)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        return self._centres, self._scales


def _from_shape(
    location: FloatArray, shape: Covariance, df: float, stretch: float = 1.0
) -> StudentT:
    return StudentT(
        location, shape.values * stretch, df, cholesky=shape.root * math.sqrt(stretch)
    )


def _log_peak(df: float, d: Any, log_determinant: Any) -> Any:
    log_ratio = gammaln((df + d) / 2) - math.lgamma(df / 2)
    return log_ratio - (d * math.log(math.pi * df) + log_determinant) / 2


def _tail(x: FloatArray, upper: bool, centre: Any, scale: Any, df: Any) -> FloatArray:
    with np.errstate(over="ignore"):
        z = (centre - x if upper else x - centre) / scale
    # Beyond where squares overflow, the tail is a pure power.
    near = z.clip(-1e150, 1e150)
    return stdtr(df, near) * (-1e150 / np.minimum(z, -1e150)) ** df
