"""Threaded passes for heavy-tailed densities, and for mixing them in."""

import numpy as np

from .._typing import FloatArray
from .dispatch import compiled
from .threads import Workers


def cauchy_falls(
    X: FloatArray, centre: FloatArray, scale: FloatArray, workers: Workers
) -> FloatArray:
    """Return each row's sum of log(1 + z^2), or infinity if a square overflows."""
    kernel, result = compiled("heavy_tails").cauchy_falls, np.empty(len(X))
    X, centre, scale = map(np.ascontiguousarray, (X, centre, scale))
    workers.map(
        lambda rows: kernel(X[rows], centre, scale, result[rows]),
        len(X),
        2 * len(scale),
    )
    return result


def log_add(a: FloatArray, b: FloatArray, workers: Workers) -> FloatArray:
    """Return ``log(exp(a) + exp(b))`` of two vectors."""
    kernel, result = compiled("heavy_tails").log_add, np.empty(len(a))
    workers.map(lambda rows: kernel(a[rows], b[rows], result[rows]), len(a), 4)
    return result


def log_bumps(
    X: FloatArray,
    centres: FloatArray,
    scales: FloatArray,
    log_heights: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return the log of the sum of height (1 + |x - centre|^2 / scale^2)^-(1 + d/2)."""
    padding = -len(centres) % 8  # to whole vectors, with bumps of no height
    bumps = (
        np.ascontiguousarray(np.pad(centres.T, ((0, 0), (0, padding)))),
        np.pad(1 / scales, (0, padding)),
        np.pad(log_heights, (0, padding), constant_values=-np.inf),
    )
    kernel, result = compiled("heavy_tails").log_bumps, np.empty(len(X))
    cost = len(centres) * (3 + X.shape[1] / 4)
    workers.map(lambda rows: kernel(X[rows], *bumps, result[rows]), len(X), cost)
    return result
