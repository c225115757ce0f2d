"""Turn lists of neighbours into votes, balls or means.

Each class holds the results for all queries. Its `add` fills in those of one
`Neighbors`, wherever they were found.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .neighbors import Goal, Neighbors, reach


class Ballots(NamedTuple):
    """What each point votes for.

    Attributes
    ----------
    starts : ndarray of shape (n_points + 1,) or None
        Point i casts the ballots from ``starts[i]`` up to ``starts[i + 1]``. None
        means one each.
    classes : ndarray of shape (n_ballots,)
    weights : ndarray of shape (n_ballots,) or None
    of_rows : ndarray of shape (n_rows,) or None
        The ballot of each row of positive weight. None means one each.
    """

    starts: IndexArray | None
    classes: IndexArray
    weights: FloatArray | None
    of_rows: IndexArray | None


class Votes:
    """Each class's share of `k` votes; points tied for the last share by weight.

    Parameters
    ----------
    shape : tuple
        (n_queries, n_classes).
    k : int
    ballots : Ballots
    rule : "uniform", "distance" or callable
        What a vote is worth, as `KNNClassifier` takes it.
    to_distances : callable
        Turns the lengths that the search finds into distances, in place.
    own : tuple of ndarray of shape (n_queries,), optional
        The ballot that is each query's own (-1 for none), and the weight to take
        from it, which is at most 1.
    """

    def __init__(
        self,
        shape: tuple[int, int],
        k: int,
        ballots: Ballots,
        rule: str | Callable[[FloatArray], Any],
        to_distances: Callable[[FloatArray], FloatArray],
        own: tuple[IndexArray, FloatArray] | None = None,
    ) -> None:
        self.weight = k + (own is not None)  # to search for
        self._k, self._rule = k, rule
        self._amounts = ballots.weights, own and own[1]
        self._shares, self._to_distances = np.empty(shape), to_distances
        self._parts: list[Neighbors] = []
        self._count = partial(
            compiled("votes").count_votes,
            ballots.starts,
            ballots.classes,
            ballots.weights,
            *(own or (None, None)),
            k,
            reach(k),
            self._shares,
        )

    def add(self, found: Neighbors) -> None:
        """Take the neighbours of some queries."""
        if callable(self._rule):
            self._parts.append(found)
        elif self._rule == "distance":
            self._count(*found, divisors=self._to_distances(found.distances.copy()))
        else:
            self._count(*found)

    def shares(self) -> FloatArray:
        """Return the result, once all queries have been added."""
        if callable(self._rule) and self._parts:
            says = _check_says(self._rule, self._distances())
            for found in self._parts:
                self._count(*found, says=says)
            if np.isnan(self._shares).any():
                raise ValueError("weights gave 0 to all the neighbours of some row.")
        return self._shares

    def _distances(self) -> FloatArray:
        """Return the distance of each vote; a short row repeats its last."""
        width = self._k
        if any(each is not None and (each % 1).any() for each in self._amounts):
            width += max(np.diff(found.starts).max() for found in self._parts)
        table = np.zeros((len(self._shares), width))
        width = max(self._count(*found, out_distances=table) for found in self._parts)
        return self._to_distances(np.maximum.accumulate(table[:, :width], axis=1))


def _check_says(rule: Callable[[FloatArray], Any], distances: FloatArray) -> FloatArray:
    """Return what `rule` gives, with at most 1 in a row; infinities decide alone."""
    says = np.array(rule(distances), dtype=np.float64, order="C")
    if says.shape != distances.shape or not (says >= 0).all():
        found = says.min() if says.shape == distances.shape else f"shape {says.shape}"
        raise ValueError(
            "weights must return a non-negative number for each distance, in an array "
            f"of shape {distances.shape}, got {found}."
        )
    largest = says.max(axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        return np.where(says == np.inf, 1, says / largest)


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
    least_radius : float, default=0
        A smaller ball grows to this radius, and counts all in it.

    Attributes
    ----------
    radii, weights : ndarray of shape (n_queries,)
        The radius of each ball, and the weight that it counts.
    nearest : ndarray of shape (n_queries,)
        The nearest point in it.
    goal : Goal
        What to search for.
    """

    def __init__(
        self,
        n_queries: int,
        k: int,
        weights: FloatArray | None,
        removed: FloatArray | None,
        lone_radius: float | None,
        least_radius: float = 0.0,
    ) -> None:
        self.radii, self.weights = np.empty((2, n_queries))
        self.nearest = np.empty(n_queries, dtype=np.intp)
        spare = removed is not None
        self.goal = Goal(k, weights, 2 + spare, spare, least_radius)
        self._rule = {
            "weights": weights,
            "removed": removed,
            "k": k,
            "reach": reach(k),
            "grow": lone_radius is not None,
            "lone_radius": lone_radius or 0,
            "least_radius": least_radius,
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
    goal : Goal
        What to search for.
    """

    def __init__(
        self, X: FloatArray, k: int, places: FloatArray, weights: FloatArray | None
    ) -> None:
        self.means, self.radii = np.zeros(X.shape), np.empty(len(X))
        self.goal = Goal(k + 1, weights, 2)
        self._rule = {
            "queries": X,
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
