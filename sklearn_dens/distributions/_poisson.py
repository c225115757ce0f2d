"""The Poisson distribution."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammainc, gammaincc, gammaln
from typing_extensions import Self

from .._native.discrete import make_cells, poisson_log_mass
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._discrete import (
    MAX_COUNT,
    DiscreteFamily,
    check_given,
    check_parameters,
    check_range,
    count_totals,
    summation_window,
    tabulated,
    window,
)
from ._draws import MAX_DRAWN_RATE, draw_from_windows, draw_poisson, tables_pay
from ._independent import Independent

_GAUSSIAN_RATE = 1e15  # the Gaussian's entropy is then right to 1 / (12 rate)


class Poisson(Independent, DiscreteFamily):
    r"""Independent counts of events, one a column.

    .. math:: p(k) = \frac{\lambda^k e^{-\lambda}}{k!}

    The statistic is :math:`k` and the natural parameter :math:`\log \lambda`.
    The log mass keeps its digits however large the counts are.

    Parameters
    ----------
    rate : float or array-like of shape (n_features,)
        The mean count, from 0 to 1e300. Sampling needs at most 1e18.
    log_rate : float or array-like of shape (n_features,), default=None
        Its logarithm, which replaces `rate`.

    Attributes
    ----------
    rate, log_rate : ndarray of shape (n_features,)
        The mean count and its logarithm.

    Examples
    --------
    >>> from sklearn_dens.distributions import Poisson
    >>> Poisson(1e12).logpdf([1e12]).round(6)
    array([-14.734449])
    """

    def __init__(self, rate: Any = None, *, log_rate: Any = None) -> None:
        self._has_log_rate = log_rate is not None
        if self._has_log_rate:
            log_rate = check_parameters("log_rate", log_rate, high=math.log(MAX_COUNT))
            rate = np.exp(log_rate)
        else:
            rate = check_given("rate", rate, "log_rate")
            rate = check_parameters("rate", rate, 0, MAX_COUNT)
            with np.errstate(divide="ignore"):
                log_rate = np.log(rate)
        self.n_features, self.rate, self.log_rate = len(rate), rate, log_rate

    def _arguments(self) -> dict[str, Any]:
        log_rate = self.log_rate if self._has_log_rate else None
        return {"rate": self.rate, "log_rate": log_rate}

    @classmethod
    def from_log_rate(cls, log_rate: ArrayLike) -> Self:
        """Make the distribution from the logarithm of its rate.

        Parameters
        ----------
        log_rate : float or array-like of shape (n_features,)
            May be ``-inf``, or so low that the rate underflows.

        Returns
        -------
        distribution : Poisson
            The distribution with rate ``exp(log_rate)``.
        """
        return cls(log_rate=log_rate)

    @classmethod
    def from_natural(cls, natural_parameters: ArrayLike) -> Self:
        """Return the distribution with these log rates."""
        return cls.from_log_rate(natural_parameters)

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike) -> Self:
        """Return the distribution with these mean counts."""
        return cls(check_parameters("statistics_mean", statistics_mean, 0, MAX_COUNT))

    @classmethod
    def _from_rows(cls, X: FloatArray, shares: FloatArray | None) -> Self:
        totals = count_totals(X, shares, MAX_COUNT, Workers())[:, 1]
        return cls(totals / len(X) if shares is None else totals)

    @property
    def natural_parameters(self) -> FloatArray:
        """The log rates."""
        return self.log_rate

    @property
    def statistics_mean(self) -> FloatArray:
        """The rates."""
        return self.rate

    @property
    def variance(self) -> FloatArray:
        """The variance of each column, which is its rate."""
        return self.rate

    def log_normalizer(self) -> float:
        """Return the sum of the rates."""
        return float(self.rate.sum())

    def entropy(self) -> float:
        """Return the entropy, in nats."""
        total = 0.0
        for j, rate in enumerate(self.rate):
            if rate > _GAUSSIAN_RATE:
                total += math.log(2 * math.pi * math.e * rate) / 2
            elif rate > 0:
                log_mass = self._column(j, summation_window(rate, rate, math.inf))[1]
                total -= np.average(log_mass, weights=np.exp(log_mass))
        return float(total)

    @derived
    def _cells(self) -> FloatArray:  # type: ignore[override]
        return make_cells(1.0, self.rate, self.log_rate)

    def _column(self, j: int, counts: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return `counts` and their log mass in column j alone."""
        return counts, poisson_log_mass(counts, self._cells[j : j + 1], Workers(1))

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        return tabulated(lambda k: -gammaln(k + 1), X, np.floor(X.max(initial=0)))

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return poisson_log_mass(X, self._cells, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        check_range("To sample, rate", self.rate, 0, MAX_DRAWN_RATE)
        if not tables_pay(n_samples, self.rate):
            return draw_poisson(self.rate, (n_samples, self.n_features), rng)
        columns = [
            self._column(j, window(rate, rate, math.inf))
            for j, rate in enumerate(self.rate)
        ]
        return draw_from_windows(columns, n_samples, rng)

    @property
    def _largest(self) -> FloatArray:
        return np.where(self.log_rate > -np.inf, np.inf, 0)

    def _marginal(self, kept: IndexArray) -> Poisson:
        if self._has_log_rate:
            return Poisson(log_rate=self.log_rate[kept])
        return Poisson(self.rate[kept])

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        counts = np.minimum(np.floor(x), 4 * self.rate + 1e4)  # no mass lies beyond
        return (gammainc if upper else gammaincc)(counts + 1, self.rate)

    def _modes(self) -> FloatArray:
        return np.floor(self.rate)[None]
