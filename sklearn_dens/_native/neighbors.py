"""Exact nearest neighbours, with their ties, among weighted points."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .finite import all_finite
from .threads import Workers
from .tree import build_tree, group_rows

MAX_VALUE = 1e290  # distances, and long-tailed multiples of them, stay finite
FILTER_FROM = 8  # columns; with fewer, the walk in packets is faster

_BATCH = 64  # queries that walk together; no fewer are worth sorting
_PART_COST = 700_000  # nanoseconds
_FEWEST_PARTS = 8  # so that threads end together
_FEWEST_POINTS = 512  # with fewer, any order of the queries will do
_QUERY_LEAF = 16  # a finer order of the queries costs more than it saves
_PACKET_LEAF = 64  # MAX_LEAF of src/packet.pxd
_FILTER_LEAF = 96  # points a column
_N_WEIGHED = 64  # points, which give a good enough idea of what one weighs
_USUAL_IN_RADIUS: int = compiled("neighbors").N_USUAL_IN_RADIUS
_CACHE_LINE: int = compiled("neighbors").CACHE_LINE


class Neighbors(NamedTuple):
    """The nearest points of some queries.

    Each list is sorted by distance, and holds the points that the `Goal` asks for and
    those that tie with them. Unless the goal is a radius alone, it may hold a few more.

    Attributes
    ----------
    rows : ndarray of shape (n_queries,)
        Which queries these are.
    starts : ndarray of shape (n_queries + 1,)
        The list of ``rows[i]`` runs from ``starts[i]`` up to ``starts[i + 1]``.
    points : ndarray of shape (n_listed,)
    distances : ndarray of shape (n_listed,)
        0 only for a point that equals the query.
    magnitudes : ndarray of shape (n_queries,)
        The size of each query's values, whose rounding must not decide a tie.
    """

    rows: IndexArray
    starts: IndexArray
    points: IndexArray
    distances: FloatArray
    magnitudes: FloatArray


class Goal(NamedTuple):
    """What the list of each query must hold, as far as there are points.

    Attributes
    ----------
    weight : float
        The weight to gather.
    weights : ndarray of shape (n_points,) or None
        The positive weight of each point; None for 1.
    n_points : int
        The least number of points, whatever they weigh.
    spare : bool
        Whether the weight must be gathered beyond the nearest point.
    radius : float
        All points within it are listed too.
    """

    weight: float
    weights: FloatArray | None = None
    n_points: int = 1
    spare: bool = False
    radius: float = 0.0

    @classmethod
    def within(cls, radius: float) -> Goal:
        """Return the goal of all points within `radius`, and no others."""
        return cls(0, None, 0, False, radius)


Consumer: TypeAlias = Callable[[Neighbors], object]


def reach(weight: float) -> float:
    """Return the least sum that counts as `weight`: 0.1 ten times must reach 1."""
    return weight * (1 - 1e-11)


class NeighborIndex:
    """A search structure. It is never changed, so threads can share it.

    Parameters
    ----------
    points : ndarray of shape (n_points, n_features)
        Finite, C-ordered rows, which it refers to. If copies are many, merge them
        first: a list of neighbours holds each one that ties.
    workers : Workers
    p : float, default=2
        The power of the Minkowski distance, from 1 to infinity.
    magnitude : float, default=0
        The sum of the absolute values of any origin that was taken from the rows.
    """

    def __init__(
        self, points: FloatArray, workers: Workers, p: float = 2, magnitude: float = 0
    ) -> None:
        self.points = points
        self._filtered = p == 2 and points.shape[1] >= FILTER_FROM
        arrange = _in_panels if self._filtered else _in_columns
        tree = arrange(points, workers)
        unit, scaled = _choose_unit(*tree["boxes"][0].tolist()), points
        if p != 2:  # only squares can leave the range
            unit = 1.0
        elif unit != 1:
            tree = arrange(scaled := points * unit, workers)
        self._searcher = compiled("neighbors").Searcher(
            points, p, magnitude, unit, scaled, **tree
        )

    def search(
        self, queries: FloatArray, goal: Goal, consume: Consumer, workers: Workers
    ) -> None:
        """Find the neighbours of each query, and hand them over a part at a time.

        `consume` is given the parts in any order, and from several threads.
        """
        size, n_features = self.points.shape
        wanted = _Wanted.of(goal, size)
        search = partial(self._searcher.search, queries)
        if len(queries) <= _BATCH and not workers.verbose:
            _search_rows(search, np.arange(len(queries)), wanted, consume, slice(None))
            return
        # Queries that follow one another should visit the same leaves.
        if len(queries) <= _BATCH or size < _FEWEST_POINTS:
            order = np.arange(len(queries))
        elif self._filtered:
            order = group_rows(queries, _BATCH // 2, workers)[0]
        else:
            order = build_tree(queries, _QUERY_LEAF, workers).order
        task = partial(_search_rows, search, order, wanted, consume)
        # Nanoseconds a query, as timed: for its list, and for a scan of all points.
        cost = (50 + 15 * (wanted.expected or _USUAL_IN_RADIUS)) * min(n_features, 8)
        if n_features >= FILTER_FROM:
            cost += size * n_features // (200 if self._filtered else 50)
        # Each part costs a few calls that hold the GIL, so quick ones are made longer.
        n_batches = min(_PART_COST / cost, len(queries) / _FEWEST_PARTS) // _BATCH
        multiple = _BATCH * max(int(n_batches), 1)
        workers.map(task, len(queries), cost, multiple=multiple, label="Searching")


class DistanceTable:
    """Points that are known only by their distances, which come as the queries.

    `points` has the point of each column of the distances, or -1 to leave it out.
    """

    def __init__(self, points: IndexArray) -> None:
        self._points = points

    def search(
        self, queries: Any, goal: Goal, consume: Consumer, workers: Workers
    ) -> None:
        """Do what `NeighborIndex.search` does, for an array or a CSR matrix."""
        n_queries, n_columns = queries.shape
        if isinstance(queries, np.ndarray):
            table = queries.ravel(), np.arange(n_queries + 1) * n_columns, None
        else:
            indices = queries.indptr.astype(np.intp), queries.indices.astype(np.intp)
            table = queries.data, *indices
        wanted = _Wanted.of(goal, self._points.max() + 1)
        search = partial(compiled("neighbors").select, *table, self._points)
        task = partial(_search_rows, search, np.arange(n_queries), wanted, consume)
        cost = len(table[0]) / max(n_queries, 1) + 50 * (
            wanted.expected or _USUAL_IN_RADIUS
        )
        workers.map(task, n_queries, cost, label="Searching")


class _Wanted(NamedTuple):
    """A goal, in the form of the one in src/nearest.pxd."""

    weights: FloatArray | None
    weight: float
    n_points: int
    spare: bool
    expected: int
    enough: int
    radius: float

    @classmethod
    def of(cls, goal: Goal, size: int) -> _Wanted:
        weight, weights, n_points, spare, radius = goal
        needed = reach(weight)
        expected = enough = min(needed, size + 1)
        if weights is not None:
            usual = max(float(weights[:: size // _N_WEIGHED + 1].mean()), 1)
            expected = min(needed / usual, size + 1)
            enough = min(needed / float(weights.min()), size + 1)
        expected = max(math.ceil(expected) + spare, n_points)
        enough = max(math.ceil(enough) + spare, n_points)
        return cls(weights, needed, n_points, spare, expected, enough, radius)


def _search_rows(
    search: Callable[..., Any],
    order: IndexArray,
    wanted: _Wanted,
    consume: Consumer,
    part: slice,
) -> None:
    rows = order[part]
    while len(rows):  # a compiled call returns early if it takes long, or finds much
        starts, *lists = search(rows, wanted)
        done, rows = rows[: len(starts) - 1], rows[len(starts) - 1 :]
        consume(Neighbors(done, starts, *lists))


def check_range(points: FloatArray, workers: Workers) -> None:
    """Raise unless the values are small enough for an index."""
    if not all_finite(points, workers, MAX_VALUE):
        raise ValueError(
            f"X must hold values of magnitude at most {MAX_VALUE:g}, got "
            f"{np.abs(points).max():g}."
        )


def _choose_unit(lower: list[float], upper: list[float]) -> float:
    """Return a power of two that keeps squares of a box's distances in range."""
    largest = max(-min(lower), max(upper), 1)
    if largest > MAX_VALUE:
        check_range(np.array([lower, upper]), Workers(1))
    # Squares end at 2**1024. A box of 2**480 leaves room for sums and for far queries,
    # and one of 2**-100 for distances that are far smaller than the box.
    width = math.frexp(max(map(operator.sub, upper, lower)))[1]
    if -100 <= width <= 480:
        return 1.0
    return math.ldexp(1, min(480 - width, 1000 - math.frexp(largest)[1]))


