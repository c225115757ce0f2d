"""The Gaussian as an exponential family: its density, draws and parameterisations."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any, Literal

import numpy as np
from numpy.typing import ArrayLike
from typing_extensions import Self

from .._checks import check_option
from .._native.moments import mean_and_covariance
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_vector
from ._covariance import (
    COVARIANCE_TYPES,
    Covariance,
    check_covariance,
    diagonal_of,
    restore_covariance,
)
from ._density import read_only
from ._exponential_family import ExponentialFamily
from ._gaussian_scorer import GaussianScorer

_LOG_2PI = math.log(2 * math.pi)
CACHED_VALUES = 2**15  # 256 kB, which stays in a core's own cache


class GaussianFamily(ExponentialFamily):
    """The part of `Gaussian` that every exponential family has."""

    is_discrete, _takes_gaps = False, True
    _values: FloatArray  # and `_root`: those of a `Covariance`
    _root: FloatArray

    def __init__(
        self, mean: ArrayLike, covariance: ArrayLike, *, cholesky: Any = None
    ) -> None:
        mean = check_vector("mean", mean)
        shape = check_covariance("covariance", covariance, len(mean), cholesky)
        self._store(mean, shape)

    def _store(self, mean: FloatArray, shape: Covariance) -> None:
        vars(self).update(
            mean=read_only(mean.copy()),
            n_features=len(mean),
            _values=read_only(np.array(shape.values, order="C")),
            _root=read_only(shape.root.copy()),
        )

    @classmethod
    def _from_shape(cls, mean: ArrayLike, shape: Covariance) -> Self:
        """Return a Gaussian whose covariance is already checked and factored."""
        gaussian = cls.__new__(cls)
        gaussian._store(check_vector("the resulting mean", mean), shape)
        return gaussian

    def _arguments(self) -> dict[str, Any]:
        covariance = self._values if self._values.ndim else float(self._values)
        return {"mean": self.mean, "covariance": covariance, "cholesky": self._root}

    @derived
    def _shape(self) -> Covariance:
        return restore_covariance(self._values, self._root)

    @derived
    def _scorer(self) -> GaussianScorer:
        return GaussianScorer(np.zeros(1), [self])

    @classmethod
    def _mixture_scorer(
        cls, log_weights: FloatArray, components: Sequence[Any]
    ) -> GaussianScorer:
        return GaussianScorer(log_weights, components)

    @property
    def covariance_type(self) -> str:
        """The form of the covariance: ``"full"``, ``"diag"`` or ``"spherical"``."""
        return self._shape.kind

    @property
    def mean(self) -> FloatArray:
        """The mean of each column."""
        return vars(self)["mean"]

    @property
    def variance(self) -> FloatArray:
        """The variance of each column."""
        return self._shape.variances

    @derived
    def covariance(self) -> FloatArray:
        """The covariance as a matrix, whichever form it has."""
        return read_only(self._shape.full().values)

    @derived
    def precision(self) -> FloatArray:
        """The inverse of the covariance, as a matrix."""
        return read_only(self._shape.inverse().full().values)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._scorer.log_density(X, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        draws = np.empty((n_samples, self.n_features))
        # NumPy is slow along very short rows, so these go a column at a time.
        order: Literal["C", "F"] = "F" if self.n_features < 6 else "C"
        for rows in blocks(n_samples, min(self.n_features, 128), CACHED_VALUES):
            block = rng.standard_normal(out=draws[rows])
            np.add(self._shape.color(block), self.mean, out=block, order=order)
        return draws

    @property
    def fixed_parameters(self) -> dict[str, Any]:
        """The `covariance_type`, which decides what the statistics are."""
        return {"covariance_type": self.covariance_type}

    @property
    def natural_parameters(self) -> FloatArray:
        """``precision @ mean``, then the free entries of ``-precision / 2``."""
        precision = self._shape.inverse().values
        return np.append(self._shape.solve(self.mean), -precision / 2)

    @property
    def statistics_mean(self) -> FloatArray:
        """The mean, then the second moments about zero."""
        moments = self._statistics(self.mean[None], self.covariance_type)[0]
        spherical = self.covariance_type == "spherical"
        spread = self.variance.sum() if spherical else self._values.ravel()
        moments[self.n_features :] += spread
        return moments

    @property
    def statistics_covariance(self) -> FloatArray:
        """The covariance of the statistics, by Isserlis' theorem."""
        mean, S, d = self.mean, self.covariance, self.n_features
        # The products in the statistics are x[i] * x[j].
        columns = np.arange(d)
        full = self.covariance_type == "full"
        i, j = np.divmod(np.arange(d * d), d) if full else (columns, columns)
        cross = S[:, i] * mean[j] + S[:, j] * mean[i]
        products = cross[i] * mean[j, None] + cross[j] * mean[i, None]
        products += S[i][:, i] * S[j][:, j] + S[i][:, j] * S[j][:, i]
        if self.covariance_type == "spherical":
            cross = cross.sum(axis=1, keepdims=True)
            products = products.sum(keepdims=True)
        return np.block([[S, cross], [cross.T, products]])

    @classmethod
    def from_natural(
        cls, natural_parameters: ArrayLike, covariance_type: str = "full"
    ) -> Self:
        """Return the Gaussian with these natural parameters.

        Parameters
        ----------
        natural_parameters : array-like of shape (n_statistics,)
            ``precision @ mean``, then the entries of ``-precision / 2``: all of
            them, those on the diagonal, or the one that the diagonal repeats.
        covariance_type : {"full", "diag", "spherical"}, default="full"
            Which of these three it is.

        Returns
        -------
        gaussian : Gaussian
            The distribution.
        """
        first, second = _split(
            "natural_parameters", natural_parameters, covariance_type
        )
        precision = check_covariance(
            "the precision in natural_parameters", -(second + second.T), len(first)
        )
        return cls._from_shape(precision.solve(first), precision.inverse())

    @classmethod
    def from_moments(
        cls, statistics_mean: ArrayLike, covariance_type: str = "full"
    ) -> Self:
        """Return the Gaussian whose statistics have this mean.

        Moments about zero lose the digits of data far from it; `from_data` does not.

        Parameters
        ----------
        statistics_mean : array-like of shape (n_statistics,)
            The mean of ``x``, then that of ``outer(x, x)``, ``x**2`` or ``x @ x``.
        covariance_type : {"full", "diag", "spherical"}, default="full"
            Which of these three it is.

        Returns
        -------
        gaussian : Gaussian
            The distribution.
        """
        mean, second = _split("statistics_mean", statistics_mean, covariance_type)
        d = len(mean)
        squares = cls._statistics(mean[None], covariance_type)[0, d:]
        values = (second - squares.reshape(second.shape)) / (1 if second.ndim else d)
        name = "the covariance in statistics_mean"
        return cls._from_shape(mean, check_covariance(name, values, d))

    @classmethod
    def _from_rows(
        cls, X: FloatArray, shares: FloatArray | None, covariance_type: str = "full"
    ) -> Self:
        check_option("covariance_type", covariance_type, COVARIANCE_TYPES)
        diagonal = covariance_type != "full"
        origin, offset, values = mean_and_covariance(X, shares, diagonal, Workers())
        if covariance_type == "spherical":
            values = np.asarray(np.sum(values / len(values)))
        shape = check_covariance("the covariance of X", values, X.shape[1])
        return cls._from_shape(origin + offset, shape)

    def log_normalizer(self) -> float:
        r"""Return :math:`(\mu^T \Sigma^{-1} \mu + \log |\Sigma|) / 2`."""
        whitened = self._shape.whiten(self.mean)
        return (float(whitened @ whitened) + self._shape.log_determinant) / 2

    @classmethod
    def _statistics(cls, X: FloatArray, covariance_type: str = "full") -> FloatArray:
        n_rows, d = X.shape
        if covariance_type == "full":
            statistics = np.empty((n_rows, 1 + d, d))

            def fill(rows: slice) -> None:
                statistics[rows, 0] = X[rows]
                np.einsum("ni,nj->nij", X[rows], X[rows], out=statistics[rows, 1:])

            Workers().map(fill, n_rows, 2.0 * d * d)
            return statistics.reshape(n_rows, d + d * d)
        products = X * X
        if covariance_type == "spherical":
            products = products.sum(axis=1, keepdims=True)
        return np.hstack([X, products])

    def _log_base_measure(self, X: FloatArray) -> FloatArray:
        return np.full(len(X), -self.n_features * _LOG_2PI / 2)

    def entropy(self) -> float:
        r"""Return :math:`\log |2 \pi e \Sigma| / 2`, in nats."""
        return (self.n_features * (1 + _LOG_2PI) + self._shape.log_determinant) / 2

    def _is_comparable(self, other: Any) -> bool:
        return isinstance(other, GaussianFamily) and other.n_features == self.n_features

    def _kl_divergence(self, other: Self) -> float:
        """Return it as a sum of terms that are each small for close Gaussians."""
        mine, theirs = self._shape, other._shape
        if "full" in (mine.kind, theirs.kind):
            mine, theirs = mine.full(), theirs.full()
        with np.errstate(over="ignore", invalid="ignore", divide="ignore"):
            gap = theirs.whiten(self.mean - other.mean)
            # The ratio of the roots is the identity plus this.
            excess = theirs.whiten((mine.root - theirs.root).T)
            stretch = diagonal_of(excess)
            log_ratios = np.where(
                np.abs(stretch) < 0.5,
                np.log1p(stretch),
                np.log(diagonal_of(mine.root)) - np.log(diagonal_of(theirs.root)),
            )
            squares = gap @ gap + np.sum(excess * excess)
            divergence = squares / 2 + np.sum(stretch - log_ratios)
        return math.inf if math.isnan(divergence) else float(divergence)


def _split(
    name: str, value: ArrayLike, covariance_type: str
) -> tuple[FloatArray, FloatArray]:
    """Return the linear part of a vector, and the rest shaped like a covariance."""
    check_option("covariance_type", covariance_type, COVARIANCE_TYPES)
    vector = check_vector(name, value)
    size = len(vector)
    d, ndim, allowed = {
        "full": (math.isqrt(size), 2, "d + d * d"),
        "diag": (size // 2, 1, "2 * d"),
        "spherical": (size - 1, 0, "d + 1"),
    }[covariance_type]
    if d == 0 or size != d + d**ndim:
        raise ValueError(
            f"{name} must have length {allowed} for d columns and "
            f"covariance_type={covariance_type!r}, got {size}."
        )
    return vector[:d], vector[d:].reshape((d,) * ndim)
