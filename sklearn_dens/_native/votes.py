"""Turn lists of neighbours into rows, votes, balls or means.

Each class holds the results for all queries. Its `add` fills in those of one
`Neighbors`, wherever they were found.
"""

from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .neighbors import Neighbors, reach


class NearestRows:
    """The `k` nearest rows of each query, ties by index, and their distances.

    Point i stands for the ascending rows ``members[starts[i]:starts[i + 1]]``; None
    for either array means 0, 1, 2, ... With `skip_own`, query i never gets row i.
    """

    def __init__(
        self,
        n_queries: int,
        k: int,
        starts: IndexArray | None,
        members: IndexArray | None,
        skip_own: bool,
    ) -> None:
        self.rows = np.empty((n_queries, k), dtype=np.intp)
        self.distances = np.empty((n_queries, k))
        self._rule = {"member_starts": starts, "members": members, "skip_own": skip_own}

    def add(self, found: Neighbors) -> None:
        """Fill in the results of some queries."""
        compiled("votes").list_rows(
            *found, **self._rule, out_rows=self.rows, out_distances=self.distances
        )


class Ballots(NamedTuple):
    """What each point votes for.

    Attributes
    ----------
    starts : ndarray of shape (n_points + 1,) or None
        Point i casts the ballots from ``starts[i]`` up to ``starts[i + 1]``. None
        means one each.
    classes : ndarray of shape (n_ballots,)
    weights : ndarray of shape (n_ballots,) or None
    """

    starts: IndexArray | None
    classes: IndexArray
    weights: FloatArray | None


class Votes:
    """Each class's share of `k` votes; points tied for the last share by weight.

    `shape` is (n_queries, n_classes). With `by_distance`, a vote counts in inverse
    proportion to its distance.
    """

    def __init__(
        self, shape: tuple[int, int], k: int, ballots: Ballots, by_distance: bool
    ) -> None:
        self.k, self.shares = k, np.zeros(shape)
        self._rule = {
            "ballot_starts": ballots.starts,
            "classes": ballots.classes,
            "weights": ballots.weights,
            "k": k,
            "reach": reach(k),
            "by_distance": by_distance,
        }

    def add(self, found: Neighbors) -> None:
        """Fill in the results of some queries."""
        compiled("votes").count_votes(*found, **self._rule, out=self.shares)


class Balls:
    """The ball around each query that reaches a weight of `k`.

    Parameters
    ----------
    n_queries : int
    k : int
    weights : ndarray of shape (n_points,) or None
        The weight of each point.
    removed : ndarray of shape (n_queries,) or None
        The weight to take from the point, if any, that equals each query.
    lone_radius : float or None
        Unless None, a ball of radius 0, or whose k > 1 is all in one point, grows
        to the next point and counts all in it. With no next point it grows to at
        least this radius.

    Attributes
    ----------
    radii, weights : ndarray of shape (n_queries,)
        The radius of each ball, and the weight that it counts.
    nearest : ndarray of shape (n_queries,)
        The nearest point in it.
    needs : tuple
        The `weight`, `weights`, `n_points` and `spare` to search for.
    """

    def __init__(
        self,
        n_queries: int,
        k: int,
        weights: FloatArray | None,
        removed: FloatArray | None,
        lone_radius: float | None,
    ) -> None:
        self.radii, self.weights = np.empty((2, n_queries))
        self.nearest = np.empty(n_queries, dtype=np.intp)
        spare = removed is not None
        self.needs = k, weights, 2 + spare, spare
        self._rule = {
            "weights": weights,
            "removed": removed,
            "k": k,
            "reach": reach(k),
            "grow": lone_radius is not None,
            "lone_radius": lone_radius or 0,
        }

    def add(self, found: Neighbors) -> None:
        """Fill in the results of some queries."""
        compiled("votes").measure_balls(
            *found,
            **self._rule,
            out_radii=self.radii,
            out_weights=self.weights,
            out_nearest=self.nearest,
        )


class LocalMeans:
    """Roughly the mean of each query's `k` nearest neighbours among `places`.

    Attributes
    ----------
    means : ndarray of shape (n_queries, n_features)
    radii : ndarray of shape (n_queries,)
        The distance to the next neighbour, or to the second point if that is more.
    needs : tuple
        The `weight`, `weights` and `n_points` to search for.
    """

    def __init__(
        self, X: FloatArray, k: int, places: FloatArray, weights: FloatArray | None
    ) -> None:
        self.means, self.radii = np.zeros(X.shape), np.empty(len(X))
        self.needs = k + 1, weights, 2
        self._rule = {
            "places": places,
            "weights": weights,
            "k": k,
            "reach": reach(k + 1),
        }

    def add(self, found: Neighbors) -> None:
        """Fill in the results of some queries."""
        compiled("votes").average_neighbors(
            *found, **self._rule, out_means=self.means, out_radii=self.radii
        )
