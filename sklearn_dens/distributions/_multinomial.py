"""The multinomial distribution."""

from __future__ import annotations

import math
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._native.discrete import make_cells, poisson_log_mass, stirling_remainders
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._base import Distribution
from ._binomial import Binomial
from ._categorical import Choices
from ._discrete import (
    MAX_TRIALS,
    SUM_TOLERANCE,
    arrangement_terms,
    check_given,
    check_parameters,
    check_trials,
    count_totals,
    summation_window,
    tabulated,
    times,
)
from ._draws import SAFE_PROBABILITY, draw_binomial, in_streams


class Multinomial(Choices):
    r"""How often each category comes up in `n` trials; a row holds the counts.

    .. math:: p(x) = \frac{n!}{x_1! \cdots x_K!} \prod_k p_k^{x_k}

    The statistics are the counts and the natural parameters their logits. The
    log mass keeps its digits however many trials there are.

    Parameters
    ----------
    n : int
        The number of trials, from 0 to ``2**53 - 1``. Every row sums to it.
    p : array-like of shape (n_features,)
        Probabilities that sum to 1.
    logits : array-like of shape (n_features,), default=None
        Their logarithms, up to a constant, which replace `p`.

    Attributes
    ----------
    n : int
        The number of trials.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens.distributions import Multinomial
    >>> dice = Multinomial(4, [0.5, 0.25, 0.25])
    >>> np.exp(dice.logpdf([[2, 1, 1], [2, 1, 0]])).round(4)
    array([0.1875, 0.    ])
    """

    def __init__(
        self, n: int, p: ArrayLike | None = None, *, logits: ArrayLike | None = None
    ) -> None:
        if logits is None:
            self._set_p(check_given("p", p, "logits"))
        else:
            self._set_logits(logits)
        self.n = int(check_trials("n", n, 1)[0])
        self.n_features = len(self._p)

    @classmethod
    def from_logits(cls, n: int, logits: ArrayLike) -> Self:
        """Make the distribution from log probabilities that need not be normalised.

        Parameters
        ----------
        n : int
            The number of trials.
        logits : array-like of shape (n_features,)
            Of any size; ``-inf`` makes a category impossible.

        Returns
        -------
        distribution : Multinomial
            The distribution with ``p = softmax(logits)``.
        """
        return cls(n, logits=logits)

    @classmethod
    def from_natural(cls, natural_parameters: ArrayLike, n: int) -> Self:
        """Return the distribution of `n` trials with these logits."""
        return cls.from_logits(n, natural_parameters)

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike, n: int | None = None) -> Self:
        """Return the distribution with these mean counts, which sum to `n`."""
        mean = check_parameters("statistics_mean", statistics_mean, 0, MAX_TRIALS)
        total = math.fsum(mean)
        fitted = cls._from_totals(mean, round(total) if n is None else n)
        if not math.isclose(total, fitted.n, rel_tol=SUM_TOLERANCE):
            raise ValueError(
                f"statistics_mean must sum to n={fitted.n}, got a sum of {total}."
            )
        return fitted

    @classmethod
    def _from_rows(
        cls, X: FloatArray, shares: FloatArray | None, n: int | None = None
    ) -> Self:
        totals = count_totals(X, shares, MAX_TRIALS, Workers())[:, 1]
        return cls._from_totals(totals, common_total(X, n, Workers()))

    @classmethod
    def _from_totals(cls, totals: FloatArray, n: int) -> Self:
        """Fit each category's count; with no trials, all are equally likely."""
        totals = totals if totals.any() else totals + 1
        return cls(n, totals / totals.sum())

    @property
    def p(self) -> FloatArray:
        """The probability of each category, of shape (n_features,)."""
        return self._p

    @property
    def logits(self) -> FloatArray:
        """The natural parameters."""
        return self._logits

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The number of trials, `n`."""
        return {"n": self.n}

    @property
    def statistics_mean(self) -> FloatArray:
        """The mean counts."""
        return self.n * self._p

    @property
    def variance(self) -> FloatArray:
        """The variance of each count, of shape (n_features,)."""
        return self.n * self._indicator_variance()

    @property
    def covariance(self) -> FloatArray:
        """The covariance of the counts, which is singular as their sum is fixed."""
        return self.n * self._indicator_covariance()

    def log_normalizer(self) -> float:
        """Return `n` times the log-sum-exp of the logits."""
        return self.n * self._log_total

    def entropy(self) -> float:
        """Return the entropy, in nats."""
        # The log mass is a constant plus a Poisson term for each count, and each
        # count alone is binomial.
        total = -stirling_remainders(np.array(float(self.n)))
        marginals = Binomial(self.n, self._p)._columns(summation_window)
        for cell, (counts, log_mass) in zip(self._cells, marginals, strict=True):
            mass = np.exp(log_mass)
            terms = poisson_log_mass(counts, cell[None], Workers(1))
            total -= times(mass, terms).sum() / mass.sum()
        return max(float(total), 0.0)

    @derived
    def _cells(self) -> FloatArray:  # type: ignore[override]
        return make_cells(float(self.n), self._p, self._log_p)

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        n = float(self.n)
        terms = tabulated(partial(arrangement_terms, n=n), X, n)
        terms += stirling_remainders(np.array([n]))
        with np.errstate(over="ignore"):
            return np.where(np.einsum("ij->i", X) == n, terms, -np.inf)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return poisson_log_mass(X, self._cells, workers, self.n)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        n, size = self.n, self.n_features
        if n <= 3 * size:  # drawing the trials is faster than drawing the counts
            places = self._draw_indices(n_samples * n, rng).reshape(n_samples, n)
            places += np.arange(0, n_samples * size, size)[:, None]
            counts = np.bincount(places.ravel(), minlength=n_samples * size)
            return counts.reshape(n_samples, size)
        # NumPy gives the last category whatever its rounding errors leave over.
        if n * SAFE_PROBABILITY < 1 and self._p[-1] > 0:
            return in_streams(
                lambda stream, rows: stream.multinomial(n, self._p, rows),
                (n_samples, size),
                40.0 * size,
                rng,
            )
        # Each count is binomial, given those before it. The likeliest comes last
        # and takes the trials that are left.
        order = np.argsort(self._p)
        p = self._p[order]
        draws = np.empty((n_samples, size), dtype=np.int64)
        left = np.full(n_samples, n)
        shares = p / np.cumsum(p[::-1])[::-1]
        for j, share in zip(order[:-1], shares[:-1, None], strict=True):
            draws[:, j] = draw_binomial(left, share, left.shape, rng)
            left -= draws[:, j]
        draws[:, order[-1]] = left
        return draws

    @property
    def _largest(self) -> FloatArray:
        return np.full(self.n_features, float(self.n))

    def _marginal(self, kept: IndexArray) -> Distribution:
        if len(kept) == self.n_features:
            return Multinomial(self.n, logits=self._log_p[kept])
        logits = np.append(
            self._log_p[kept], np.logaddexp.reduce(np.delete(self._log_p, kept))
        )
        if len(kept) == 1:
            return Binomial(self.n, logits=logits[0] - logits[1])
        return LeadingCounts(Multinomial(self.n, logits=logits))

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Multinomial | None:
        if self._marginal(given)._log_density(values[None], Workers())[0] == -np.inf:
            return None
        left = self.n - int(values.sum())
        return Multinomial(
            left, logits=self._log_p[rest] if left else np.zeros(len(rest))
        )

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        return self._modes(), np.zeros((1, self.n_features, self.n_features))

    def _modes(self) -> FloatArray:
        # Each count is at least its mean, rounded down. The trials left go greedily.
        counts = np.floor(self.mean)
        for _ in range(self.n - int(counts.sum())):
            counts[np.argmax(self._p / (counts + 1))] += 1
        return counts[None]


class LeadingCounts(Distribution):
    """All but the last of a multinomial's counts, which they determine."""

    is_discrete = True

    def __init__(self, whole: Multinomial) -> None:
        self.whole, self.n_features = whole, whole.n_features - 1

    @derived
    def _support(self) -> FloatArray:
        return self.whole._support[:, :-1]

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        with np.errstate(over="ignore"):
            last = np.nan_to_num(self.whole.n - X.sum(axis=1))
        return self.whole._log_density(np.column_stack([X, last]), workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        return self.whole._draw(n_samples, rng)[:, :-1].copy()

    def _marginal(self, kept: IndexArray) -> Distribution:
        return self.whole._marginal(kept)

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Distribution | None:
        whole = self.whole._conditional(given, np.append(rest, self.n_features), values)
        return whole and whole._marginal(np.arange(len(rest)))

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        return self.whole.mean[:-1], self.whole.covariance[:-1, :-1]

    def _modes(self) -> FloatArray:
        return self.whole._modes()[:, :-1]


def common_total(X: FloatArray, n: ArrayLike | None, workers: Workers) -> int:
    """Return the sum of every row of counts, which must be `n` if that is given."""
    # Counts are below 2**53, so integers cannot overflow in a row of this length.
    dtype = X.dtype if X.shape[1] <= 1024 else np.float64

    def extremes(rows: slice) -> tuple[float, float]:
        totals = np.einsum("ij->i", X[rows], dtype=dtype)
        return totals.min(), totals.max()

    totals = np.ravel(workers.map(extremes, len(X), 1 + X.shape[1] / 2))
    name, n = ("The sum of a row of X", totals[0].item()) if n is None else ("n", n)
    n = int(check_trials(name, n, 1)[0])
    if not totals.min() == totals.max() == n:
        raise ValueError(
            f"Every row of X must sum to the same number of trials, {n}, got a sum of "
            f"{totals[totals != n][0]:.16g}. Counts whose sum varies from row to row "
            "suit the Poisson family."
        )
    return n
