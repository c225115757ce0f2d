"""Weighted sums of distributions."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import Any, cast

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import softmax

from .._checks import check_flag
from .._data.domain import Domain
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray, Function, IndexArray
from ._arrays import check_weights
from ._base import (
    Distribution,
    MixtureScorer,
    check_distributions,
    draw_in_blocks,
)
from ._batches import Batch, MixedBatch, NormalBatch, normalise
from ._density import read_only
from ._gaussian import Gaussian
from ._gaussian_family import CACHED_VALUES
from ._gaussian_scorer import GaussianScorer
from ._modes import with_crossings
from ._scorer_in_turn import ScorerInTurn
from ._summaries import spread

_BLOCK_VALUES = 2**18
_MOST_NATS = 650  # a weight that is lower than another by more would underflow
_MOST_PAIRED = 2**10  # coordinates of the starts for modes, if pairs are to be tried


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
        for part in parts[1:]:
            parts[0]._check_order(part)
        self.weights = check_weights("weights", weights, len(parts))
        self.components: tuple[Distribution, ...] = parts
        self.n_features = widths[0]
        self.has_tail = check_flag("has_tail", has_tail)
        if self.has_tail and not self.weights[:-1].any():
            raise ValueError(
                f"With has_tail, the other components need weight, got {weights!r}."
            )

    @property
    def is_discrete(self) -> bool:
        """Whether all the components are."""
        return all(component.is_discrete for component in self.components)

    @derived
    def _domain(self) -> Domain:
        domains = [each.domain for each in self.components]
        periods = np.array([each.period for each in domains])
        if not np.allclose(periods, periods[0], rtol=1e-9, atol=0):
            raise ValueError(
                "The components must have the same periods to answer this, got "
                f"{np.unique(periods, axis=0).tolist()}, where 0 is none."
            )
        low, high, _ = np.stack(domains, axis=1)
        ends = low.min(axis=0), high.max(axis=0), periods[0] > 0
        return Domain._make(map(read_only, ends))

    @property
    def domain(self) -> Domain:
        """Where the columns lie: within the widest bounds of any component."""
        return self._domain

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
        return fused or ScorerInTurn(log_weights, self.components)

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
        rows = self._read("X", X, workers=workers, gaps=self._takes_gaps)
        return self._responsibilities(rows, workers)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        # Shuffling is several times quicker in blocks that stay in the cache. But each
        # component costs a call, so a block has 256 rows or more for each.
        size = min(self.n_features, CACHED_VALUES / 256 / len(self.weights))
        return draw_in_blocks(self._draw_block, n_samples, size, rng, CACHED_VALUES)

    def _draw_block(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        counts = rng.multinomial(n_samples, self.weights)
        parts = [
            component._draw(count, rng)
            for component, count in zip(self.components, counts, strict=True)
        ]
        return np.concatenate(parts).take(rng.permutation(n_samples), axis=0)

    @derived
    def _takes_gaps(self) -> bool:
        return all(component._takes_gaps for component in self.components)

    @derived
    def _is_gaussian(self) -> bool:
        return all(type(component) is Gaussian for component in self.components)

    @derived
    def _parts(self) -> list[tuple[float, Any]]:
        """The components that have any weight, each after its weight."""
        pairs = zip(self.weights, self.components, strict=True)
        return [(weight, each) for weight, each in pairs if weight > 0]

    @derived
    def _support(self) -> FloatArray:
        low, high = np.stack([each._support for _, each in self._parts], axis=1)
        return np.array([low.min(axis=0), high.max(axis=0)])

    @derived
    def _atoms(self) -> np.ndarray:
        return np.any([each._atoms for each in self.components], axis=0)

    @property
    def _n_terms(self) -> int:
        return sum(each._n_terms for each in self.components)

    @derived
    def _without_tail(self) -> Distribution:
        if len(self.components) == 2:
            return self.components[0]._typical
        return Mixture(self.weights[:-1], self.components[:-1])

    @property
    def _typical(self) -> Any:
        return self._without_tail if self.has_tail else self

    @property
    def mean(self) -> FloatArray:
        """The mean of each column."""
        if self.has_tail or self.domain.periodic.any():
            return self._stored_moments[0].copy()
        return self._gather("mean")[2]

    @property
    def variance(self) -> FloatArray:
        """The variance of each column: that within the components plus that between."""
        if self.has_tail or self.domain.periodic.any():
            return self._stored_moments[1].diagonal().copy()
        shares, means, within = self._gather("variance")
        gaps = (means - shares @ means) * np.sqrt(shares)[:, None]
        return within + np.sum(gaps * gaps, axis=0)

    @property
    def covariance(self) -> FloatArray:
        """The covariance matrix of the columns."""
        return self._stored_moments[1].copy()

    def _gather(self, name: str) -> tuple[FloatArray, FloatArray, FloatArray]:
        """Return the components' weights and means, and the average of an attribute."""
        shares = np.array([weight for weight, _ in self._parts])
        means = np.array([np.ravel(each.mean) for _, each in self._parts])
        values = [np.atleast_1d(getattr(each, name)) for _, each in self._parts]
        return shares, means, np.tensordot(shares, values, 1)

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        if self.domain.periodic.any():
            return super()._moments()
        shares, means, within = self._gather("covariance")
        return self.mean, within + spread(means, shares)[1]

    def _marginal(self, kept: IndexArray) -> Mixture:
        parts = [each._marginal(kept) for each in self.components]
        return Mixture(self.weights, parts, has_tail=self.has_tail)

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> Mixture | None:
        known, row, workers = self._marginal(given), values[None], Workers()
        parts: Any = [
            each._conditional(given, rest, values) for each in self.components
        ]
        if self._is_gaussian and not self.has_tail:
            return Mixture(known._responsibilities(row, workers)[0], parts)
        logs = np.hstack([each._log_density(row, workers) for each in known.components])
        exists = [part is not None for part in parts]
        kept = np.flatnonzero((logs > -np.inf) & (self.weights > 0) & exists)
        if not len(kept):
            return None
        logs = logs[kept] + np.log(self.weights[kept])
        has_tail = self.has_tail and len(kept) > 1 and kept[-1] == len(parts) - 1
        if has_tail:  # the others give the moments, however slight they have become
            logs[-1] = min(logs[-1], logs[:-1].max() + _MOST_NATS)
        return Mixture(softmax(logs), [parts[k] for k in kept], has_tail=bool(has_tail))

    def _log_marginal(self, X: FloatArray, workers: Workers) -> FloatArray:
        if self._takes_gaps:
            return self._log_density(X, workers)
        logs = [each._log_marginal(X, workers) + np.log(w) for w, each in self._parts]
        return np.where(np.isnan(X).all(axis=1), 0, normalise(np.column_stack(logs))[0])

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        is_lone = len(self.components) - self.has_tail == 1
        if self.domain.periodic[column] and not is_lone:  # directions do not average
            return super()._batch(X, column, workers)
        if isinstance(self._scorer, GaussianScorer) and not self.has_tail:
            return self._scorer.batch(X, column, workers)
        log_weights = np.log([weight for weight, _ in self._parts])
        batches = [each._batch(X, column, workers) for _, each in self._parts]
        return MixedBatch(log_weights, batches, self.has_tail and self.weights[-1] > 0)

    def _conditional_mean(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> FloatArray:
        if self.has_tail or not self._is_gaussian:
            return super()._conditional_mean(given, rest, values)
        # Predictions usually come many times from the same columns.
        key, gaussians = given.tobytes(), cast(Sequence[Gaussian], self.components)
        if (prepared := self._last_regression.get(key)) is None:
            maps = [each._regression(given, rest)[0] for each in gaussians]
            self._last_regression.clear()
            prepared = self._last_regression[key] = self._marginal(given), maps
        (known, maps), workers = prepared, Workers()
        mean = np.zeros((len(values), len(rest)))
        for block in blocks(len(values), len(gaussians), _BLOCK_VALUES):
            shares = known._responsibilities(values[block], workers)
            for share, predict in zip(shares.T, maps, strict=True):
                mean[block] += share[:, None] * predict(values[block])
        return mean

    @derived
    def _last_regression(self) -> dict[bytes, tuple[Mixture, list[Function]]]:
        return {}

    @derived
    def _bells(self) -> NormalBatch:
        """One column of Gaussians, as the one row of a batch."""
        means, deviations = np.transpose([each._guess() for each in self.components])
        return NormalBatch(np.zeros(1), self.weights[None], means, deviations)

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        if self._is_gaussian:
            return self._bells.tail(x, upper, np.zeros(len(x), dtype=np.intp))
        return np.sum(
            [w * each._tails(x, upper, workers) for w, each in self._parts], 0
        )

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        return np.sum([w * each._box(low, high, workers) for w, each in self._parts], 0)

    def _knots(self) -> FloatArray:
        return np.unique(np.concatenate([each._knots() for _, each in self._parts]))

    def _guess(self) -> tuple[float, float]:
        return self.components[self.weights.argmax()]._guess()

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        if self.has_tail:
            return self._typical._starts()
        starts = zip(*(each._starts() for _, each in self._parts), strict=True)
        points, roots = map(np.concatenate, starts)
        if len(points) * max(self.n_features, 16) > _MOST_PAIRED or self._atoms.any():
            return points, roots
        return with_crossings(points, roots, self.domain)

    def _modes(self) -> FloatArray:
        modes = np.ascontiguousarray(super()._modes())
        if not self.has_tail:
            return modes
        is_tail = self._responsibilities(modes, Workers())[:, -1] > 0.5
        return self.components[-1]._modes() if is_tail.all() else modes[~is_tail]
