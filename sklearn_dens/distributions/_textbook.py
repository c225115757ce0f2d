"""The nearest-neighbour estimate K / (N V), on columns that may have been rounded.

Rounding moves rows onto a grid, where they stand closer than they were. So no ball is
narrower than a column's step. One that is narrower than every step grows, and counts
all that it then holds. Along any coarser column it is only stretched, as that reaches
no further grid points.
"""

from __future__ import annotations

import math

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._data.sphere import to_directions
from .._native.threads import Workers
from .._native.votes import Balls
from .._typing import FloatArray
from ._neighborhood import Neighborhood


class TextbookEstimate:
    """The estimate from `k` neighbours; it has no finite integral."""

    def __init__(
        self, neighborhood: Neighborhood, k: int, lone_radius: float, steps: FloatArray
    ) -> None:
        self.neighborhood, self.k, self.lone_radius = neighborhood, k, lone_radius
        self.steps, self.cell_radii = steps, neighborhood.metric.cell_radii(steps)
        self._least_radius = float(self.cell_radii.min())

    def balls(
        self,
        points: FloatArray,
        workers: Workers,
        removed: FloatArray | None = None,
        grow: bool = True,
    ) -> Balls:
        """Measure the balls around embedded rows, less `removed` at their centres."""
        lone_radius = self.lone_radius if grow else None
        return self.neighborhood.balls(
            points, self.k, lone_radius, workers, removed, self._least_radius
        )

    def log_density(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return log K / (N V) at rows."""
        points = self.neighborhood.metric.embed(X, workers)
        return self.log_density_in(self.balls(points, workers, removed), removed)

    def log_density_in(self, balls: Balls, removed: FloatArray | None) -> FloatArray:
        """Return log K / (N V) of measured balls."""
        metric, total = self.neighborhood.metric, self.neighborhood.total
        volumes = metric.log_volumes(balls.radii) - metric.log_jacobian
        narrowest = balls.radii.min(initial=np.inf)
        for radius in self.cell_radii[self.cell_radii > narrowest]:
            volumes += np.maximum(math.log(radius) - np.log(balls.radii), 0)
        totals = total if removed is None else total - removed
        return np.log(balls.weights) - np.log(totals) - volumes


class CoarseColumns:
    """The columns whose step is so long that balls of a usual `radius` resolve it.

    The estimate has a ridge at each of their values, and a proper version would owe its
    likelihood to the rounding. So that version is level across each value's cell. Its
    proposals are round in a space that shrinks those cells to the width of a ball.
    """

    def __init__(
        self, estimate: TextbookEstimate, radius: float, pivot: FloatArray
    ) -> None:
        near = estimate.neighborhood
        self._metric, self._steps = near.metric, estimate.steps
        self._pivot = self._metric.restore(pivot[None])
        # A cell's deviation, over that of a column within a ball.
        deviations = 2 * CELL_DEVIATION * estimate.cell_radii
        ratios = deviations / radius * math.sqrt(len(pivot))
        self._stretches = np.clip(ratios, 1, 1e100)
        if self._metric.on_sphere:
            self._stretches = np.ones(1)
        self._values = {
            j: np.unique(near.kept_rows[:, j])
            for j in np.flatnonzero(self._stretches > 1)
        }
        self.log_jacobian = self._metric.log_jacobian - np.log(self._stretches).sum()

    def snap(self, X: FloatArray) -> FloatArray:
        """Move each value to the nearest training value, if within half a step."""
        X = X.copy() if self._values else X
        for j, values in self._values.items():
            nearest = values[(values[:-1] / 2 + values[1:] / 2).searchsorted(X[:, j])]
            in_cell = np.abs(X[:, j] / 2 - nearest / 2) <= self._steps[j] / 4
            X[in_cell, j] = nearest[in_cell]
        return X

    def shrink(self, points: FloatArray, workers: Workers) -> FloatArray:
        """Map means of embedded rows to the space of the proposals."""
        if self._metric.on_sphere:  # opposite rows have no mean direction; any will do
            has_direction = points.any(axis=1, keepdims=True)
            return to_directions(np.where(has_direction, points, 1.0))
        if not self._values:
            return points
        offsets = self._metric.restore(points) - self._pivot
        return self._metric.embed(self._pivot + offsets / self._stretches, workers)

    def restore(self, draws: FloatArray) -> FloatArray:
        """Map proposals to rows; `log_jacobian` is that of the inverse map."""
        X = self._metric.restore(draws)
        return self._pivot + (X - self._pivot) * self._stretches if self._values else X
