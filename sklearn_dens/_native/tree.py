"""The k-d tree that kernel sums and neighbour searches walk."""

import math
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers

MAX_DEPTH: int = compiled("tree").MAX_DEPTH

# One task finishes a subtree of at most a third of the points, within these numbers of
# values: fewer are not worth a thread, and more would keep Ctrl-C waiting.
_FEWEST_VALUES, _MOST_VALUES = 2**17, 2**19
_SPLIT_COST = 0.6  # nanoseconds a value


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
    grow = partial(kernel.grow, columns, order, scale)
    subtree_size = max(leaf_size, _FEWEST_VALUES // (n_features + 1))
    if n_points <= 2 * subtree_size:
        kernel.transpose(X, columns, 0, n_points)
        return Tree(columns, order, *grow(0, n_points, 0, leaf_size, False))

    subtree_size = max(
        subtree_size, min(n_points // 3, _MOST_VALUES // (n_features + 1))
    )
    with workers.held():
        workers.map(
            lambda rows: kernel.transpose(X, columns, rows.start, rows.stop),
            n_points,
            0.5 * n_features,
        )
        parts = _grow_in_parts(grow, X.shape, leaf_size, subtree_size, workers)
    return Tree(columns, order, *_join(parts))


class _Node(NamedTuple):
    """A node that has yet to be measured and split."""

    number: int
    start: int
    stop: int
    depth: int


def _grow_in_parts(
    grow: Callable[..., tuple[IndexArray, FloatArray]],
    shape: tuple[int, ...],
    leaf_size: int,
    subtree_size: int,
    workers: Workers,
) -> list[tuple[int, IndexArray, FloatArray]]:
    """Split the large nodes a level at a time; then finish each small one in one go.

    Each part is the number of its root, its nodes and its boxes.
    """
    n_points, n_features = shape
    parts = []

    def grow_all(roots: list[_Node], once: bool) -> None:
        size = sum(root.stop - root.start for root in roots) / len(roots)
        n_levels = 1 if once else math.log2(1 + size / leaf_size)
        for some in workers.map(
            lambda items: [
                (number, *grow(start, stop, depth, leaf_size, once))
                for number, start, stop, depth in roots[items]
            ],
            len(roots),
            _SPLIT_COST * size * (n_features + 1) * n_levels,
        ):
            parts.extend(some)

    large, small = [_Node(0, 0, n_points, 0)], []
    while large:
        first, depth = len(parts), large[0].depth + 1
        grow_all(large, once=True)
        large = []
        for i in range(first, len(parts)):
            for child in 1, 2:
                start, stop, _ = parts[i][1][child].tolist()
                waiting = large if stop - start > subtree_size else small
                waiting.append(_Node(2 * i + child, start, stop, depth))
    # The largest come first, so that the threads end together.
    grow_all(sorted(small, key=lambda node: node.start - node.stop), once=False)
    return parts


def _join(
    parts: list[tuple[int, IndexArray, FloatArray]],
) -> tuple[IndexArray, FloatArray]:
    """Copy each part's root to its number, and append its other nodes."""
    n_nodes = 1 + sum(len(nodes) - 1 for _, nodes, _ in parts)
    all_nodes = np.empty((n_nodes, 3), dtype=np.intp)
    all_boxes = np.empty((n_nodes, *parts[0][2].shape[1:]))
    first = 1
    for root, nodes, boxes in parts:
        nodes[:, 2] += (first - 1) * (nodes[:, 2] > 0)
        others = slice(first, first + len(nodes) - 1)
        all_nodes[root], all_nodes[others] = nodes[0], nodes[1:]
        all_boxes[root], all_boxes[others] = boxes[0], boxes[1:]
        first = others.stop
    return all_nodes, all_boxes
