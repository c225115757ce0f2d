"""Map rows to where a metric is Euclidean, so that equal rows stay equal."""

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .finite import all_finite
from .threads import Workers

_FARTHEST = 1e300  # whitened values stop here, so that no distance is NaN


def whiten(
    X: FloatArray, origin: FloatArray, whitening: FloatArray, workers: Workers
) -> FloatArray:
    """Return ``(X - origin) @ whitening.T``, for a lower triangle or a diagonal."""
    kernel, result, d = compiled("whiten"), np.empty(X.shape), X.shape[1]
    if whitening.ndim == 1:
        loop, factors, cost = kernel.standardize, whitening, 1.0 * d
    else:
        loop, cost = kernel.whiten, d + d * d / 20
        factors = np.zeros((d, d + -d % kernel.N_LANES))
        factors[:, :d] = whitening.T

    def fill(rows: slice) -> None:
        loop(X[rows], origin, factors, result[rows])
        if not all_finite(result[rows], Workers(1)):
            np.nan_to_num(result[rows], False, _FARTHEST, _FARTHEST, -_FARTHEST)

    workers.map(fill, len(X), cost)
    return result


def normalize(X: FloatArray, workers: Workers) -> tuple[FloatArray, int | None]:
    """Return rows scaled to length 1, unless there is one of zeros: then its number."""
    kernel, X, result = compiled("whiten"), np.ascontiguousarray(X), np.empty(X.shape)

    def fill(rows: slice) -> int | None:
        zero = kernel.normalize(X[rows], result[rows])
        return None if zero < 0 else rows.start + zero

    zeros = workers.map(fill, len(X), 2 * X.shape[1])
    return result, next((row for row in zeros if row is not None), None)


def place_on_globe(
    X: FloatArray, period: float, workers: Workers
) -> tuple[FloatArray, FloatArray]:
    """Return the unit vectors of places, and the largest size of each angle.

    They are exact at each quarter of a turn. So a pole is one point at any longitude,
    and the date line is one line from either side.
    """
    X, result = np.ascontiguousarray(X, np.float64), np.empty((len(X), 3))
    place = compiled("whiten").place_on_globe
    sizes = workers.map(lambda rows: place(X[rows], period, result[rows]), len(X), 8)
    return result, np.max(sizes, axis=0)
