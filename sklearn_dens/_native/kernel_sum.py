"""Sums of a kernel over weighted points, by the fastest path that meets `rtol`."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .grid import MARGINS, Grid
from .grid_plan import SHARED_RANGE, bounding_box, could_pay, plan_grid
from .threads import Workers
from .weighted_tree import WeightedTree

_BLOCK = 2**16  # queries whose temporaries stay in the cache
_MAX_GRIDS = 4  # far clusters each get their own
_MAX_LEVELS = 96
_POINTS_PER_LEVEL = 400  # on average; with fewer, one tree beats a grid for each


class Queries(NamedTuple):
    """The rows at which to sum, and what is special about each.

    Attributes
    ----------
    rows : ndarray of shape (n_queries, n_features)
    log_floors : ndarray of shape (n_queries,), optional
        The error may be relative to this, where it exceeds the sum.
    own : ndarray of shape (n_queries,), optional
        A point for each query that counts with `own_weights` in place of its weight.
    own_weights : ndarray of shape (n_queries,), optional
    """

    rows: FloatArray
    log_floors: FloatArray | None = None
    own: IndexArray | None = None
    own_weights: FloatArray | None = None

    def take(self, chosen: IndexArray) -> Queries:
        """Return some of the queries."""
        fields = (None if field is None else field.take(chosen, 0) for field in self)
        return Queries._make(fields)


class Sums(NamedTuple):
    """The log of each sum and, if asked for, its gradient in the log bandwidths."""

    logs: FloatArray
    gradients: FloatArray | None

    def add(self, rows: IndexArray, other: Sums) -> None:
        """Add other sums to some distinct rows of these, in place."""
        totals = np.logaddexp(self.logs[rows], other.logs)
        if self.gradients is not None and other.gradients is not None:
            shares = np.exp(other.logs - np.maximum(totals, -np.finfo(float).max))
            gaps = other.gradients - self.gradients[rows]
            self.gradients[rows] += shares[:, None] * gaps
        self.logs[rows] = totals


class _KeptGrid(NamedTuple):
    """A grid that is kept for other bandwidths at the same queries."""

    grid: Grid
    core: FloatArray
    rows: FloatArray
    rtol: float

    def suits(self, rows: FloatArray, bandwidth: FloatArray, rtol: float) -> bool:
        """Return whether the grid can answer this call."""
        ratios = bandwidth / self.grid.bandwidth
        in_range = 1 <= ratios.min() <= ratios.max() <= SHARED_RANGE
        return in_range and rows is self.rows and rtol == self.rtol


class KernelSum:
    """Weighted points, with the tree that all bandwidths share.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
    weights : ndarray of shape (n_points,) or None
        Positive weights.
    kernel : str
        The kernel, which has height 1 at its centre.
    typical_bandwidth : ndarray of shape (n_features,)
        Shapes the tree, and so affects speed alone.
    scales : ndarray of shape (n_points,), optional
        For the Gaussian, what multiplies the bandwidth at each point. A kernel
        keeps its volume, so its height is ``scale ** -n_features``.
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray | None,
        kernel: str,
        typical_bandwidth: FloatArray,
        scales: FloatArray | None = None,
    ) -> None:
        self.points, self.weights, self.kernel = points, weights, kernel
        self.scales = scales
        self.total_weight = float(len(points) if weights is None else weights.sum())
        self._typical_bandwidth = typical_bandwidth
        self._tree: WeightedTree | None = None
        self._kept: _KeptGrid | None = None

    @cached_property
    def box(self) -> FloatArray:
        """The low and high corners of the points."""
        return bounding_box(self.points)

    @cached_property
    def scale_range(self) -> tuple[float, float]:
        """The least and the greatest scale."""
        if self.scales is None:
            return 1.0, 1.0
        return float(self.scales.min()), float(self.scales.max())

    @property
    def log_ceiling(self) -> float:
        """The log of a number that no sum exceeds."""
        log_height = -self.points.shape[1] * math.log(self.scale_range[0])
        return math.log(self.total_weight) + log_height

    @cached_property
    def _levels(self) -> list[tuple[float, IndexArray, KernelSum]]:
        """Each scale, with its points and their own sum; none if there are many."""
        assert self.scales is not None
        distinct = np.unique(self.scales)
        if len(distinct) > min(len(self.points) / _POINTS_PER_LEVEL, _MAX_LEVELS):
            return []
        levels = []
        for scale in distinct.tolist():
            members = np.flatnonzero(self.scales == scale)
            weights = None if self.weights is None else self.weights[members]
            typical = self._typical_bandwidth
            level = KernelSum(self.points[members], weights, self.kernel, typical)
            levels.append((scale, members, level))
        return levels

    def evaluate(
        self,
        queries: Queries,
        bandwidth: FloatArray,
        rtol: float,
        workers: Workers,
        with_gradient: bool = False,
    ) -> Sums:
        """Sum the kernel at each query, to a relative error of `rtol`."""
        shape = queries.rows.shape
        sums = Sums(
            np.full(shape[0], np.nan), np.zeros(shape) if with_gradient else None
        )
        rtol = -math.expm1(-rtol)  # a loss of this share costs the log exactly rtol
        if self.kernel == "gaussian" and could_pay(
            len(self.points), queries.rows, rtol
        ):
            if self.scales is None:
                self._try_grids(queries, bandwidth, rtol, workers, sums)
            elif self._levels:
                self._try_levels(queries, bandwidth, rtol, workers, sums)
        unanswered = np.flatnonzero(np.isnan(sums.logs))
        if len(unanswered):
            if self._tree is None:
                self._tree = WeightedTree(self, self._typical_bandwidth, workers)
            self._tree.evaluate(queries, unanswered, bandwidth, rtol, workers, sums)
        return sums

    def _try_levels(
        self,
        queries: Queries,
        bandwidth: FloatArray,
        rtol: float,
        workers: Workers,
        sums: Sums,
    ) -> None:
        """Fill in the sums from one plain sum a scale, each of which can use a grid.

        Each is right to a third of `rtol` of itself or of a floor, the least that every
        grid vouches for. So a total that exceeds all the floors together is right.
        """
        d, log_count = len(bandwidth), math.log(len(self._levels))
        log_floor = (
            1
            - MARGINS[d] ** 2 / 2
            + max(
                math.log(level.total_weight / len(members)) - d * math.log(scale)
                for scale, members, level in self._levels
            )
        )
        given = -np.inf if queries.log_floors is None else queries.log_floors
        floors = np.maximum(np.full(len(sums.logs), log_floor), given - log_count)
        sums.logs[:] = -np.inf
        for scale, members, level in self._levels:
            log_height, widths = -d * math.log(scale), bandwidth * scale
            nats = level.log_ceiling + log_height - log_floor - math.log(rtol / 3)
            near = level._near(queries.rows, widths * math.sqrt(2 * max(nats, 0)))
            part = queries._replace(log_floors=floors - log_height).take(near)
            found = level.evaluate(
                level._own_among(part, members),
                widths,
                rtol / 3,
                workers,
                sums.gradients is not None,
            )
            sums.add(near, found._replace(logs=found.logs + log_height))
        sums.logs[np.maximum(sums.logs, given) < log_floor + log_count] = np.nan

    def _near(self, rows: FloatArray, reach: FloatArray) -> IndexArray:
        """Return the rows that are within reach of the box of the points."""
        low, high = self.box
        with np.errstate(over="ignore"):
            is_near = (low - reach <= rows) & (rows <= high + reach)
        return np.flatnonzero(is_near.all(axis=1))

    def _own_among(self, queries: Queries, members: IndexArray) -> Queries:
        """Renumber own points for these, the `members` of a larger set."""
        if queries.own is None or queries.own_weights is None:
            return queries
        own = members.searchsorted(queries.own).clip(max=len(members) - 1)
        whole = 1.0 if self.weights is None else self.weights[own]
        weights = np.where(members[own] == queries.own, queries.own_weights, whole)
        return queries._replace(own=own, own_weights=weights)

    def _try_grids(
        self,
        queries: Queries,
        bandwidth: FloatArray,
        rtol: float,
        workers: Workers,
        sums: Sums,
    ) -> None:
        """Fill in the sums that a grid can vouch for, where a grid pays."""
        if queries.own is not None:
            rtol /= 2  # up to half of the sum may be subtracted
        with_gradient = sums.gradients is not None
        places = np.arange(len(queries.rows))
        for _ in range(_MAX_GRIDS):
            chosen = self._grid_for(queries, bandwidth, rtol, with_gradient, workers)
            if chosen is None:
                return
            found, outside = self._sum_on_grid(
                *chosen, queries, bandwidth, with_gradient
            )
            sums.logs[places] = found.logs
            if sums.gradients is not None:
                sums.gradients[places] = found.gradients
            places, queries = places[outside], queries.take(outside)
            if not could_pay(len(self.points), queries.rows, rtol):
                return

    def _grid_for(
        self,
        queries: Queries,
        bandwidth: FloatArray,
        rtol: float,
        with_gradient: bool,
        workers: Workers,
    ) -> tuple[Grid, FloatArray] | None:
        """Return a grid and the box in which it answers, or None if none pays."""
        rows, needs = queries.rows, (with_gradient, queries.log_floors is not None)
        if self._kept is not None and self._kept.suits(rows, bandwidth, rtol):
            return self._kept.grid, self._kept.core
        # Only a search wants gradients, and it will soon try bandwidths near this one.
        finest = bandwidth / SHARED_RANGE**0.5 if with_gradient else bandwidth
        plan = plan_grid(self.points, self.box, rows, finest, rtol, *needs)
        if plan is None:
            return None
        weights = None if self.weights is None else self.weights / self.total_weight
        grid = Grid(self.points, weights, plan.recipe, finest, plan.box, workers)
        if with_gradient and (self._kept is None or len(rows) >= len(self._kept.rows)):
            self._kept = _KeptGrid(grid, plan.core, rows, rtol)
        return grid, plan.core

    def _sum_on_grid(
        self,
        grid: Grid,
        core: FloatArray,
        queries: Queries,
        bandwidth: FloatArray,
        with_gradient: bool,
    ) -> tuple[Sums, IndexArray]:
        """Return the sums (NaN if not vouched for), and the queries off the grid."""
        totals, moments = grid.sums(queries.rows, bandwidth, core, with_gradient)
        outside = np.flatnonzero(np.isnan(totals))
        for start in range(0, len(totals), _BLOCK):
            rows = slice(start, start + _BLOCK)
            self._vouch(
                Queries._make(None if part is None else part[rows] for part in queries),
                bandwidth,
                grid.recipe.reach,
                totals[rows],
                None if moments is None else moments[rows],
            )
        return Sums(totals, moments), outside

    def _vouch(
        self,
        queries: Queries,
        bandwidth: FloatArray,
        reach: float,
        totals: FloatArray,
        moments: FloatArray | None,
    ) -> None:
        """Turn a grid's totals and moments into logs and gradients, in place."""
        unit = 1.0 if self.weights is None else self.total_weight
        smallest = self.total_weight / unit * math.exp(-(reach**2) / 2)
        needed: float | FloatArray = smallest
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            if queries.own is not None and queries.own_weights is not None:
                squares = np.square(
                    (queries.rows - self.points.take(queries.own, axis=0)) / bandwidth
                )
                full = 1 if self.weights is None else self.weights[queries.own]
                removed = (full - queries.own_weights) / unit
                removed *= np.exp(-np.einsum("ij->i", squares) / 2)
                np.maximum(totals - removed, 0, out=totals)
                needed = np.maximum(smallest, removed)
                if moments is not None:
                    moments -= removed[:, None] * squares
            trusted = totals >= needed
            if queries.log_floors is not None:
                trusted |= queries.log_floors >= np.log(needed) + math.log(unit)
            if moments is not None:
                moments[:] = np.where(totals[:, None] > 0, moments / totals[:, None], 0)
            np.log(totals, out=totals)
            totals += math.log(unit)
            totals[~trusted] = np.nan
