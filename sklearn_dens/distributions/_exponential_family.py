"""The base of the distributions whose log density is linear in a statistic."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_rows, check_weights
from ._base import Distribution


class ExponentialFamily(Distribution):
    r"""The base class of the densities with a sufficient statistic.

    .. math:: \log p(x) = \eta \cdot T(x) + \log h(x) - A(\eta)

    The natural parameters :math:`\eta` and the statistics :math:`T(x)` are flat
    vectors of one length, ``n_statistics``, however many columns :math:`x` has.
    Parameters outside :math:`\eta`, such as a number of trials or a period, are
    `fixed_parameters`; the class methods take them by keyword.

    Notes
    -----
    To define a family, set ``n_features`` and the parameters in ``__init__``
    (each can be set only once), and supply what the example does. The methods
    with an underscore get checked float64 rows, and the class methods among them
    get the fixed parameters too. `logpdf`, `from_data`, `entropy` and
    `kl_divergence` then follow, as do `cdf` and the other questions. A family whose
    draws are whole numbers is taken to be discrete. Where the general formulas would
    lose digits, override ``_log_density(X, workers)``,
    ``_from_rows(X, shares, **fixed)``, ``entropy()`` or ``_kl_divergence(other)``.

    Examples
    --------
    >>> import numpy as np
    >>> from sklearn_dens.distributions import ExponentialFamily
    >>> class Exponential(ExponentialFamily):
    ...     n_features = 1
    ...     def __init__(self, rate):
    ...         self.rate = float(rate)
    ...     @property
    ...     def natural_parameters(self):
    ...         return np.array([-self.rate])
    ...     @property
    ...     def statistics_mean(self):
    ...         return np.array([1 / self.rate])
    ...     @property
    ...     def statistics_covariance(self):
    ...         return np.array([[1 / self.rate**2]])
    ...     @classmethod
    ...     def from_natural(cls, natural_parameters):
    ...         return cls(-natural_parameters[0])
    ...     @classmethod
    ...     def from_moments(cls, statistics_mean):
    ...         return cls(1 / statistics_mean[0])
    ...     def log_normalizer(self):
    ...         return -np.log(self.rate)
    ...     @classmethod
    ...     def _statistics(cls, X):
    ...         return X.copy()
    ...     def _log_base_measure(self, X):
    ...         return np.where(X[:, 0] >= 0, 0.0, -np.inf)
    ...     def _mean_log_base_measure(self):
    ...         return 0.0
    ...     def _draw(self, n_samples, rng):
    ...         return rng.exponential(1 / self.rate, (n_samples, 1))
    >>> fitted = Exponential.from_data([1.0, 3.0])
    >>> fitted
    Exponential(rate=0.5)
    >>> round(fitted.kl_divergence(Exponential(1.0)), 4)
    0.3069
    """

    @derived
    def is_discrete(self) -> Any:
        """Whether `logpdf` is a log probability: by default, if draws are whole."""
        draws = self._draw(64, np.random.default_rng(0))
        return bool(np.all((draws % 1 == 0) & (np.abs(draws) < 2**52)))

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The keywords that make the class methods return this same family."""
        return {}

    @property
    @abstractmethod
    def natural_parameters(self) -> FloatArray:
        """The natural parameters, of shape (n_statistics,)."""

    @property
    @abstractmethod
    def statistics_mean(self) -> FloatArray:
        """The mean of the statistics, which is the log normaliser's gradient."""

    @property
    @abstractmethod
    def statistics_covariance(self) -> FloatArray:
        """The covariance of the statistics, which is the log normaliser's Hessian."""

    @classmethod
    @abstractmethod
    def from_natural(
        cls, natural_parameters: ArrayLike, *args: Any, **fixed: Any
    ) -> Self:
        """Return the member of the family with these natural parameters."""

    @classmethod
    @abstractmethod
    def from_moments(cls, statistics_mean: ArrayLike, *args: Any, **fixed: Any) -> Self:
        """Return the member of the family whose statistics have this mean."""

    @abstractmethod
    def log_normalizer(self) -> float:
        r"""Return :math:`A(\eta)`, which makes the density integrate to 1."""

    @classmethod
    @abstractmethod
    def _statistics(cls, X: FloatArray, *args: Any, **fixed: Any) -> FloatArray:
        """Return a new array with the statistics of each row."""

    @abstractmethod
    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        """Return log h of each row: ``-inf`` outside the support."""

    def _mean_log_base_measure(self) -> float:
        """Return the expectation of log h, which only `entropy` needs."""
        raise NotImplementedError(
            f"{type(self).__name__} must define _mean_log_base_measure or entropy."
        )

    def sufficient_statistics(self, X: ArrayLike) -> FloatArray:
        """Compute :math:`T(x)` for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        statistics : ndarray of shape (n_samples, n_statistics)
            In the order of `natural_parameters`.
        """
        return self._statistics(self._read("X", X), **self.fixed_parameters)

    def log_base_measure(self, X: ArrayLike) -> FloatArray:
        r"""Compute :math:`\log h(x)` for each row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        log_base_measure : ndarray of shape (n_samples,)
            ``-inf`` outside the support.
        """
        return self._log_base_measure(self._read("X", X))

    @classmethod
    def from_data(
        cls, X: ArrayLike, sample_weight: ArrayLike | None = None, **fixed: Any
    ) -> Self:
        """Fit by matching moments, which gives the maximum likelihood.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Observations. A flat array is one column.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        **fixed
            The family's `fixed_parameters`.

        Returns
        -------
        distribution : ExponentialFamily
            The member whose statistics have the same mean as those of `X`.
        """
        rows = check_rows(X, keep_integers=cls._fits_integers)
        if not len(rows):
            raise ValueError(f"X must have at least one row, got shape {rows.shape}.")
        if sample_weight is None:
            return cls._from_rows(rows, None, **fixed)
        shares = check_weights("sample_weight", sample_weight, len(rows))
        kept = shares > 0
        return cls._from_rows(rows[kept], shares[kept], **fixed)

    @classmethod
    def _from_rows(
        cls, X: FloatArray, shares: FloatArray | None, *args: Any, **fixed: Any
    ) -> Self:
        """Fit checked rows; their shares are positive and sum to 1, or are None."""
        mean = np.average(cls._statistics(X, **fixed), axis=0, weights=shares)
        fitted = cls.from_moments(mean, **fixed)
        outside = X[fitted._log_base_measure(X) == -np.inf]
        if len(outside):
            raise ValueError(
                f"X must lie in the support of {cls.__name__}, got {outside[0]}."
            )
        return fitted

    def entropy(self) -> float:
        r"""Compute the entropy, :math:`-E[\log p(x)]`.

        Returns
        -------
        entropy : float
            In nats.
        """
        return -self._mean_log_ratio(self) - self._mean_log_base_measure()

    def kl_divergence(self, other: Self) -> float:
        r"""Compute the Kullback-Leibler divergence :math:`E_p[\log p(x) / q(x)]`.

        Parameters
        ----------
        other : ExponentialFamily
            The distribution :math:`q`, of the same family and over the same rows
            as this one, which is :math:`p`.

        Returns
        -------
        divergence : float
            In nats; never negative.
        """
        if not self._is_comparable(other):
            related = isinstance(other, type(self))
            raise (ValueError if related else TypeError)(
                f"other must be of the same family and size as {self!r}, got {other!r}."
            )
        self._check_order(other)
        return max(float(self._kl_divergence(other)), 0.0)

    def _is_comparable(self, other: Any) -> bool:
        return (
            isinstance(other, type(self))
            and other.n_features == self.n_features
            and other.natural_parameters.shape == self.natural_parameters.shape
            and all(
                np.array_equal(value, other.fixed_parameters[name])
                for name, value in self.fixed_parameters.items()
            )
        )

    def _kl_divergence(self, other: Self) -> float:
        return self._mean_log_ratio(self) - self._mean_log_ratio(other)

    def _mean_log_ratio(self, other: Self) -> float:
        """Return the expectation, under this distribution, of log(other / h)."""
        return float(other._log_ratio(self.statistics_mean))

    def _log_ratio(self, statistics: FloatArray) -> FloatArray:
        """Return log(p / h). A statistic of 0 cancels even an infinite parameter."""
        natural = np.where(statistics == 0, 0.0, self.natural_parameters)
        return np.sum(natural * statistics, axis=-1) - self.log_normalizer()

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        log_density = np.array(self._log_base_measure(X), dtype=np.float64)
        inside = log_density > -np.inf
        statistics = self._statistics(X[inside], **self.fixed_parameters)
        log_density[inside] += self._log_ratio(statistics)
        return log_density
