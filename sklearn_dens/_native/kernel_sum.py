"""Sums of a kernel over weighted points, by the fastest path that meets `rtol`."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .distinct import find_distinct
from .grid import Grid
from .grid_plan import bounding_box, could_pay, plan_grid
from .threads import Workers
from .tree import build_tree

_LEAF_SIZE = 256
# A node this small against the kernel's tail is seldom pruned in part: it is a leaf.
_SMALL_DIAGONAL = 3  # bandwidths
_SMALL_LEAF_SIZE = 4096
_PADDING = WIDEST_TILE  # a tile of masses may be read from any point
_BLOCK = 2**16  # queries whose temporaries stay in the cache
_LONGEST_WALK = 2e8  # nanoseconds for one block of queries, if nothing is pruned
_MAX_GRIDS = 4  # far clusters each get their own
_SHARED_RANGE = 2  # the ratio of the bandwidths that one spread serves in a search
_LOG2_E = math.log2(math.e)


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


class _KeptGrid(NamedTuple):
    """A grid of all the points, kept for other bandwidths at the same queries."""

    grid: Grid
    core: FloatArray
    rows: FloatArray
    rtol: float

    def suits(self, rows: FloatArray, bandwidth: FloatArray, rtol: float) -> bool:
        """Return whether the grid can answer this call."""
        ratios = bandwidth / self.grid.bandwidth
        in_range = 1 <= ratios.min() <= ratios.max() <= _SHARED_RANGE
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
    """

    def __init__(
        self,
        points: FloatArray,
        weights: FloatArray | None,
        kernel: str,
        typical_bandwidth: FloatArray,
    ) -> None:
        self.points, self.weights, self.kernel = points, weights, kernel
        self.total_weight = float(len(points) if weights is None else weights.sum())
        self._typical_bandwidth = typical_bandwidth
        self._tree: _WeightedTree | None = None
        self._kept: _KeptGrid | None = None

    @cached_property
    def box(self) -> FloatArray:
        """The low and high corners of the points."""
        return bounding_box(self.points)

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
            self._try_grids(queries, bandwidth, rtol, workers, sums)
        unanswered = np.flatnonzero(np.isnan(sums.logs))
        if len(unanswered):
            if self._tree is None:
                self._tree = _WeightedTree(self, self._typical_bandwidth, workers)
            self._tree.evaluate(queries, unanswered, bandwidth, rtol, workers, sums)
        return sums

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
            chosen = self._grid_for(
                queries.rows, bandwidth, rtol, with_gradient, workers
            )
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
        rows: FloatArray,
        bandwidth: FloatArray,
        rtol: float,
        with_gradient: bool,
        workers: Workers,
    ) -> tuple[Grid, FloatArray] | None:
        """Return a grid and the box in which it answers, or None if none pays."""
        if self._kept is not None and self._kept.suits(rows, bandwidth, rtol):
            return self._kept.grid, self._kept.core
        # Only a search wants gradients, and it will soon try bandwidths near this one.
        finest = bandwidth / _SHARED_RANGE**0.5 if with_gradient else bandwidth
        plan = plan_grid(self.points, self.box, rows, finest, rtol, with_gradient)
        is_whole = plan is not None and plan.holds(self.box)
        if with_gradient and not is_whole:  # a wider kernel would reach other points
            finest = bandwidth
            plan = plan_grid(self.points, self.box, rows, finest, rtol, with_gradient)
        if plan is None:
            return None
        weights = None if self.weights is None else self.weights / self.total_weight
        grid = Grid(self.points, weights, plan.recipe, finest, plan.box, workers)
        if with_gradient and is_whole:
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


