"""Neighbour estimators: the local estimator, on the rows that can matter.

A row that is among a query's nearest in all the data is also among its nearest in
any part that holds the row. So each partition offers its nearest rows, ties
included; offers are joined and thinned again; and the estimator's own code
answers from what is left.
"""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple, TypeAlias

import dask.array as da
import numpy as np
from dask.delayed import Delayed, delayed

from .._native.distinct import find_distinct
from .._native.neighbors import NeighborIndex, Neighbors
from .._neighbors.classifier import KNNClassifier
from .._neighbors.density import KNNDensity
from .._typing import FloatArray, IndexArray
from ._kept_rows import KeptRows
from ._partitions import Batch, CountedPartitions, for_tasks

MAX_OFFERED_VALUES = 2**24  # for one block of queries
_STAND_INS = 1000

Model: TypeAlias = KNNClassifier | KNNDensity


def fit_neighbors(estimator: Model, data: CountedPartitions) -> None:
    """Find K and the classes, and leave the rows where they are."""
    survey = partial(_survey, -(-data.n_rows // _STAND_INS))
    weights, classes = data.reduce(survey, _merge_surveys)
    # The fit chooses and checks K by the total and the median of the weights. So
    # typical weights stand in for all, with one of them carrying the rest.
    weights = data.to_frequencies(weights)
    weights[weights.argmax()] += data.n_observations - weights.sum()
    rows = np.zeros((len(weights), estimator.n_features_in_))
    if isinstance(estimator, KNNClassifier):
        estimator.fit(rows, np.zeros(len(rows)), weights)
        estimator.classes_ = classes
    else:
        estimator._fit(rows, weights)
    _NeighborRows(estimator, data).install(estimator)


def _survey(stride: int, batch: Batch) -> tuple[FloatArray, np.ndarray]:
    """Return every `stride`-th weight of all the rows, and the classes, if any."""
    weights = batch.row_weights[-batch.rows_before % stride :: stride].copy()
    return weights, np.unique([] if batch.labels is None else batch.labels)


def _merge_surveys(
    first: tuple[FloatArray, np.ndarray], second: tuple[FloatArray, np.ndarray]
) -> tuple[FloatArray, np.ndarray]:
    return np.append(first[0], second[0]), np.union1d(first[1], second[1])


class _Offer(NamedTuple):
    """Training rows that may be neighbours of the queries."""

    queries: FloatArray
    rows: FloatArray
    frequencies: FloatArray
    classes: IndexArray


class _NeighborRows(KeptRows):
    def __init__(self, fitted: Model, data: CountedPartitions) -> None:
        super().__init__(data)
        self._model = for_tasks(fitted)
        del self._model._rows

    def split(self, X: da.Array) -> da.Array:
        data, n_features = self.data, self._model.n_features_in_
        if data.n_rows * n_features <= MAX_OFFERED_VALUES or math.isnan(X.shape[0]):
            return X
        n_offered = 2 + self._model.n_neighbors_ * data.n_rows / data.n_observations
        limit = math.ceil(MAX_OFFERED_VALUES / (n_offered * n_features))
        return X.rechunk({0: limit}) if max(X.chunks[0]) > limit else X

    def answer(self, method: str, queries: Delayed) -> Delayed:
        model, data = self._model, self.data
        offer = data.lazy_reduce(
            partial(_offer, model, data.to_frequencies), partial(_join, model), queries
        )
        return delayed(partial(_decide, model, method, data.n_observations))(offer)


def _offer(
    model: Model,
    to_frequencies: Callable[[FloatArray], FloatArray],
    batch: Batch,
    queries: FloatArray,
) -> _Offer | None:
    if not len(queries):
        return None
    classes = np.zeros(len(batch.rows), dtype=np.intp)
    if batch.labels is not None:
        classes = model.classes_.searchsorted(batch.labels)
    frequencies = to_frequencies(batch.row_weights)
    return _thin(model, _Offer(queries, batch.rows, frequencies, classes))


def _join(model: Model, first: _Offer, second: _Offer) -> _Offer:
    fields = map(np.concatenate, zip(first[1:], second[1:], strict=True))
    return _thin(model, _Offer._make([first.queries, *fields]))


def _thin(model: Model, offer: _Offer) -> _Offer:
    """Keep the rows that some query needs, with copies in one class merged."""
    queries, rows, frequencies, classes = offer
    workers = model._workers()
    points, copies = find_distinct(rows, workers)
    places = np.arange(len(rows)) if copies is None else copies.labels
    needed = np.zeros(len(points), dtype=bool)

    def mark(found: Neighbors) -> None:
        needed[found.points] = True

    weights = np.bincount(places, frequencies).astype(np.float64, copy=False)
    # Two points at least, as a ball that holds only one grows to the next.
    NeighborIndex(points, workers).search(
        queries, mark, workers, model.n_neighbors_, weights, n_points=2
    )
    kept, n_classes = needed[places], classes.max() + 1
    pairs, inverse = np.unique(
        (places * n_classes + classes)[kept], return_inverse=True
    )
    totals = np.bincount(inverse, frequencies[kept]).astype(np.float64, copy=False)
    return _Offer(queries, points[pairs // n_classes], totals, pairs % n_classes)


def _decide(
    model: Model, method: str, n_observations: float, offer: _Offer | None
) -> np.ndarray | None:
    if offer is None:
        return None
    local = copy.copy(model)
    local._rows, local._weights = offer.rows, offer.frequencies
    if isinstance(local, KNNClassifier):
        local._class_indices = offer.classes
        return getattr(local, method)(offer.queries)
    log_share = math.log(offer.frequencies.sum()) - math.log(n_observations)
    return local._log_density(offer.queries) + log_share
