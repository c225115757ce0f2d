"""Neighbours from distances that the user has computed."""

from typing import Any

import numpy as np
from scipy.sparse import issparse

from .._native.neighbors import Consumer, DistanceTable, Goal, reach
from .._native.threads import Workers
from ..distributions._neighborhood import Neighborhood

PRECOMPUTED = "precomputed"


def check_table(table: Any, square: bool) -> Any:
    """Return a finite array or CSR matrix, if it can hold distances."""
    if square and table.shape[0] != table.shape[1]:
        raise ValueError(
            "With metric='precomputed', X must be the square matrix of the distances "
            f"between the training rows, got shape {table.shape}."
        )
    if (least := (table.data if issparse(table) else table).min(initial=0)) < 0:
        raise ValueError(
            "Negative values in data: with metric='precomputed', X must hold "
            f"distances, got {least:g}."
        )
    return table


class TableNeighborhood(Neighborhood):
    """Rows that are known by their distances. What a sparse graph lacks is far."""

    def _place_points(self, workers: Workers) -> None:
        self._index = DistanceTable(self._for_all_rows(None))

    def search(self, X: Any, goal: Goal, consume: Consumer, workers: Workers) -> None:
        if issparse(X) and goal.weight:
            points = self._for_all_rows(None)[X.indices]
            weights = points >= 0
            if goal.weights is not None:
                weights = weights * goal.weights[points]
            queries = np.repeat(np.arange(X.shape[0]), np.diff(X.indptr))
            totals = np.bincount(queries, weights, X.shape[0])
            if totals.min() < reach(goal.weight):
                raise ValueError(
                    f"{goal.weight:g} neighbours of each row are needed, but the graph "
                    f"X holds only {totals.min():g} for row {totals.argmin()}. Make it "
                    "with more neighbours, or lower n_neighbors."
                )
        super().search(X, goal, consume, workers)