class _WeightedTree:
    """A tree, with the masses of its points and nodes as the compiled walk wants."""

    def __init__(self, source: KernelSum, bandwidth: FloatArray, workers: Workers):
        self.kernel = source.kernel
        self.has_tails = source.kernel in ("gaussian", "exponential")
        points, weights = source.points, source.weights
        self._copies = None
        # Where a grid is not there to take the load, copies are worth merging.
        is_gridded = self.kernel == "gaussian" and len(bandwidth) <= 2
        if weights is None and self.has_tails and not is_gridded:
            points, self._copies = find_distinct(points, workers)
            if self._copies is not None:
                weights = np.diff(self._copies.starts).astype(np.float64)
        self.tree = build_tree(points, _LEAF_SIZE, workers, bandwidth.min() / bandwidth)
        nodes, padded = self.tree.nodes, len(points) + _PADDING
        counts = (nodes[:, 1] - nodes[:, 0]).astype(np.float64)
        if self.has_tails:
            with np.errstate(over="ignore"):
                sides = (self.tree.boxes[:, 1] - self.tree.boxes[:, 0]) / bandwidth
                is_small = np.square(sides).sum(axis=1) <= _SMALL_DIAGONAL**2
            nodes[is_small & (counts <= _SMALL_LEAF_SIZE), 2] = 0
        if weights is None:
            self.point_mass = np.zeros(padded) if self.has_tails else np.ones(padded)
            self.node_mass = np.zeros(len(nodes)) if self.has_tails else counts
            return
        self.point_mass = np.append(weights[self.tree.order], np.ones(_PADDING))
        self.node_mass = compiled("kernel_sum").node_weights(nodes, self.point_mass)
        if self.has_tails:
            self.point_mass = np.log2(self.point_mass)
            self.node_mass = np.log2(self.node_mass) - np.log2(counts)

    @cached_property
    def _positions(self) -> IndexArray:
        """Where each point lies in tree order."""
        positions = np.empty_like(self.tree.order)
        positions[self.tree.order] = np.arange(len(positions))
        return positions

    def _own_masses(
        self, queries: Queries
    ) -> tuple[IndexArray | None, FloatArray | None]:
        """Return the position of each query's own point, and its mass there."""
        own, weights = queries.own, queries.own_weights
        if own is None or weights is None:
            return None, None
        if self._copies is not None:
            own = self._copies.labels[own]
            weights = weights + (np.diff(self._copies.starts)[own] - 1)
        with np.errstate(divide="ignore"):
            return self._positions[own], np.log2(weights) if self.has_tails else weights

    def evaluate(
        self,
        queries: Queries,
        chosen: IndexArray,
        bandwidth: FloatArray,
        rtol: float,
        workers: Workers,
        sums: Sums,
    ) -> None:
        """Fill the chosen rows of `sums`."""
        module = compiled("kernel_sum")
        n_points, n_features = len(self.tree.order), len(bandwidth)
        profile, scale = module.Profile[self.kernel.upper()], self._scale(bandwidth)
        settings = self.tree, self.point_mass, self.node_mass, profile, scale, rtol
        own, own_mass = self._own_masses(queries)
        leaves = np.concatenate(
            workers.map(
                lambda rows: module.find_homes(self.tree, queries.rows, chosen[rows]),
                len(chosen),
                (5 + n_features) * len(self.tree.nodes).bit_length(),
            )
        )
        # Queries that walk together should be near one another.
        # A plain sort of unique keys is several times as fast as a stable argsort.
        keys = self.tree.nodes[:, 0][leaves] * len(leaves) + np.arange(len(leaves))
        by_leaf = np.sort(keys) % len(leaves)
        chosen, leaves = chosen[by_leaf], leaves[by_leaf]

        def walk(rows: slice) -> None:
            module.Walker(*settings).log_sums(
                queries.rows,
                chosen[rows],
                leaves[rows],
                queries.log_floors,
                own,
                own_mass,
                *sums,
            )

        # Pruning usually saves most of the worst case, but Ctrl-C must not wait for it.
        per_column = 0.08 if sums.gradients is None else 0.3
        worst = n_points * (0.5 + per_column * n_features)
        cost = 200 + min(worst, 5000 + worst / 12)
        together = min(module.N_TOGETHER, math.ceil(_LONGEST_WALK / worst))
        workers.map(walk, len(chosen), cost, multiple=together, label="Summing")

    def _scale(self, bandwidth: FloatArray) -> FloatArray:
        """Return what multiplies differences; for the box, its half sides."""
        if self.kernel == "box":
            return bandwidth / 2
        numerators = {"gaussian": math.sqrt(_LOG2_E), "exponential": _LOG2_E}
        return numerators.get(self.kernel, 1.0) / bandwidth
