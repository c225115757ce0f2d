"""Threaded passes of k-means over weighted points."""

from collections.abc import Callable

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers


class PointTiles:
    """Points laid out a point a lane, and padded with weightless ones to `size`."""

    def __init__(self, points: FloatArray, weights: FloatArray, workers: Workers):
        n_points, n_features = points.shape
        # An odd number of tiles keeps the columns from aliasing in the cache.
        self.size = (-(-n_points // WIDEST_TILE) | 1) * WIDEST_TILE
        self.weights = np.zeros(self.size)
        self.weights[:n_points] = weights
        self._columns = np.zeros((n_features, self.size))
        self._columns[:, :n_points] = points.T
        self._workers = workers

    def try_centres(
        self, candidates: FloatArray, nearest: FloatArray
    ) -> tuple[FloatArray, FloatArray]:
        """Return the inertia, and the `nearest` squared distances, with each added."""
        nearer = np.empty((len(candidates), self.size))
        kernel = compiled("kmeans").try_centres
        return self._add_up(kernel, candidates, nearest, nearer), nearer

    def assign(self, centres: FloatArray, labels: IndexArray) -> FloatArray:
        """Update `labels` (-1: none); return each cluster's change in sum w [x, 1]."""
        return self._add_up(compiled("kmeans").assign, centres, labels)

    def _add_up(
        self, kernel: Callable[..., FloatArray], centres: FloatArray, *rest: np.ndarray
    ) -> FloatArray:
        arguments = self._columns, self.weights, centres, *rest
        first, *others = self._workers.map(
            lambda part: kernel(*arguments, part.start, part.stop),
            self.size,
            1 + 0.08 * centres.size,
            multiple=WIDEST_TILE,
        )
        return sum(others, first)
