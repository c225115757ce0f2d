"""The rows that the optimiser sees: all of a source's, or a sample and passes."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from .._data.source import Batch, Source
from .._data.weights import merge_duplicates
from .._native.finite import all_finite
from .._native.threads import Workers
from .._typing import FloatArray
from .objective import Family, Rows, Statistics


@dataclass
class PartitionedRows(Rows):
    """A sample, for the starts, of the `source` over which each pass is summed."""

    source: Source

    def add_up(
        self, statistics: Callable[[FloatArray, FloatArray, Workers], Statistics]
    ) -> Statistics:
        total = self.source.weights.total
        return self.source.reduce(
            lambda batch: statistics(batch.X, batch.weights.each / total, Workers()),
            lambda first, second: (first[0] + second[0], first[1] + second[1]),
        )

    def at_hand(self) -> Rows:
        return Rows(self.X, self.weights, self.weights.sum(), self.workers)


def rows_of(source: Source, sample: Batch, workers: Workers) -> Rows:
    """Return the sample, merged and sorted so that order and repeats do not matter."""
    has_gaps = not all_finite(sample.X, workers)
    X = np.nan_to_num(sample.X, nan=np.inf) if has_gaps else sample.X  # NaN != NaN
    X, shares = merge_duplicates(X, sample.weights.frequencies)[:2]
    if has_gaps:
        X[np.inf == X] = np.nan
    # A lighter row could lie so many deviations away that its square overflows.
    np.maximum(shares / shares.sum(), 1e-100, out=shares)
    if len(sample.X) == source.weights.n_rows:
        return Rows(X, shares, 1.0, workers)
    return PartitionedRows(X, shares, 1.0, workers, source)


def remoteness(family: Family, X: FloatArray) -> FloatArray:
    """Return an importance that grows with a row's distance from the centre."""
    points = family.embed(X)
    squares = np.einsum("ij,ij->i", points, points)
    return 1 + np.minimum(squares, 1e100) / (3 * points.shape[1])
