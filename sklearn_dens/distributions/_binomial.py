"""The binomial distribution, and what it shares with the Bernoulli."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import expit, log_expit
from scipy.stats import binom
from typing_extensions import Self

from .._native.discrete import binomial_log_mass, make_cells, stirling_remainders
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._discrete import (
    DiscreteFamily,
    arrangement_terms,
    check_given,
    check_parameters,
    check_trials,
    count_totals,
    summation_window,
    tabulated,
    times,
    window,
)
from ._draws import draw_binomial, draw_from_windows, tables_pay
from ._independent import Independent


class BinaryTrials(Independent, DiscreteFamily):
    """Columns that count successes in trials with two outcomes.

    The chances of failure and of success are both stored, in that order, with
    their logarithms: near certainty, neither can be recovered from the other.
    """

    def _set(self, n: ArrayLike, p: ArrayLike | None, logits: ArrayLike | None) -> None:
        if logits is None:
            p = check_parameters("p", check_given("p", p, "logits"), 0, 1)
        else:
            logits = check_parameters("logits", logits)
            implied = expit(logits)
            p = implied if p is None else check_parameters("p", p, 0, 1)
            if p.shape != logits.shape or not np.allclose(p, implied):
                raise ValueError(f"p and logits must agree, got {p} and {logits}.")
        self._set_checked(
            check_trials("n", n, len(p) if len(p) > 1 else None), p, logits
        )

    def _set_checked(self, n: ArrayLike, p: FloatArray, logits: Any) -> None:
        self.n_features = d = max(np.size(n), len(p))
        chances = np.empty((d, 2))
        chances[:, 0], chances[:, 1] = 1 - p, p
        if logits is None:
            with np.errstate(divide="ignore"):
                logs = np.log(chances)
                logs = np.where(chances > 0.5, np.log1p(-chances[:, ::-1]), logs)
        else:
            logits = np.full(d, logits)
            logs = log_expit(logits[:, None] * [-1, 1])
            np.copyto(chances[:, 0], expit(-logits), where=p > 0.75)  # 1 - p is coarse
        self._trials = np.full(d, n, dtype=np.float64)
        self._chances, self._log_chances, self._given_logits = chances, logs, logits

    @classmethod
    def _from_totals(cls, totals: FloatArray, n: ArrayLike = 1) -> Self:
        """Fit each column's failures and successes; with no trials, p is a half."""
        totals = np.where(totals.any(axis=1, keepdims=True), totals, 1.0)
        q, p = (totals / totals.sum(axis=1, keepdims=True)).T
        fitted = cls.__new__(cls)
        with np.errstate(divide="ignore"):
            fitted._set_checked(n, p, np.log(p) - np.log(q))
        return fitted

    def _arguments(self) -> dict[str, Any]:
        return {**self.fixed_parameters, "p": self.p, "logits": self._given_logits}

    @property
    def p(self) -> FloatArray:
        """The probability of success, of shape (n_features,)."""
        return self._chances[:, 1]

    @property
    def logits(self) -> FloatArray:
        """The log odds of success, of shape (n_features,)."""
        return self._log_chances[:, 1] - self._log_chances[:, 0]

    @property
    def natural_parameters(self) -> FloatArray:
        """The logits."""
        return self.logits

    @property
    def statistics_mean(self) -> FloatArray:
        """The mean number of successes."""
        return self._trials * self.p

    @property
    def variance(self) -> FloatArray:
        """The variance of each column, of shape (n_features,)."""
        return self._trials * self._chances.prod(axis=1)

    def log_normalizer(self) -> float:
        """Return the sum of ``-n log(1 - p)``, which is infinite if a p is 1."""
        return -float(times(self._trials, self._log_chances[:, 0]).sum())

    @derived
    def _cells(self) -> FloatArray:  # type: ignore[override]
        # The smaller chance is taken as exact, and the larger as 1 minus it.
        errors = np.zeros((self.n_features, 2))
        errors[np.arange(self.n_features), self._chances.argmax(axis=1)] = (
            1 - self._chances.max(axis=1)
        ) - self._chances.min(axis=1)
        trials = self._trials[:, None]
        return make_cells(trials, self._chances, self._log_chances, errors)

    @property
    def _largest(self) -> FloatArray:
        return self._trials

    def _marginal(self, kept: IndexArray) -> Self:
        part, logits = type(self).__new__(type(self)), self._given_logits
        part._set_checked(
            self._trials[kept], self.p[kept], None if logits is None else logits[kept]
        )
        return part

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        (n,), ((q, p),), k = self._trials, self._chances, np.floor(x)
        if p > q:  # count the failures, whose chance has all its digits
            k, p, upper = n - k - 1, q, not upper
        return (binom.sf if upper else binom.cdf)(k, n, p)

    def _modes(self) -> FloatArray:
        return np.minimum(np.floor((self._trials + 1) * self.p), self._trials)[None]