def _in_columns(points: FloatArray, workers: Workers) -> dict[str, np.ndarray]:
    """Return a tree in the form that the walk in packets reads."""
    return build_tree(points, _PACKET_LEAF, workers)._asdict()


def _in_panels(points: FloatArray, workers: Workers) -> dict[str, np.ndarray]:
    """Return a tree in the form that the float32 filter reads."""
    kernel, n_features = compiled("panels"), points.shape[1]
    leaf_size = min(_FILTER_LEAF * n_features, kernel.LARGEST_LEAF)
    order, nodes = group_rows(points, leaf_size, workers)
    starts, stops, children = nodes.T
    leaves = np.flatnonzero(children == 0)
    counts = np.where(children == 0, -((starts - stops) // kernel.PANEL_SIZE), 0)
    shape = int(counts.sum()), n_features + 1, kernel.PANEL_SIZE
    # A vector that straddles two cache lines takes twice as long to load.
    room = np.empty(4 * math.prod(shape) + _CACHE_LINE, np.uint8)
    tree = {
        "order": order,
        "nodes": nodes,
        "boxes": np.empty((len(nodes), 2, n_features)),
        "panels": np.ndarray(shape, np.float32, room, -room.ctypes.data % _CACHE_LINE),
        "shells": np.empty((shape[0], 2)),
        "first_panels": counts.cumsum() - counts,
        "frames": np.empty((len(nodes), n_features + 1)),
    }
    workers.map(
        lambda part: kernel.pack(points, leaves[part], **tree),
        len(leaves),
        2 * math.prod(shape) / len(leaves),
    )
    kernel.enclose(nodes, tree["boxes"])
    return tree
