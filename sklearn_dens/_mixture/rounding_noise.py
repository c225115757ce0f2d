"""The error of rounding each column, which is the least width of a Gaussian on it."""

import numpy as np

from .._data.resolution import CELL_DEVIATION, rounding_step
from .._typing import FloatArray

_ROWS_FOR_A_BOUND = 1024


def rounding_noise(X: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the deviation of each column's rounding error; 0 if it is constant."""
    steps = np.zeros(X.shape[1])
    for j, column in enumerate(X.T):
        if len(values := np.unique(column)) > 1:
            steps[j] = rounding_step(values, column, weights)
    return steps * CELL_DEVIATION


def noise_bounds(X: FloatArray) -> FloatArray:
    """Return generous bounds on `rounding_noise`, quickly, from a few rows."""
    few = np.sort(X[:: len(X) // _ROWS_FOR_A_BOUND + 1], axis=0)
    n_gaps = np.count_nonzero(np.diff(few, axis=0), axis=0)
    mean_gaps = (few[-1] - few[0]) / np.maximum(n_gaps, 1)
    return np.where(n_gaps > 0, 10 * CELL_DEVIATION * mean_gaps, np.inf)