class Binomial(BinaryTrials):
    r"""Independent counts of successes in `n` trials, one a column.

    .. math:: p(k) = \binom{n}{k} p^k (1 - p)^{n - k}

    The statistic is :math:`k` and the natural parameter the logit of :math:`p`.
    The log mass keeps its digits however many trials there are.

    Parameters
    ----------
    n : int or array-like of shape (n_features,)
        The number of trials, from 0 to ``2**53 - 1``.
    p : float or array-like of shape (n_features,)
        The probability of success.
    logits : float or array-like of shape (n_features,), default=None
        Its log odds, in place of `p` or beside it, for the digits of ``1 - p``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens.distributions import Binomial
    >>> heads = Binomial(25, 0.3)
    >>> heads.mean, heads.variance
    (array([7.5]), array([5.25]))
    >>> np.exp(heads.logpdf([7])).round(4)
    array([0.1712])
    """

    def __init__(
        self,
        n: ArrayLike,
        p: ArrayLike | None = None,
        *,
        logits: ArrayLike | None = None,
    ) -> None:
        self._set(n, p, logits)

    @classmethod
    def from_logits(cls, n: ArrayLike, logits: ArrayLike) -> Self:
        """Make the distribution from the log odds of success.

        Parameters
        ----------
        n : int or array-like of shape (n_features,)
            The number of trials.
        logits : float or array-like of shape (n_features,)
            ``log(p / (1 - p))``, of any size.

        Returns
        -------
        distribution : Binomial
            Its log mass is right even where p rounds to 0 or 1.
        """
        return cls(n, logits=logits)

    @classmethod
    def from_natural(cls, natural_parameters: ArrayLike, n: ArrayLike) -> Self:
        """Return the distribution of `n` trials with these logits."""
        return cls(n, logits=natural_parameters)

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike, n: ArrayLike) -> Self:
        """Return the distribution of `n` trials with these mean counts."""
        mean = check_parameters("statistics_mean", statistics_mean, 0)
        trials = check_trials("n", n, len(mean))
        failures = trials - mean
        if failures.min() < 0:
            raise ValueError(f"statistics_mean must be at most n={n!r}, got {mean}.")
        return cls._from_totals(np.column_stack([failures, mean]), trials)

    @classmethod
    def _from_rows(cls, X: FloatArray, shares: FloatArray | None, n: ArrayLike) -> Self:
        trials = check_trials("n", n, X.shape[1])
        return cls._from_totals(count_totals(X, shares, trials, Workers()), trials)

    @property
    def n(self) -> int | np.ndarray:
        """The number of trials: an integer, or one a column if they differ."""
        trials = self._trials.astype(np.int64)
        return trials if np.ptp(trials) else int(trials[0])

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The number of trials, `n`."""
        return {"n": self.n}

    def entropy(self) -> float:
        """Return the entropy, in nats."""
        total = 0.0
        for _, log_mass in self._columns(summation_window):
            mass = np.exp(log_mass)
            total -= times(mass, log_mass).sum() / mass.sum()
        return float(total)

    def _columns(self, choose: Any) -> list[tuple[FloatArray, FloatArray]]:
        """Return each column's window of counts, and their log mass."""
        columns = []
        for j, counts in enumerate(map(choose, self.mean, self.variance, self._trials)):
            cells, trials = self._cells[2 * j : 2 * j + 2], self._trials[j : j + 1]
            log_mass = binomial_log_mass(counts, cells, trials, Workers(1))
            columns.append((counts, log_mass))
        return columns

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        total = np.zeros(len(X))
        for j, n in enumerate(self._trials):
            total += tabulated(partial(_log_choose, n), X[:, j, None], n)
        return total

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return binomial_log_mass(X, self._cells, self._trials, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        if tables_pay(n_samples, self.variance):
            return draw_from_windows(self._columns(window), n_samples, rng)
        n, shape = self._trials.astype(np.int64), (n_samples, self.n_features)
        rarer = draw_binomial(n, self._chances.min(axis=1), shape, rng)
        return np.subtract(n, rarer, out=rarer, where=self.p > 0.5)


def _log_choose(n: float, k: FloatArray) -> FloatArray:
    terms = arrangement_terms(k, n) + arrangement_terms(n - k, n)
    return terms + stirling_remainders(np.array([n]))
