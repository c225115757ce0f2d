"""Weighted training rows, and the questions that their neighbours answer."""

from __future__ import annotations

import copy
from typing import Any

import numpy as np

from .._checks import check_integer
from .._data.weights import total_weight
from .._native.distinct import Copies, find_distinct, mean_multiplicity
from .._native.listing import Members, RadiusQuery, RowLists
from .._native.neighbors import (
    Consumer,
    DistanceTable,
    Goal,
    NeighborIndex,
    Neighbors,
    check_range,
    reach,
)
from .._native.threads import Workers
from .._native.votes import Ballots, Balls, LocalMeans, Votes
from .._typing import FloatArray, IndexArray
from ._metrics import Metric

# With up to this many rows at a random row's place, a search loses less time to the
# ties than it would take to merge them.
_MOST_MULTIPLICITY = 2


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
    """A search index over the rows of positive weight, its "points".

    Where copies would slow a search, or after `merged`, the copies of a row are one
    point with their total weight. The points, and the queries of every method, are
    in the space that `metric` embeds them in.
    """

    def __init__(
        self, X: Any, weights: FloatArray | None, metric: Metric, workers: Workers
    ) -> None:
        self.rows, self.row_weights, self.metric = X, weights, metric
        self.total = total_weight(weights, X.shape[0])
        self._kept = None if weights is None or weights.all() else weights.nonzero()[0]
        self.n_rows = X.shape[0] if self._kept is None else len(self._kept)
        self.weights = self._kept_weights = self._of_kept(weights)
        self._members = Members(None, self._kept)
        self._copies: Copies | None = None
        self._counts: FloatArray | None = None
        self._index: NeighborIndex | DistanceTable | None = None
        self._place_points(workers)

    def _place_points(self, workers: Workers) -> None:
        self.points = self.metric.embed(self.kept_rows, workers)
        if not self.metric.on_sphere:
            check_range(self.points, workers)
        if mean_multiplicity(self.points) > _MOST_MULTIPLICITY:
            self._merge(workers)

    def _merge(self, workers: Workers) -> None:
        self.points, self._copies = find_distinct(self.points, workers)
        if self._copies is None:
            return
        labels, starts, rows = self._copies
        self._members = Members(
            starts, rows if self._kept is None else self._kept[rows]
        )
        self.weights = self._counts = np.subtract(starts[1:], starts[:-1], dtype=float)
        if self._kept_weights is not None:
            self.weights = np.bincount(labels, self._kept_weights).astype(np.float64)
        self._index = None

    def merged(self, workers: Workers) -> Neighborhood:
        """Return the same rows as distinct points, which a density needs."""
        if self._copies is not None:
            return self
        merged = copy.copy(self)
        merged._merge(workers)
        return self if merged._copies is None else merged

    def index(self, workers: Workers) -> NeighborIndex | DistanceTable:
        """Return the search structure, which is built on first use."""
        if self._index is None:
            p, magnitude = self.metric.p, self.metric.magnitude
            self._index = NeighborIndex(self.points, workers, p, magnitude)
        return self._index

    @property
    def kept_rows(self) -> FloatArray:
        """The rows of positive weight, as they were given."""
        return self._of_kept(self.rows)

    def _of_kept(self, values: Any) -> Any:
        return values if values is None or self._kept is None else values[self._kept]

    def _for_all_rows(self, of_kept: IndexArray | None) -> IndexArray:
        """Spread numbers (by default 0, 1, 2, ...) over the rows; -1 if weightless."""
        numbers = np.full(self.rows.shape[0], -1)
        kept = slice(None) if self._kept is None else self._kept
        numbers[kept] = np.arange(self.n_rows) if of_kept is None else of_kept
        return numbers

    def search(self, X: Any, goal: Goal, consume: Consumer, workers: Workers) -> None:
        """Hand the neighbours of the queries to `consume`, a part at a time."""
        self.index(workers).search(X, goal, consume, workers)

    def _with_distances(self, consume: Consumer) -> Consumer:
        """Return a consumer that turns lengths into distances first."""

        def convert(found: Neighbors) -> None:
            self.metric.to_distances(found.distances)
            consume(found)

        return convert

    def nearest_rows(
        self, X: Any, k: int, workers: Workers, skip_own: bool = False
    ) -> RowLists:
        """Find `k` rows, whatever their weights; with `skip_own`, X is the rows."""
        found = RowLists.nearest(X.shape[0], k, self._members, skip_own)
        goal = Goal(k + skip_own, self._counts)
        self.search(X, goal, self._with_distances(found.add), workers)
        return found

    def rows_within(
        self, X: Any, radius: float, workers: Workers, skip_own: bool = False
    ) -> RadiusQuery:
        """Ask for the rows within a distance; with `skip_own`, X is the rows."""
        goal, own_points = Goal.within(self.metric.to_length(radius)), None
        if skip_own:
            own_points = self._for_all_rows(self._copies and self._copies.labels)

        def search(rows: slice, consume: Consumer) -> None:
            part = X[rows].copy() if rows.step else X
            self.search(part, goal, self._with_distances(consume), workers)

        return RadiusQuery(
            search, X.shape[0], self.n_rows, self._members, own_points, workers
        )

    def ballots(self, classes: IndexArray, n_classes: int) -> Ballots:
        """Merge the classes of the rows of positive weight, point by point."""
        if self._copies is None:
            return Ballots(None, classes, self._kept_weights, None)
        pairs = self._copies.labels * n_classes + classes
        distinct = np.unique(pairs)
        places = distinct.searchsorted(pairs)
        weights = np.bincount(places, self._kept_weights).astype(np.float64)
        starts = distinct.searchsorted(np.arange(len(self.points) + 1) * n_classes)
        return Ballots(starts, distinct % n_classes, weights, places)

    def left_out(self) -> FloatArray:
        """Return the weight that leaving each row out takes from it."""
        if self.row_weights is None:
            return np.ones(self.n_rows)
        return np.minimum(self.row_weights, 1)

    def own_ballots(self, ballots: Ballots) -> tuple[IndexArray, FloatArray]:
        """Return the ballot of each row, and its `left_out` weight."""
        return self._for_all_rows(ballots.of_rows), self.left_out()

    def vote(self, X: Any, votes: Votes, workers: Workers) -> FloatArray:
        """Hold the vote of each query's neighbours, and return its shares."""
        self.search(X, Goal(votes.weight, self.weights), votes.add, workers)
        return votes.shares()

    def balls(
        self,
        X: FloatArray,
        k: int,
        lone_radius: float | None,
        workers: Workers,
        removed: FloatArray | None = None,
        least_radius: float = 0.0,
    ) -> Balls:
        """Measure the ball around each query that reaches a weight of `k`."""
        balls = Balls(len(X), k, self.weights, removed, lone_radius, least_radius)
        self.search(X, balls.goal, balls.add, workers)
        return balls

    def local_means(self, X: FloatArray, k: int, workers: Workers) -> LocalMeans:
        """Average the `k` nearest neighbours of each query."""
        found = LocalMeans(X, k, self.points, self.weights)
        self.search(X, found.goal, found.add, workers)
        return found

    def gaps(self, lone_radius: float, workers: Workers) -> FloatArray:
        """Return each point's lengths to the two nearest other points."""
        n_points = len(self.points)
        gaps = np.full((n_points, 2), lone_radius)
        if k := min(2, n_points - 1):
            found = RowLists.nearest(n_points, k, Members(), skip_own=True)
            self.search(self.points, Goal(k + 1), found.add, workers)
            gaps[:, :k] = found.distances.reshape(-1, k)
        return gaps
