"""The k-d tree that kernel sums and neighbour searches walk."""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers

MAX_DEPTH: int = compiled("tree").MAX_DEPTH

# One task finishes a subtree that holds at most this many. Sharing a smaller one among
# threads is slower, as its points then move between their caches.
_SUBTREE_VALUES = 2**19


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
    subtree_size = max(leaf_size, _SUBTREE_VALUES // (n_features + 1))
    if n_points <= subtree_size:
        kernel.transpose(X, columns, 0, n_points)
        return Tree(columns, order, *grow(0, n_points, 0, leaf_size, False))

    # Large nodes are split a level at a time, and small ones finished in one go.
    level, depth, n_nodes = [(0, 0, n_points)], 0, 1
    parts = []

    def grow_level(items: slice) -> list[tuple[IndexArray, FloatArray]]:
        return [
            grow(start, stop, depth, leaf_size, stop - start > subtree_size)
            for _, start, stop in level[items]
        ]

    with workers.held():
        workers.map(
            lambda rows: kernel.transpose(X, columns, rows.start, rows.stop),
            n_points,
            0.3 * n_features,
        )
        while level:
            cost = 2.0 * n_features * max(stop - start for _, start, stop in level)
            chunks = workers.map(grow_level, len(level), max(cost, 3e5))
            subtrees = [subtree for chunk in chunks for subtree in chunk]
            next_level = []
            for (root, start, stop), (nodes, boxes) in zip(
                level, subtrees, strict=True
            ):
                if stop - start > subtree_size:
                    middle = int(nodes[1, 1])
                    next_level += [
                        (n_nodes, start, middle),
                        (n_nodes + 1, middle, stop),
                    ]
                parts.append((root, n_nodes, nodes, boxes))
                n_nodes += len(nodes) - 1
            level, depth = next_level, depth + 1
    return Tree(columns, order, *_join(parts, n_nodes, n_features))


def _join(
    parts: list[tuple[int, int, IndexArray, FloatArray]], n_nodes: int, n_features: int
) -> tuple[IndexArray, FloatArray]:
    """Copy each subtree's root to its node, and its other nodes from `first` on."""
    all_nodes = np.empty((n_nodes, 3), dtype=np.intp)
    all_boxes = np.empty((n_nodes, 2, n_features))
    for root, first, nodes, boxes in parts:
        nodes[:, 2] += (first - 1) * (nodes[:, 2] > 0)
        others = slice(first, first + len(nodes) - 1)
        all_nodes[root], all_nodes[others] = nodes[0], nodes[1:]
        all_boxes[root], all_boxes[others] = boxes[0], boxes[1:]
    return all_nodes, all_boxes
