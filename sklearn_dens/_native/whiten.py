"""Whiten or normalise rows, so that equal rows stay equal."""

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers


def whiten(
    X: FloatArray, origin: FloatArray, whitening: FloatArray, workers: Workers
) -> FloatArray:
    """Return ``(X - origin) @ whitening.T``, for a lower triangle or a diagonal."""
    d = X.shape[1]
    if whitening.ndim == 1:
        with np.errstate(over="ignore"):
            result = X - origin
            result *= whitening
        return result
    kernel, result = compiled("whiten"), np.empty(X.shape)
    upper = np.zeros((d, d + -d % kernel.N_LANES))
    upper[:, :d] = whitening.T
    workers.map(
        lambda rows: kernel.whiten(X[rows], origin, upper, result[rows]),
        len(X),
        d + d * d / 20,
    )
    return result


def normalize(X: FloatArray, workers: Workers) -> tuple[FloatArray, int | None]:
    """Return rows scaled to length 1, unless there is one of zeros: then its number."""
    kernel, X, result = compiled("whiten"), np.ascontiguousarray(X), np.empty(X.shape)

    def fill(rows: slice) -> int | None:
        zero = kernel.normalize(X[rows], result[rows])
        return None if zero < 0 else rows.start + zero

    zeros = workers.map(fill, len(X), 3 * X.shape[1])
    return result, next((row for row in zeros if row is not None), None)
