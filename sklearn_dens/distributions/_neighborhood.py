"""Weighted training rows, and the questions that their neighbours answer."""

import math

import numpy as np

from .._checks import check_integer
from .._data.weights import drop_weightless, total_weight
from .._native.distinct import find_distinct
from .._native.neighbors import NeighborIndex, reach
from .._native.threads import Workers
from .._native.votes import Ballots, Balls, LocalMeans, NearestRows, Votes
from .._typing import FloatArray, IndexArray


def log_ball_volume(radii: FloatArray, n_features: int) -> FloatArray:
    """Return the log volume of Euclidean balls."""
    half = n_features / 2
    return half * math.log(math.pi) - math.lgamma(half + 1) + n_features * np.log(radii)


def check_n_neighbors(n_neighbors: int, total: float) -> int:
    """Return K, if rows of this total weight can supply it."""
    k = check_integer("n_neighbors", n_neighbors)
    if k > 2**62 or reach(k) > total:
        raise ValueError(
            f"n_neighbors must be at most the number of training rows (their "
            f"total weight), got {k} with n_samples = {total:g}."
        )
    return k


class Neighborhood:
    """A search index over the distinct rows of positive weight, its "points".

    Copies of a row are one point with their total weight, so no search is slowed
    by them, and a repeated row is the same as a weighted one.
    """

    def __init__(
        self, X: FloatArray, weights: FloatArray | None, workers: Workers
    ) -> None:
        self.rows, self.total = X, total_weight(weights, len(X))
        kept, self._row_weights = drop_weightless(X, weights)
        self.n_rows = len(kept)
        self.points, self._copies = find_distinct(kept, workers)
        self._index = NeighborIndex(self.points, workers)
        self.weights = self._row_weights
        self._starts = self._counts = None
        self._members = None if kept is X else np.flatnonzero(np.asarray(weights))
        if self._copies is not None:
            labels, self._starts, rows = self._copies
            self._members = rows if self._members is None else self._members[rows]
            self.weights = self._counts = np.diff(self._starts).astype(np.float64)
            if weights is not None:
                self.weights = np.bincount(labels, self._row_weights).astype(np.float64)

    def nearest_rows(
        self, X: FloatArray, k: int, workers: Workers, skip_own: bool = False
    ) -> NearestRows:
        """Find `k` rows, whatever their weights; with `skip_own`, X is the rows."""
        found = NearestRows(len(X), k, self._starts, self._members, skip_own)
        self._index.search(X, found.add, workers, k + skip_own, self._counts)
        return found

    def ballots(self, classes: IndexArray, n_classes: int) -> Ballots:
        """Merge the classes of the rows of positive weight, point by point."""
        if self._copies is None:
            return Ballots(None, classes, self._row_weights)
        pairs = self._copies.labels * n_classes + classes
        distinct = np.unique(pairs)
        weights = np.bincount(distinct.searchsorted(pairs), self._row_weights)
        starts = distinct.searchsorted(np.arange(len(self.points) + 1) * n_classes)
        return Ballots(starts, distinct % n_classes, weights.astype(np.float64))

    def vote(self, X: FloatArray, votes: Votes, workers: Workers) -> FloatArray:
        """Hold the vote of each row's neighbours, and return its shares."""
        self._index.search(X, votes.add, workers, votes.k, self.weights)
        return votes.shares

    def balls(
        self,
        X: FloatArray,
        k: int,
        lone_radius: float | None,
        workers: Workers,
        removed: FloatArray | None = None,
    ) -> Balls:
        """Measure the ball around each row that reaches a weight of `k`."""
        balls = Balls(len(X), k, self.weights, removed, lone_radius)
        self._index.search(X, balls.add, workers, *balls.needs)
        return balls

    def local_means(self, X: FloatArray, k: int, workers: Workers) -> LocalMeans:
        """Average the `k` nearest neighbours of each row."""
        found = LocalMeans(X, k, self.points, self.weights)
        self._index.search(X, found.add, workers, *found.needs)
        return found

    def gaps(self, lone_radius: float, workers: Workers) -> FloatArray:
        """Return each point's distances to the two nearest other points."""
        n_points = len(self.points)
        gaps = np.full((n_points, 2), lone_radius)
        if k := min(2, n_points - 1):
            found = NearestRows(n_points, k, None, None, skip_own=True)
            self._index.search(self.points, found.add, workers, k + 1)
            gaps[:, :k] = found.distances
        return gaps

    def log_density(
        self, balls: Balls, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return log K / (N V) of measured balls."""
        total = self.total if removed is None else self.total - removed
        volumes = log_ball_volume(balls.radii, self.points.shape[1])
        return np.log(balls.weights) - np.log(total) - volumes
