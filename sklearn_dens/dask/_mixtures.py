"""Mixtures: starts are tried on a sample, and each later pass sums over partitions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np

from .._data.weights import merge_duplicates
from .._gaussian.moments import Moments, merge, summarize
from .._mixture.estimator import MixtureDensity
from .._mixture.gradient_gmm import GradientGMM
from .._mixture.objective import Family, Rows, Statistics
from .._native.threads import Workers
from .._typing import FloatArray
from ._partitions import Batch, CountedPartitions, for_tasks
from ._sampling import draw_sample, sample_size

Pass = Callable[[FloatArray, FloatArray, Workers], Statistics]


@dataclass
class _PartitionedRows(Rows):
    data: CountedPartitions
    n_threads: int

    def add_up(self, statistics: Pass) -> Statistics:
        task = partial(_statistics, statistics, self.data.weight, self.n_threads)
        return self.data.reduce(task, _add)


def _statistics(
    statistics: Pass, weight: float, n_threads: int, batch: Batch
) -> Statistics:
    return statistics(batch.rows, batch.row_weights / weight, Workers(n_threads))


def _add(first: Statistics, second: Statistics) -> Statistics:
    return first[0] + second[0], first[1] + second[1]


def fit_mixture(estimator: MixtureDensity, data: CountedPartitions) -> None:
    """Maximise the likelihood of all the rows."""
    size = sample_size(estimator.n_features_in_)
    if not isinstance(estimator.n_components, str):
        size = max(size, int(estimator.n_components))
    sample = draw_sample(data, size)
    if data.n_rows <= size:
        MixtureDensity._fit(estimator, *sample)
        return
    estimator._n_rows_seen, estimator._weight_seen = data.n_rows, data.weight
    n_threads = for_tasks(estimator)._workers().n_threads

    def partitioned(X: FloatArray, weights: FloatArray) -> Rows:
        X, weights, _ = merge_duplicates(X, weights)
        shares = weights / weights.sum()
        return _PartitionedRows(X, shares, 1.0, estimator._workers(), data, n_threads)

    # The first sample tells how far out a row is. The second favours far rows, so
    # that a small, distant cluster gets a start.
    family = estimator._choose_family(partitioned(*sample))
    sample = draw_sample(data, size, partial(_remoteness, family))
    estimator._optimize(partitioned(*sample), data.n_observations)

    # The sample's moments are enough for a start, but `partial_fit` adds to them.
    if isinstance(estimator, GradientGMM):
        arguments = estimator._family_arguments
        diagonal = arguments["moments"]["covariance"].ndim == 1
        arguments["moments"] = data.reduce(
            partial(_moments, diagonal, n_threads), merge
        )


def _moments(diagonal: bool, n_threads: int, batch: Batch) -> Moments:
    return summarize(batch.rows, batch.weights, Workers(n_threads), diagonal=diagonal)


def _remoteness(family: Family, X: FloatArray) -> FloatArray:
    points = family.embed(X)
    squares = np.einsum("ij,ij->i", points, points)
    return 1 + np.minimum(squares, 1e100) / (3 * points.shape[1])
