"""The distribution of a nearest-neighbour estimate."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number
from .._data.weights import check_sample_weight, total_weight
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_rows
from ._base import Distribution
from ._neighborhood import Neighborhood, check_n_neighbors
from ._tapered import TaperedDensity


class NearestNeighbor(Distribution):
    """The K-nearest-neighbour estimate, tapered and scaled so that it integrates to 1.

    `~sklearn_dens.KNNDensity` describes it.

    Parameters
    ----------
    points : array-like of shape (n_points, n_features)
        The training rows.
    n_neighbors : int
        K, in units of weight.
    weights : array-like of shape (n_points,), default=None
        How often each point was seen.
    lone_radius : float, default=1.0
        The radius of a ball that finds no second point to grow to.

    Examples
    --------
    >>> from sklearn_dens.distributions import NearestNeighbor
    >>> NearestNeighbor([0, 3, 5, 9], 2).sample(5, random_state=0).shape
    (5, 1)
    """

    def __init__(
        self,
        points: ArrayLike,
        n_neighbors: int,
        weights: ArrayLike | None = None,
        *,
        lone_radius: float = 1.0,
    ) -> None:
        self.points = check_rows(points, name="points")
        self.weights = check_sample_weight(weights, len(self.points))
        total = total_weight(self.weights, len(self.points))
        self.n_neighbors = check_n_neighbors(n_neighbors, total)
        self.lone_radius = check_number("lone_radius", lone_radius, 0, above=True)
        self.n_features = self.points.shape[1]

    @derived
    def _neighborhood(self) -> Neighborhood:
        return Neighborhood(self.points, self.weights, Workers())

    @derived
    def _tapered(self) -> TaperedDensity:
        return TaperedDensity(
            self._neighborhood, self.n_neighbors, self.lone_radius, Workers()
        )

    def _textbook(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return log K / (N V), which has no finite integral."""
        with workers.as_default():
            near = self._neighborhood
        balls = near.balls(X, self.n_neighbors, self.lone_radius, workers, removed)
        return near.log_density(balls, removed)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        return self._held_out(X, None, workers)

    def _held_out(
        self, X: FloatArray, removed: FloatArray | None, workers: Workers
    ) -> FloatArray:
        with workers.as_default():
            return self._tapered.log_density(X, workers, removed)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        return self._tapered.draw(n_samples, rng, Workers())
