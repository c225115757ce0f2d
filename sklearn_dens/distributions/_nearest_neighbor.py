"""The distribution of a nearest-neighbour estimate."""

from __future__ import annotations

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_flag, check_number
from .._data.domain import Domain
from .._data.effective_size import weigh_evidence
from .._data.heaps import find_point_masses
from .._data.resolution import usual_gap
from .._data.schema import Schema, check_resolution, is_auto
from .._data.sphere import TURN, globe
from .._data.weights import (
    check_sample_weight,
    drop_weightless,
    merge_duplicates,
    total_weight,
)
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._arrays import check_array, check_rows
from ._base import Distribution
from ._density import read_only
from ._effective_steps import effective_steps
from ._kernel_mixture import SMALLEST_BANDWIDTH, KernelMixture
from ._metrics import make_metric
from ._mixture import Mixture
from ._neighborhood import Neighborhood, check_n_neighbors
from ._tapered import TaperedDensity
from ._textbook import TextbookEstimate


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
    metric : str, default="euclidean"
        One of those of `~sklearn_dens.KNNDensity`.
    p : float, default=2
        The power of "minkowski".
    center : array-like of shape (n_features,), default=None
        For "seuclidean" and "mahalanobis", a place amid the points, for accuracy.
    scale : array-like of shape (n_features,) or (n_features, n_features), default=None
        For "seuclidean", the standard deviations. For "mahalanobis", the lower
        Cholesky factor of the covariance.
    resolution : "auto", float or one a column, default=0
        The step to which each column was recorded. No ball is narrower.
    lone_radius : float, default=1.0
        The radius of a ball that finds no second point to grow to.
    point_masses : bool, default=False
        Whether a point that holds much of the weight keeps it, in a cell of its own.

    Attributes
    ----------
    on_sphere : bool
        Whether the columns are latitude and longitude, as for "haversine".
    period : float or None
        A full turn, if they are.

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
        metric: str = "euclidean",
        p: float = 2,
        center: ArrayLike | None = None,
        scale: ArrayLike | None = None,
        resolution: Any = 0,
        lone_radius: float = 1.0,
        point_masses: bool = False,
    ) -> None:
        self.points = check_rows(points, name="points")
        self.weights = check_sample_weight(weights, len(self.points))
        total = total_weight(self.weights, len(self.points))
        self.n_neighbors = check_n_neighbors(n_neighbors, total)
        self.lone_radius = check_number("lone_radius", lone_radius, 0, above=True)
        self.point_masses = check_flag("point_masses", point_masses)
        self.n_features = self.points.shape[1]
        self.metric, self.p = metric, p
        self.center = None if center is None else check_array("center", center)
        self.scale = None if scale is None else check_array("scale", scale)
        self._metric = make_metric(metric, self.n_features, p, self.center, self.scale)
        self.on_sphere = metric == "haversine"
        self.period = TURN if self.on_sphere else None
        if not self._metric.dimension:
            raise ValueError(
                "A density of directions, with metric='cosine', needs at least two "
                "columns, got n_features = 1."
            )
        self._given_resolution = resolution
        if not is_auto(resolution):
            check_resolution(resolution, self.n_features)

    @derived
    def resolution(self) -> FloatArray:
        """The step to which each column was recorded; 0 if it is exact."""
        rows, weights = drop_weightless(self.points, self.weights)
        given = self._given_resolution
        schema = Schema(rows, weights, resolution=given)
        return read_only(effective_steps(schema, rows, weights, given))

    @property
    def domain(self) -> Domain:
        """Where the columns lie; on the globe, longitude has a period."""
        return globe() if self.on_sphere else super().domain

    def _modes(self) -> FloatArray:
        if self.metric == "cosine":
            raise NotImplementedError(
                "A density of directions is level along each ray, so it has no modes "
                "to climb to. Use the draws of sample whose logpdf is highest."
            )
        return super()._modes()

    @derived
    def _neighborhood(self) -> Neighborhood:
        return Neighborhood(self.points, self.weights, self._metric, Workers())

    @derived
    def _estimate(self) -> TextbookEstimate:
        return TextbookEstimate(
            self._neighborhood.merged(Workers()),
            self.n_neighbors,
            self.lone_radius,
            self.resolution,
        )

    @derived
    def _tapered(self) -> TaperedDensity:
        return TaperedDensity(self._estimate, Workers())

    @derived
    def _with_masses(self) -> Mixture | None:
        """The cells of the point masses, and the estimate from the other weight.

        A ball would spread a mass over its neighbours, or count only K of it.
        """
        merged = self._estimate.neighborhood.weights
        if not self.point_masses or self._metric.on_sphere or merged is None:
            return None
        if not _is_heavy(merged).any():  # which spares most tables the sort below
            return None
        rows, counts, _ = merge_duplicates(*drop_weightless(self.points, self.weights))
        unit, recurs = weigh_evidence(rows, counts, self.resolution)
        if not (is_mass := recurs & _is_heavy(counts)).any():
            return None
        # A mass is no heap, so it keeps the recorded step where heaps widen that.
        recorded = Schema(rows, counts).resolution
        steps = np.minimum(self.resolution, np.where(recorded > 0, recorded, np.inf))
        sides = [
            step or usual_gap(np.unique(column)) or self.lone_radius
            for step, column in zip(steps, rows.T, strict=True)
        ]
        masses = counts[is_mass] - unit  # one observation stays among the neighbours
        counts[is_mass] = unit
        widths = np.maximum(sides, SMALLEST_BANDWIDTH)
        cells = KernelMixture(rows[is_mass], widths, masses, kernel="box")
        k = min(self.n_neighbors, int(counts.sum()))
        rest = self._arguments()
        rest.update(points=rows, n_neighbors=k, weights=counts, point_masses=False)
        return Mixture([masses.sum(), counts.sum()], [cells, NearestNeighbor(**rest)])

    def _textbook(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return log K / (N V), which has no finite integral."""
        with workers.as_default():
            return self._estimate.log_density(X, workers, removed)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        with workers.as_default():
            if self._with_masses:
                return self._with_masses._log_density(X, workers)
            return self._tapered.log_density(X, workers)

    def _held_out(
        self, X: FloatArray, removed: FloatArray, workers: Workers
    ) -> FloatArray:
        with workers.as_default():
            if self._with_masses:
                return self._with_masses._held_out(X, removed, workers)
            return self._tapered.log_density(X, workers, removed)

    def _draw(self, n_samples: int, rng: np.random.Generator) -> FloatArray:
        if self._with_masses:
            return self._with_masses._draw(n_samples, rng)
        return self._tapered.draw(n_samples, rng, Workers())

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        if self._with_masses:
            return self._with_masses._tail(x, upper, workers)
        return super()._tail(x, upper, workers)

    def _knots(self) -> FloatArray:
        return self._with_masses._knots() if self._with_masses else super()._knots()


def _is_heavy(counts: FloatArray) -> np.ndarray:
    return np.isin(counts, find_point_masses(counts, counts))
