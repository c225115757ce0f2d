"""Whiten rows, so that equal rows stay equal."""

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
