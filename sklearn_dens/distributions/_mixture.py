"""Weighted sums of distributions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._checks import check_flag
from .._data.domain import Domain
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_rows, check_vector, check_weights, split_columns
from ._base import Distribution, MixtureScorer, check_distributions, draw_in_blocks
from ._covariance import RowMap
from ._gaussian import Gaussian

_BLOCK_VALUES = 2**18


class Mixture(Distribution):
    r"""A distribution that picks one of its components at random, and draws from it.

    .. math:: p(x) = \sum_k \pi_k \, p_k(x)

    Parameters
    ----------
    weights : array-like of shape (n_components,)
        Non-negative shares of the components, which are scaled to a sum of 1.
    components : sequence of distributions
        Any distributions of this module with the same number of columns.
    has_tail : bool, default=False
        Whether the last component is a tail: a slight, broad one that may have no
        moments. Moments, conditional means and the search for modes leave it out.

    Attributes
    ----------
    weights : ndarray of shape (n_components,)
        The probability of each component.
    components : tuple of distributions
        The components.
    n_features : int
        The number of columns.

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian, Mixture
    >>> mixture = Mixture([0.5, 0.5], [Gaussian([0, 0], 1), Gaussian([4, 10], 1)])
    >>> mixture.responsibilities([[2, 5]])
    array([[0.5, 0.5]])
    >>> mixture.conditional_mean([0], [[0], [2], [4]]).round(2)
    array([[ 0.],
           [ 5.],
           [10.]])
    """

    def __init__(
        self,
        weights: ArrayLike,
        components: Iterable[Distribution],
        *,
        has_tail: bool = False,
    ) -> None:
        parts = check_distributions("components", components)
        widths = [part.n_features for part in parts]
        if len(set(widths)) != 1:
            raise ValueError(
                "components must be one or more distributions with the same number "
                f"of columns, got {widths} columns."
            )
        self.weights = check_weights("weights", weights, len(parts))
        self.components: tuple[Distribution, ...] = parts
        self.n_features = widths[0]
        self.has_tail = check_flag("has_tail", has_tail)
        if self.has_tail and not self.weights[:-1].any():
            raise ValueError(
                f"With has_tail, the other components need weight, got {weights}."
            )

    @property
    def is_discrete(self) -> bool:
        """Whether all the components are."""
        return all(component.is_discrete for component in self.components)

    @property
    def domain(self) -> Domain:
        """Where the columns lie: within the widest bounds of any component."""
        low, high, periodic = np.stack([each.domain for each in self.components], 1)
        return Domain(low.min(axis=0), high.max(axis=0), periodic.all(axis=0))

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        terms = [each._held_out(X, removed, workers) for each in self.components]
        with np.errstate(divide="ignore"):
            return np.logaddexp.reduce(np.log(self.weights)[:, None] + terms)

    @derived
    def _scorer(self) -> MixtureScorer:
        with np.errstate(divide="ignore"):
            log_weights = np.log(self.weights)
        family, *others = {type(component) for component in self.components}
        fused = None if others else family._mixture_scorer(log_weights, self.components)
        return fused or _ScorerInTurn(log_weights, self.components)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._scorer.log_density(X, workers)

    def _responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._scorer.responsibilities(X, workers)

    def responsibilities(self, X: ArrayLike) -> FloatArray:
        r"""Compute the probability of each component, :math:`\pi_k p_k(x) / p(x)`.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows to evaluate.

        Returns
        -------
        responsibilities : ndarray of shape (n_samples, n_components)
            Each row sums to 1. One that no component can produce gets `weights`.
        """
        workers = Workers()
        return self._responsibilities(self._check_rows(X, workers), workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        # Shuffling is several times quicker in blocks that stay in the cache.
        size = min(self.n_features, _BLOCK_VALUES / 2048 / len(self.weights))
        return draw_in_blocks(
            self._draw_block, n_samples, size, rng, _BLOCK_VALUES // 8
        )

    def _draw_block(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(n_samples, self.weights)
        parts = [
            component._draw(count, rng)
            for component, count in zip(self.components, counts, strict=True)
        ]
        return np.concatenate(parts).take(rng.permutation(n_samples), axis=0)

    def _gather(self, name: str) -> FloatArray:
        """Return an attribute of every component, stacked."""
        return np.array([getattr(component, name) for component in self.components])

    @property
    def mean(self) -> FloatArray:
        """The mean of each column, if the components have one."""
        return np.tensordot(self.weights, self._gather("mean"), 1)

    def _weighted_gaps(self) -> FloatArray:
        """Weight the gaps before squaring: a far, light component must not overflow."""
        return (self._gather("mean") - self.mean) * np.sqrt(self.weights)[:, None]

    @property
    def variance(self) -> FloatArray:
        """The variance of each column: that within the components plus that between."""
        between = np.sum(self._weighted_gaps() ** 2, axis=0)
        return np.tensordot(self.weights, self._gather("variance"), 1) + between

    @property
    def covariance(self) -> FloatArray:
        """The covariance matrix, if the components have one."""
        gaps = self._weighted_gaps()
        return np.tensordot(self.weights, self._gather("covariance"), 1) + gaps.T @ gaps

    def _gaussians(self, method: str) -> Sequence[Gaussian]:
        for component in self.components:
            if not isinstance(component, Gaussian):
                raise TypeError(
                    f"{method} needs Gaussian components, "
                    f"got {type(component).__name__}."
                )
        return cast(Sequence[Gaussian], self.components)

    def marginal(self, indices: ArrayLike) -> Mixture:
        """Return the distribution of some columns of a mixture of Gaussians.

        Parameters
        ----------
        indices : int or array-like of int
            The columns to keep, in the order wanted.

        Returns
        -------
        marginal : Mixture
            Their distribution.
        """
        gaussians = self._gaussians("marginal")
        return Mixture(self.weights, [each.marginal(indices) for each in gaussians])

    def conditional(self, indices: ArrayLike, values: ArrayLike) -> Mixture:
        """Return the distribution of the other columns, given the values of some.

        Parameters
        ----------
        indices : int or array-like of int
            The columns that are known.
        values : float or array-like of shape (len(indices),)
            Their values.

        Returns
        -------
        conditional : Mixture
            The components, which must be Gaussian, each conditioned and weighted
            by its responsibility for `values`.
        """
        gaussians = self._gaussians("conditional")
        parts = [each.conditional(indices, values) for each in gaussians]
        row = check_vector("values", values)[None]
        return Mixture(self.marginal(indices).responsibilities(row)[0], parts)

    def conditional_mean(self, indices: ArrayLike, values: ArrayLike) -> FloatArray:
        """Predict the other columns from some, for many rows at once.

        Parameters
        ----------
        indices : int or array-like of int
            The columns that are known.
        values : array-like of shape (n_samples, len(indices))
            Their values.

        Returns
        -------
        mean : ndarray of shape (n_samples, n_features - len(indices))
            The mean of `conditional` for each row.
        """
        gaussians = self._gaussians("conditional_mean")
        given, rest = split_columns(indices, self.n_features)
        # Predictions usually come many times from the same columns.
        key = given.tobytes()
        if (prepared := self._last_regression.get(key)) is None:
            maps = [each._regression(given, rest) for each in gaussians]
            self._last_regression.clear()
            prepared = self._last_regression[key] = self.marginal(given), maps
        known, maps = prepared
        workers = Workers()
        rows = check_rows(values, len(given), workers, name="values")
        mean = np.zeros((len(rows), len(rest)))
        for block in blocks(len(rows), len(gaussians), _BLOCK_VALUES):
            shares = known._responsibilities(rows[block], workers)
            for share, predict in zip(shares.T, maps, strict=True):
                mean[block] += share[:, None] * predict(rows[block])
        return mean

    @derived
    def _last_regression(self) -> dict[bytes, tuple[Mixture, list[RowMap]]]:
        return {}


class _ScorerInTurn:
    """Scores any components, one after another, on blocks of rows."""

    def __init__(
        self, log_weights: FloatArray, components: Sequence[Distribution]
    ) -> None:
        self._log_weights = log_weights[:, None]
        self._components = components

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        first, *others = self._log_weights[:, 0]
        logs = self._components[0]._log_density(X, workers)
        logs += first
        for log_weight, component in zip(others, self._components[1:], strict=True):
            logs = component._add_to(logs, log_weight, X, workers)
        return logs

    def responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        result = np.empty((len(X), len(self._components)))
        for block in blocks(*result.shape, _BLOCK_VALUES):
            rows = X[block]
            terms = np.array(
                [each._log_density(rows, workers) for each in self._components]
            )
            terms[:, (terms + self._log_weights).max(axis=0) == -np.inf] = 0
            result[block] = softmax(terms + self._log_weights, axis=0).T
        return result
