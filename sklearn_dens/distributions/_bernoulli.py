"""The Bernoulli distribution."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._native.discrete import table_log_mass
from .._native.threads import Workers
from .._typing import FloatArray
from ._binomial import BinaryTrials
from ._discrete import check_parameters, count_totals, times


class Bernoulli(BinaryTrials):
    r"""Independent columns of zeros and ones.

    .. math:: p(x) = p^x (1 - p)^{1 - x}

    The statistic is :math:`x` and the natural parameter the logit of :math:`p`.

    Parameters
    ----------
    p : float or array-like of shape (n_features,)
        The probability of a 1.
    logits : float or array-like of shape (n_features,), default=None
        Its log odds, in place of `p` or beside it, for the digits of ``1 - p``.

    Examples
    --------
    >>> from sklearn_dens.distributions import Bernoulli
    >>> Bernoulli([0.5, 0.25]).logpdf([[1, 0], [1, 2]]).round(4)
    array([-0.9808,    -inf])
    >>> Bernoulli.from_logits(1000).logpdf([0])
    array([-1000.])
    """

    def __init__(
        self, p: ArrayLike | None = None, *, logits: ArrayLike | None = None
    ) -> None:
        self._set(1, p, logits)

    @classmethod
    def from_logits(cls, logits: ArrayLike) -> Self:
        """Make the distribution from the log odds of a 1.

        Parameters
        ----------
        logits : float or array-like of shape (n_features,)
            ``log(p / (1 - p))``, of any size.

        Returns
        -------
        distribution : Bernoulli
            Its log mass is right even where p rounds to 0 or 1.
        """
        return cls(logits=logits)

    @classmethod
    def from_natural(cls, natural_parameters: ArrayLike) -> Self:
        """Return the distribution with these logits."""
        return cls.from_logits(natural_parameters)

    @classmethod
    def from_moments(cls, statistics_mean: ArrayLike) -> Self:
        """Return the distribution with these means."""
        return cls(check_parameters("statistics_mean", statistics_mean, 0, 1))

    @classmethod
    def _from_rows(cls, X: FloatArray, shares: FloatArray | None) -> Self:
        return cls._from_totals(count_totals(X, shares, 1, Workers()))

    def entropy(self) -> float:
        """Return the entropy, in nats."""
        return float(times(self._chances, -self._log_chances).sum())

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        return np.where(((X == 0) | (X == 1)).all(axis=1), 0.0, -np.inf)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        edges = np.arange(0, 2 * self.n_features + 1, 2, dtype=np.intp)
        return table_log_mass(X, self._log_chances.ravel(), edges, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        uniform = rng.random((n_samples, self.n_features))
        return (uniform < self.p).astype(np.int64)
