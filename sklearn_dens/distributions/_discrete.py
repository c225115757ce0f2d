"""What the discrete families share: checks, totals, entropy and divergence."""

from __future__ import annotations

import math
from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._native.discrete import (
    deviances,
    stirling_remainders,
    sum_counts,
    table_log_mass,
)
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, Function
from ._arrays import as_real
from ._exponential_family import ExponentialFamily
from ._quadrature import whole_numbers

MAX_TRIALS = 2**53 - 1  # float64 holds every count up to here, and the next
MAX_COUNT = 1e300
SUM_TOLERANCE = 1e-5  # probabilities may have been rounded to float32


def is_count(X: FloatArray) -> np.ndarray:
    """Return where `X` is a whole number of at least 0."""
    return (X >= 0) & (np.floor(X) == X)


def check_range(name: str, value: ArrayLike, low: float, high: float) -> FloatArray:
    """Return an array of numbers from `low` to `high`, which may be infinite."""
    array = as_real(name, value)
    if array.size and not (array.min() >= low and array.max() <= high):
        found = array[~((array >= low) & (array <= high))][0]
        raise ValueError(f"{name} must be from {low:g} to {high:g}, got {found}.")
    return array


def check_parameters(
    name: str, value: ArrayLike, low: float = -math.inf, high: float = math.inf
) -> FloatArray:
    """Return a vector from `check_range`, not empty; a number is a vector of one."""
    array = check_range(name, value, low, high)
    if array.ndim > 1 or not array.size:
        raise ValueError(
            f"{name} must be a number or a vector of them, got shape {array.shape}."
        )
    return array.reshape(-1)


def check_given(name: str, value: Any, alternative: str) -> Any:
    """Return a parameter that is needed, as its alternative was not given."""
    if value is None:
        raise TypeError(f"{name} or {alternative} must be given, got neither.")
    return value


def check_trials(name: str, value: Any, size: int | None) -> FloatArray:
    """Return numbers of trials: one that all columns share, or `size` of them."""
    trials = check_parameters(name, value)
    if not all(0 <= n <= MAX_TRIALS and n.is_integer() for n in trials.tolist()):
        raise ValueError(
            f"{name} must be a whole number from 0 to 2**53 - 1, got {value!r}."
        )
    if size is not None and trials.size not in (1, size):
        allowed = "one number" if size == 1 else f"one number or {size}, one a column"
        raise ValueError(f"{name} must be {allowed}, got {value!r}.")
    return trials


def count_totals(
    X: FloatArray, weights: FloatArray | None, limit: Any, workers: Workers
) -> FloatArray:
    """Return each column's weighted failures (``limit - x``) and successes (x)."""
    limits = np.full(X.shape[1], limit, dtype=np.float64)
    totals = sum_counts(X, weights, limits, workers)
    if totals is None and X.dtype.kind == "i":  # which may only be too large for that
        return count_totals(X.astype(np.float64), weights, limit, workers)
    if totals is None:
        row, column = np.argwhere(~is_count(X) | (limits < X))[0]
        raise ValueError(
            f"X must hold whole numbers from 0 to {limits[column]:.16g}, got "
            f"{X[row, column]} in column {column}."
        )
    return totals


def times(weight: FloatArray, value: FloatArray) -> FloatArray:
    """Multiply, taking zero times infinity to be zero."""
    return weight * np.where(weight == 0, 0.0, value)


def arrangement_terms(k: FloatArray, n: float) -> FloatArray:
    """Return terms that sum, with ``R(n)``, to log(n! / prod(k!)), if the k total n.

    That is the log mass at p = k / n, which has no deviance, less ``sum(k log p)``.
    """
    return k * np.log1p((n - k) / np.maximum(k, 1)) - stirling_remainders(k)


def tabulated(function: Function, X: FloatArray, limit: float) -> FloatArray:
    """Sum a function of each count in a row; ``-inf`` unless all are 0 to `limit`."""
    if limit < len(X):  # fewer possible counts than given ones
        table = np.tile(function(np.arange(limit + 1.0)), X.shape[1])
        edges = np.arange(X.shape[1] + 1) * int(limit + 1)
        return table_log_mass(np.ascontiguousarray(X), table, edges, Workers())
    inside = is_count(X) & (limit >= X)
    return np.where(inside, function(np.where(inside, X, 0.0)), -np.inf).sum(axis=1)


def window(mean: float, variance: float, limit: float, step: int = 1) -> FloatArray:
    """Return a column of counts that holds all but 1e-20 of the mass."""
    reach = 10 * math.sqrt(variance) + 30
    first, last = max(math.floor(mean - reach), 0), min(math.ceil(mean + reach), limit)
    return np.arange(first, int(last) + 1, step).astype(np.float64)[:, None]


def summation_window(mean: float, variance: float, limit: float) -> FloatArray:
    """Return a `window` for expectations, with a few hundred counts at most.

    Over a smooth bell, every step-th term gives the same mean as all of them,
    to within ``exp(-2 pi**2 variance / step**2)``.
    """
    return window(mean, variance, limit, max(int(math.sqrt(variance) / 4), 1))


class DiscreteFamily(ExponentialFamily):
    """A family whose divergence is that of its expected counts, or cells."""

    is_discrete = _fits_integers = True

    @property
    @abstractmethod
    def _cells(self) -> FloatArray:
        """The expected count of every outcome, as `make_cells` describes it."""

    @property
    @abstractmethod
    def variance(self) -> FloatArray:
        """The variance of each column, of shape (n_features,)."""

    @property
    def mean(self) -> FloatArray:
        """The mean of each column, of shape (n_features,)."""
        return self.statistics_mean

    @property
    def covariance(self) -> FloatArray:
        """The covariance of the columns, of shape (n_features, n_features)."""
        return np.diag(self.variance)

    @property
    def statistics_covariance(self) -> FloatArray:
        """The covariance of the statistics, which is the log normaliser's Hessian."""
        return self.covariance

    @derived
    def _support(self) -> FloatArray:
        return np.array([np.zeros(self.n_features), self._largest])

    @property
    @abstractmethod
    def _largest(self) -> FloatArray:
        """The largest count of each column."""

    def _guess(self) -> tuple[float, float]:
        return self.mean[0], 1 + math.sqrt(self.variance[0])

    def _knots(self) -> FloatArray:
        mean, width = self._guess()
        return whole_numbers(
            max(mean - 10 * width, 0), min(mean + 10 * width, self._largest[0])
        )

    @classmethod
    def _statistics(cls, X: FloatArray, *args: Any, **fixed: Any) -> FloatArray:
        return X.copy()

    def _kl_divergence(self, other: Self) -> float:
        # The general formula cancels at large counts, and is NaN at p = 1.
        return float(deviances(self._cells[:, 0], other._cells).sum())
