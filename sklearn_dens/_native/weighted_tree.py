"""Kernel sums by a walk of a tree, which serves any kernel and number of columns."""

from __future__ import annotations

import math
from functools import cached_property, partial
from typing import TYPE_CHECKING

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers
from .tree import Tree, build_tree

if TYPE_CHECKING:
    from .kernel_sum import KernelSum, Queries, Sums

_LEAF_SIZE = 256
# A node this small against the kernel's tail is seldom pruned in part: it is a leaf.
_SMALL_DIAGONAL = 3  # bandwidths
_SMALL_LEAF_SIZE = 4096
_PADDING = WIDEST_TILE  # a tile of masses may be read from any point
_LONGEST_WALK = 2e8  # nanoseconds for one block of queries, if nothing is pruned
_SCALE_WEIGHT = 40  # the bandwidths that a difference of 1 in scale is worth, as timed
_LOG2_E = math.log2(math.e)


def _build(
    points: FloatArray,
    scales: FloatArray | None,
    bandwidth: FloatArray,
    workers: Workers,
) -> Tree:
    """Build a tree whose nodes are small in bandwidths, and alike in their scales."""
    unit = bandwidth.min()
    if scales is None:
        return build_tree(points, _LEAF_SIZE, workers, unit / bandwidth)
    # A node reaches as far as its widest kernel, so the scale counts as a column.
    points = np.column_stack([points, scales])
    stretch = np.append(unit / bandwidth, unit * _SCALE_WEIGHT)
    columns, order, nodes, boxes = build_tree(points, _LEAF_SIZE, workers, stretch)
    return Tree(columns[:-1], order, nodes, boxes[..., :-1].copy())


class WeightedTree:
    """A tree, with the masses of its points and nodes as the compiled walk wants."""

    def __init__(self, source: KernelSum, bandwidth: FloatArray, workers: Workers):
        self.kernel = source.kernel
        self.has_tails = source.kernel in ("gaussian", "exponential")
        points, weights, scales = source.points, source.weights, source.scales
        self.tree = _build(points, scales, bandwidth, workers)
        nodes, padded = self.tree.nodes, len(points) + _PADDING
        counts = (nodes[:, 1] - nodes[:, 0]).astype(np.float64)
        self.precisions: tuple[FloatArray, FloatArray] | None = None
        if scales is not None:
            self._take_scales(weights, scales)
            return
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

    def _take_scales(self, weights: FloatArray | None, scales: FloatArray) -> None:
        """Set the masses and precisions of points that have widths of their own."""
        maxima = partial(compiled("kernel_sum").node_maxima, self.tree.nodes)
        self._log_heights = -len(self.tree.columns) * np.log2(scales)
        masses = self._log_heights + (0 if weights is None else np.log2(weights))
        self.point_mass = np.append(masses[self.tree.order], np.zeros(_PADDING))
        self.node_mass = maxima(self.point_mass)
        precisions = np.append(scales[self.tree.order] ** -2, np.ones(_PADDING))
        ranges = np.column_stack([-maxima(-precisions), maxima(precisions)])
        self.precisions = precisions, ranges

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
        with np.errstate(divide="ignore"):
            masses = np.log2(weights) if self.has_tails else weights
        if self.precisions is not None:
            masses += self._log_heights[own]
        return self._positions[own], masses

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
        masses = self.point_mass, self.node_mass
        settings = self.tree, masses, self.precisions, profile, scale, rtol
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
