"""Sums of a kernel over weighted points, by the fastest path that meets `rtol`."""

from __future__ import annotations

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .grid import Grid
from .grid_plan import Plan, bounding_box, could_pay, plan_grid
from .threads import Workers
from .tree import Tree, build_tree

_LEAF_SIZE = 128
_MAX_GRIDS = 4  # far clusters each get their own
_LOG2_E = math.log2(math.e)
_ROUNDING = 2.0**-54
# Puts a point that is on the edge of a radial kernel, to rounding, outside it.
_OPEN_EDGE = 1 + 2.0**-49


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
    spreads: FloatArray | None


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
        with_spreads: bool = False,
    ) -> Sums:
        """Sum the kernel at each query, to a relative error of `rtol`."""
        shape = queries.rows.shape
        sums = Sums(
            np.full(shape[0], np.nan), np.zeros(shape) if with_spreads else None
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
        with_spreads = sums.spreads is not None
        places = np.arange(len(queries.rows))
        for _ in range(_MAX_GRIDS):
            plan = plan_grid(
                self.points, self.box, queries.rows, bandwidth, rtol, with_spreads
            )
            if plan is None:
                return
            found, outside = self._sum_on_grid(
                plan, queries, bandwidth, workers, with_spreads
            )
            sums.logs[places] = found.logs
            if sums.spreads is not None:
                sums.spreads[places] = found.spreads
            places, queries = places[outside], queries.take(outside)
            if not could_pay(len(self.points), queries.rows, rtol):
                return

    def _sum_on_grid(
        self,
        plan: Plan,
        queries: Queries,
        bandwidth: FloatArray,
        workers: Workers,
        with_spreads: bool,
    ) -> tuple[Sums, IndexArray]:
        """Return the sums (NaN if not vouched for), and the queries off the grid."""
        unit = 1.0 if self.weights is None else self.total_weight
        grid = Grid(plan.recipe, bandwidth, plan.box, workers)
        grid.smooth(self.points, None if self.weights is None else self.weights / unit)
        totals, moments = grid.gather(queries.rows, plan.core, with_spreads)
        outside = np.flatnonzero(np.isnan(totals))

        smallest = self.total_weight / unit * math.exp(-(plan.recipe.reach**2) / 2)
        needed: float | FloatArray = smallest
        with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
            if queries.own is not None and queries.own_weights is not None:
                squares = np.square(
                    (queries.rows - self.points[queries.own]) / bandwidth
                )
                full = 1 if self.weights is None else self.weights[queries.own]
                removed = (full - queries.own_weights) / unit
                removed *= np.exp(-np.einsum("ij->i", squares) / 2)
                totals = np.maximum(totals - removed, 0)
                needed = np.maximum(smallest, removed)
                if moments is not None:
                    moments -= removed[:, None] * squares
            trusted = totals >= needed
            if queries.log_floors is not None:
                trusted |= queries.log_floors >= np.log(needed) + math.log(unit)
            logs = np.log(totals)
            logs += math.log(unit)
            logs[~trusted] = np.nan
            if moments is not None:
                moments = np.where(totals[:, None] > 0, moments / totals[:, None], 0)
        return Sums(logs, moments), outside


class _WeightedTree:
    """A tree, with the masses of its points and nodes as the compiled walk wants."""

    def __init__(self, source: KernelSum, bandwidth: FloatArray, workers: Workers):
        self.kernel = source.kernel
        self.has_tails = source.kernel in ("gaussian", "exponential")
        self.tree: Tree = build_tree(
            source.points, _LEAF_SIZE, workers, bandwidth.min() / bandwidth
        )
        nodes = self.tree.nodes
        counts = (nodes[:, 1] - nodes[:, 0]).astype(np.float64)
        if source.weights is None:
            fill = np.zeros if self.has_tails else np.ones
            self.point_mass = fill(len(source.points))
            self.node_mass = np.zeros(len(nodes)) if self.has_tails else counts
            return
        self.point_mass = source.weights[self.tree.order]
        self.node_mass = compiled("kernel_sum").node_weights(nodes, self.point_mass)
        if self.has_tails:
            self.point_mass = np.log2(self.point_mass)
            self.node_mass = np.log2(self.node_mass) - np.log2(counts)

    @cached_property
    def positions(self) -> IndexArray:
        """Where each of the caller's points lies in tree order."""
        positions = np.empty_like(self.tree.order)
        positions[self.tree.order] = np.arange(len(positions))
        return positions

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
        n_points, n_features = len(self.point_mass), len(bandwidth)
        scale = self._scale(bandwidth)
        scales = scale.tolist()
        # One factor for all columns saves a product a column, if squares stay in range.
        is_common = min(scales) == max(scales) and 1e-100 < scales[0] < 1e100
        settings = (
            self.tree,
            self.point_mass,
            self.node_mass,
            module.Profile[self.kernel.upper()],
            scale,
            scales[0] ** 2 if is_common else 0,
            # A tenth of rtol is for the coarse exponential.
            math.log2(max(0.9 * rtol, _ROUNDING) / n_points),
            rtol >= 3e-11,
        )
        own = own_mass = None
        if queries.own is not None and queries.own_weights is not None:
            own, own_mass = self.positions[queries.own], queries.own_weights
            if self.has_tails:
                with np.errstate(divide="ignore"):
                    own_mass = np.log2(own_mass)

        leaves = np.concatenate(
            workers.map(
                lambda rows: module.find_homes(self.tree, queries.rows, chosen[rows]),
                len(chosen),
                (5 + n_features) * len(self.tree.nodes).bit_length(),
            )
        )
        # Queries that walk together should be near one another.
        by_leaf = np.argsort(self.tree.nodes[:, 0][leaves], kind="stable")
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
        worst = n_points * (0.5 + 0.08 * n_features)
        cost = 200 + min(worst, 5000 + worst / 12)
        workers.map(
            walk, len(chosen), cost, multiple=32 if cost < 1e6 else 1, label="Summing"
        )

    def _scale(self, bandwidth: FloatArray) -> FloatArray:
        """Return what multiplies differences; for the box, its half sides."""
        if self.kernel == "box":
            return bandwidth / 2
        numerators = {"gaussian": math.sqrt(_LOG2_E / 2), "exponential": _LOG2_E}
        return numerators.get(self.kernel, _OPEN_EDGE) / bandwidth
