"""Threaded passes that make input fit for the loops: finite, and in row order."""

import sys

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers


def all_finite(
    array: FloatArray, workers: Workers, limit: float = sys.float_info.max
) -> bool:
    """Return whether a float64 array holds only numbers of magnitude up to `limit`."""
    values = array.ravel(order="K")
    scan = compiled("finite").all_within
    return all(workers.map(lambda rows: scan(values[rows], limit), values.size, 0.3))


def in_row_order(X: np.ndarray, workers: Workers) -> FloatArray:
    """Return an aligned, C-ordered float64 array, which is `X` itself if it is one."""
    if X.flags.c_contiguous and X.flags.aligned and X.dtype == np.float64:
        return X
    result = np.empty(X.shape)

    def copy(rows: slice) -> None:
        # NumPy is slow at copying many short rows.
        by_column = X.shape[1] <= 4 and not X.flags.c_contiguous
        for columns in range(X.shape[1]) if by_column else [slice(None)]:
            result[rows, columns] = X[rows, columns]

    workers.map(copy, len(X), 2.0 * X.shape[1])
    return result
