"""Find the distinct rows of an array by hashing, in linear time."""

import math
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .dispatch import compiled
from .threads import Workers

_ROWS_PER_CALL = 2**18  # Ctrl-C is seen between calls
_DRAWS_PER_ROOT = 8  # of the number of rows; about 32 pairs are then one row twice


class Copies(NamedTuple):
    """Which rows are copies of which point.

    Attributes
    ----------
    labels : ndarray of shape (n_rows,)
        The point of each row.
    starts : ndarray of shape (n_points + 1,)
        Point i has the rows ``rows[starts[i]:starts[i + 1]]``, in ascending order.
    rows : ndarray of shape (n_rows,)
    """

    labels: IndexArray
    starts: IndexArray
    rows: IndexArray


def mean_multiplicity(X: FloatArray) -> float:
    """Estimate, to about a fifth, how many rows equal a random row, itself included."""
    n_draws = _DRAWS_PER_ROOT * math.isqrt(len(X))
    n_equal = compiled("distinct").count_equal_pairs(X, n_draws)
    return len(X) * n_equal / math.comb(n_draws, 2)


def find_distinct(X: FloatArray, workers: Workers) -> tuple[FloatArray, Copies | None]:
    """Return the distinct rows as first seen, and their copies (None if no repeats)."""
    kernel = compiled("distinct")
    n_rows, n_features = X.shape
    hashes = np.empty(n_rows, dtype=np.uint64)
    workers.map(
        lambda rows: kernel.hash_rows(X[rows], hashes[rows]), n_rows, n_features
    )
    table = np.zeros(1 << (3 * n_rows // 2).bit_length(), dtype=np.uint64)
    n_points = 0
    for start in range(0, n_rows, _ROWS_PER_CALL):
        stop = min(start + _ROWS_PER_CALL, n_rows)
        n_points = kernel.number_rows(X, hashes, table, start, stop, n_points)
    if n_points == n_rows:
        return X, None
    labels = hashes.view(np.intp)
    starts, rows = kernel.group_rows(labels, n_points)
    return X.take(rows[starts[:-1]], axis=0), Copies(labels, starts, rows)
