"""The k-d tree that kernel sums and neighbour searches walk."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers

MAX_DEPTH: int = compiled("tree").MAX_DEPTH

# One task finishes a subtree of up to this many values. More would keep Ctrl-C waiting,
# and sharing fewer among threads a level at a time moves them between their caches.
_SUBTREE_VALUES = 2**19
_FEWEST_HALVED = 2**16  # values; fewer are not worth a second thread
_VALUE_COST = 1.0  # nanoseconds to move or split a value
_FETCHED = 8  # values in the cache line that comes with one that is fetched

_Subtree: TypeAlias = tuple[IndexArray, FloatArray]  # nodes and boxes


class Tree(NamedTuple):
    """A k-d tree as plain arrays.

    Attributes
    ----------
    columns : ndarray of shape (n_features, stride)
        The points in tree order, then at least 32 zeros, so that a tile can be
        read from any point.
    order : ndarray of shape (n_points,)
        The caller's row of each point.
    nodes : ndarray of shape (n_nodes, 3)
        Each node's first point, the end of its points, and its first child (0 in
        a leaf), which the second follows. The root is node 0, and children come
        after their parents.
    boxes : ndarray of shape (n_nodes, 2, n_features)
        The lower and upper corners of the least box around each node's points.
    """

    columns: FloatArray
    order: IndexArray
    nodes: IndexArray
    boxes: FloatArray


def build_tree(
    X: FloatArray, leaf_size: int, workers: Workers, scale: FloatArray | None = None
) -> Tree:
    """Build a tree over finite rows; it is the same for any number of threads.

    No leaf holds more than `leaf_size` points or lies deeper than `MAX_DEPTH`.
    `scale` multiplies each column's width when the widest is chosen.
    """
    kernel = compiled("tree")
    X = np.ascontiguousarray(X)
    n_points, n_features = X.shape
    # An odd number of cache lines, so that the columns fall in different sets.
    columns = np.empty((n_features, 8 * ((n_points + WIDEST_TILE + 7) // 8 | 1)))
    columns[:, n_points:] = 0
    order = np.arange(n_points, dtype=np.intp)
    scale = np.ones(n_features) if scale is None else np.ascontiguousarray(scale)
    transpose = partial(kernel.transpose, X, columns, order)
    grow = partial(kernel.grow, None, columns, order, scale)
    n_values = n_points * (n_features + 1)

    def subtree(start: int, stop: int, depth: int) -> _Subtree:
        transpose(start, stop)
        return grow(start, stop, depth, leaf_size, False)

    if n_points <= leaf_size or n_values < _FEWEST_HALVED:
        return Tree(columns, order, *subtree(0, n_points, 0))
    # Two threads can each copy and grow their own half, with nothing to share.
    if n_values <= 2 * _SUBTREE_VALUES and (middle := kernel.halve(X, scale, order)):
        nodes = np.array([[0, n_points, 1], [0, middle, 0], [middle, n_points, 0]])
        cost = _VALUE_COST * n_values * math.log2(n_points / leaf_size + 1)
        halves = _map(
            lambda node: subtree(node[0], node[1], 1), nodes[1:].tolist(), cost, workers
        )
        corners = np.concatenate([boxes[0] for _, boxes in halves])
        boxes = np.array([[corners.min(axis=0), corners.max(axis=0)]] * 3)
        parts = [(nodes, boxes), *halves]
        return Tree(columns, order, *_join([0, 1, 2], parts))
    workers.map(
        lambda rows: transpose(rows.start, rows.stop),
        n_points,
        _VALUE_COST * n_features,
    )
    return Tree(columns, order, *_grow_by_levels(grow, X.shape, leaf_size, workers))


def group_rows(
    X: FloatArray, leaf_size: int, workers: Workers
) -> tuple[IndexArray, IndexArray]:
    """Return the `order` and `nodes` of a tree, without moving or measuring the rows.

    With many columns, that is far quicker than `build_tree`.
    """
    n_points, n_features = X.shape
    order, column = np.arange(n_points, dtype=np.intp), np.zeros((1, n_points))
    grow = partial(compiled("tree").grow, X, column, order, np.ones(n_features))
    return order, _grow_by_levels(grow, (n_points, _FETCHED), leaf_size, workers)[0]


def _grow_by_levels(
    grow: Callable[..., _Subtree],
    shape: tuple[int, ...],
    leaf_size: int,
    workers: Workers,
) -> _Subtree:
    """Split large nodes a level at a time, and finish small ones in one go."""
    n_points, n_features = shape
    subtree_size = max(leaf_size, _SUBTREE_VALUES // (n_features + 1))
    level, depth, n_nodes = [(0, n_points)], 0, 1
    roots, parts = [0], []

    def grow_node(ends: tuple[int, int]) -> _Subtree:
        return grow(*ends, depth, leaf_size, ends[1] - ends[0] > subtree_size)

    while level:
        largest = max(subtree_size, *(stop - start for start, stop in level))
        grown = _map(grow_node, level, _VALUE_COST * largest * n_features, workers)
        parts += grown
        level, depth = [], depth + 1
        for nodes, _ in grown:
            if nodes[0, 1] - nodes[0, 0] > subtree_size:
                roots += [n_nodes, n_nodes + 1]
                level += nodes[1:, :2].tolist()
            n_nodes += len(nodes) - 1
    return _join(roots, parts)


def _map(
    task: Callable[[Any], _Subtree], items: list[Any], cost: float, workers: Workers
) -> list[_Subtree]:
    chunks = workers.map(lambda some: [*map(task, items[some])], len(items), cost)
    return [subtree for chunk in chunks for subtree in chunk]


def _join(roots: list[int], parts: list[_Subtree]) -> _Subtree:
    """Copy each part's first node to its place in `roots`, and append its others."""
    n_nodes = 1 + sum(len(nodes) - 1 for nodes, _ in parts)
    all_nodes = np.empty((n_nodes, 3), dtype=np.intp)
    all_boxes = np.empty((n_nodes, *parts[0][1].shape[1:]))
    first = 1
    for root, (nodes, boxes) in zip(roots, parts, strict=True):
        nodes[:, 2] += (first - 1) * (nodes[:, 2] > 0)
        others = slice(first, first + len(nodes) - 1)
        all_nodes[root], all_nodes[others] = nodes[0], nodes[1:]
        all_boxes[root], all_boxes[others] = boxes[0], boxes[1:]
        first = others.stop
    return all_nodes, all_boxes
