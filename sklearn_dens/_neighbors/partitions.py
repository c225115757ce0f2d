"""Neighbours among partitioned rows: the local estimator, on the rows that can matter.

A row that is among a query's nearest in all the data is also among its nearest in
any part that holds the row. So each partition offers its nearest rows, ties
included; offers are joined and thinned again; and the estimator's own code
answers from what is left.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._data.source import Batch, PartitionedQuery, Source
from .._native.distinct import find_distinct
from .._native.neighbors import Goal, NeighborIndex, Neighbors
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ..distributions._metrics import Metric


class Offer(NamedTuple):
    """Training rows that may be neighbours of the queries."""

    queries: FloatArray
    rows: FloatArray
    frequencies: FloatArray
    classes: IndexArray


def neighbor_query(
    source: Source,
    goal: Goal,
    metric: Metric,
    n_features: int,
    decide: Callable[[str, Offer], np.ndarray],
) -> PartitionedQuery:
    """Return the query that gathers what `goal` asks, and has `decide` answer."""
    weights, classes = source.weights, source.classes

    def offer(batch: Batch, queries: FloatArray) -> Offer:
        codes = np.zeros(len(batch.X), dtype=np.intp)
        if classes is not None:
            codes = classes.searchsorted(batch.labels)
        frequencies = weights.scale_up(batch.weights.each)
        return _thin(Offer(queries, batch.X, frequencies, codes), goal, metric)

    def join(first: Offer, second: Offer) -> Offer:
        fields = map(np.concatenate, zip(first[1:], second[1:], strict=True))
        return _thin(Offer._make([first.queries, *fields]), goal, metric)

    n_offered = 2 + goal.weight * weights.n_rows / weights.n_observations
    return PartitionedQuery(source, offer, join, decide, n_offered * n_features)


def _thin(offer: Offer, goal: Goal, metric: Metric) -> Offer:
    """Keep the rows that some query needs, with copies in one class merged."""
    queries, rows, frequencies, classes = offer
    workers = Workers()
    points, copies = find_distinct(metric.embed(rows, workers), workers)
    places = np.arange(len(rows)) if copies is None else copies.labels
    needed = np.zeros(len(points), dtype=bool)

    def mark(found: Neighbors) -> None:
        needed[found.points] = True

    weights = np.bincount(places, frequencies).astype(np.float64, copy=False)
    NeighborIndex(points, workers, metric.p, metric.magnitude).search(
        metric.embed(queries, workers), goal._replace(weights=weights), mark, workers
    )
    kept, n_classes = needed[places], classes.max() + 1
    _, firsts, inverse = np.unique(
        (places * n_classes + classes)[kept], return_index=True, return_inverse=True
    )
    totals = np.bincount(inverse, frequencies[kept]).astype(np.float64, copy=False)
    chosen = np.flatnonzero(kept)[firsts]
    return Offer(queries, rows[chosen], totals, classes[chosen])
