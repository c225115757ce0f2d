"""Plain neighbour searches among rows, for the fits that need a few."""

from __future__ import annotations

from functools import partial

import numpy as np

from .._native.neighbors import MAX_VALUE, Goal, NeighborIndex, Neighbors
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray


def nearest(
    points: FloatArray, queries: FloatArray, count: int, workers: Workers
) -> tuple[IndexArray, FloatArray]:
    """Return the `count` nearest points of each query, and their distances."""
    places = np.empty((len(queries), count), dtype=np.intp)
    distances = np.empty(places.shape)

    def store(found: Neighbors) -> None:
        entries = found.starts[:-1, None] + np.arange(count)
        places[found.rows] = found.points[entries]
        distances[found.rows] = found.distances[entries]

    NeighborIndex(points, workers).search(queries, Goal(count), store, workers)
    return places, distances


def borrow(
    values: FloatArray,
    known: FloatArray,
    X: FloatArray,
    units: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return for each row of `X` the value of the nearest `known` row, in `units`."""

    def measured(rows: FloatArray) -> FloatArray:
        with np.errstate(over="ignore"):
            return np.clip(rows / units, -MAX_VALUE, MAX_VALUE)

    def store(part: FloatArray, found: Neighbors) -> None:
        part[found.rows] = values[found.points[found.starts[:-1]]]

    index, borrowed = NeighborIndex(measured(known), workers), np.empty(len(X))
    for rows in blocks(len(X), X.shape[1], 2**18):
        index.search(
            measured(X[rows]), Goal(1), partial(store, borrowed[rows]), workers
        )
    return borrowed
