"""Exact nearest neighbours, with their ties, among distinct weighted points."""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .threads import Workers
from .tree import Tree, build_tree

MAX_VALUE = 1e290  # distances, and long-tailed multiples of them, stay finite
FILTER_FROM = 6  # columns; with fewer, a plain walk of the tree is faster

_BATCH = 64  # queries that walk together; no fewer are worth sorting


class Neighbors(NamedTuple):
    """The nearest points of some queries.

    Each list is sorted by distance, and holds every point up to the distance at
    which it has the weight asked for, and those that tie there but for rounding.
    It may hold a few more.

    Attributes
    ----------
    queries : ndarray of shape (n_all_queries, n_features)
    rows : ndarray of shape (n_queries,)
        Which queries these are.
    starts : ndarray of shape (n_queries + 1,)
        The list of ``rows[i]`` runs from ``starts[i]`` up to ``starts[i + 1]``.
    points : ndarray of shape (n_listed,)
    distances : ndarray of shape (n_listed,)
        Euclidean, and 0 only for a point that equals the query.
    """

    queries: FloatArray
    rows: IndexArray
    starts: IndexArray
    points: IndexArray
    distances: FloatArray


def reach(weight: float) -> float:
    """Return the least sum that counts as `weight`: 0.1 ten times must reach 1."""
    return weight * (1 - 1e-11)


class NeighborIndex:
    """A search structure. It is never changed, so threads can share it.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Finite, C-ordered rows, which it refers to. Merge copies first: a list of
        neighbours holds each one that ties.
    workers : Workers
    """

    def __init__(self, points: FloatArray, workers: Workers) -> None:
        self.points = points
        n_features = points.shape[1]
        self._filtered = n_features >= FILTER_FROM
        leaf_size = (
            min(48 * n_features, 768) if self._filtered else 16 * (n_features + 1)
        )
        tree = build_tree(points, leaf_size, workers)
        unit, scaled = _choose_unit(*tree.boxes[0]), points
        if unit != 1:
            scaled = points * unit
            np.multiply(tree.columns, unit, out=tree.columns)
            np.multiply(tree.boxes, unit, out=tree.boxes)
        leaves = _pack(tree, workers) if self._filtered else {"columns": tree.columns}
        self._searcher = compiled("neighbors").Searcher(
            points, unit, scaled, tree.order, tree.nodes, tree.boxes, **leaves
        )

    def search(
        self,
        queries: FloatArray,
        consume: Callable[[Neighbors], None],
        workers: Workers,
        weight: float,
        weights: FloatArray | None = None,
        n_points: int = 1,
        spare: bool = False,
    ) -> None:
        """Find the neighbours of each query, and hand them over a part at a time.

        Parameters
        ----------
        queries : ndarray of shape (n_queries, n_features)
        consume : callable
            Is given each part, in any order and from several threads.
        workers : Workers
        weight : float
            The weight to gather. If the points have less, all are listed.
        weights : ndarray of shape (n_points,), optional
            The positive weight of each point; 1 by default.
        n_points : int, default=1
            The least number of points to gather, whatever they weigh.
        spare : bool, default=False
            Whether to gather the weight beyond the nearest point.
        """
        size, n_features = self.points.shape
        needed = reach(weight)
        # A few points give a good enough idea of what one weighs.
        usual = 1 if weights is None else max(weights[:: size // 64 + 1].mean(), 1)
        expected = min(max(math.ceil(needed / usual) + spare, n_points), size + 1)

        def search_rows(part: slice) -> None:
            rows = order[part]
            while len(rows):
                starts, *lists = self._searcher.search(
                    queries, rows, weights, needed, n_points, spare, expected
                )
                done, rows = rows[: len(starts) - 1], rows[len(starts) - 1 :]
                consume(Neighbors(queries, done, starts, *lists))

        cost = (100 + 30 * expected) * min(n_features, FILTER_FROM)
        if self._filtered:
            cost += size * n_features // 200
        order = np.arange(len(queries))
        if len(queries) > _BATCH and size > 8 * _BATCH:
            # Queries that follow one another then visit the same leaves.
            order = build_tree(queries, _BATCH // 2, workers).order
        workers.map(search_rows, len(queries), cost, multiple=_BATCH, label="Searching")


def _choose_unit(lower: FloatArray, upper: FloatArray) -> float:
    """Return a power of two that keeps squares of a box's distances in range."""
    largest = max(-lower.min(), upper.max(), 1)
    if largest > MAX_VALUE:
        raise ValueError(
            f"X must hold values of magnitude at most {MAX_VALUE:g}, got {largest:g}."
        )
    width = math.frexp((upper - lower).max())[1]
    if -100 <= width <= 480:
        return 1.0
    return math.ldexp(1, min(480 - width, 1000 - math.frexp(largest)[1]))


def _pack(tree: Tree, workers: Workers) -> dict[str, np.ndarray]:
    """Return the leaves in the form that the float32 filter reads."""
    kernel = compiled("panels")
    n_features = len(tree.columns)
    starts, stops, children = tree.nodes.T
    leaves = np.flatnonzero(children == 0)
    counts = np.where(children == 0, -((starts - stops) // kernel.PANEL_SIZE), 0)
    first_panels = counts.cumsum() - counts
    frames = np.empty((len(tree.nodes), n_features + 1))
    panels = np.empty((counts.sum(), n_features + 1, kernel.PANEL_SIZE), np.float32)
    workers.map(
        lambda part: kernel.pack(
            tree.columns,
            tree.nodes,
            tree.boxes,
            leaves[part],
            first_panels,
            frames,
            panels,
        ),
        len(leaves),
        panels.size / len(leaves),
    )
    return {"panels": panels, "first_panels": first_panels, "frames": frames}
