"""Threaded passes for heavy-tailed densities, and for mixing them in."""

import math

import numpy as np

from .._typing import FloatArray
from .dispatch import WIDEST_TILE, compiled
from .threads import Workers


def add_cauchy(
    X: FloatArray,
    centre: FloatArray,
    scale: FloatArray,
    logs: FloatArray,
    offset: float,
    shift: float,
    workers: Workers,
) -> FloatArray:
    """Make `logs` shift + log(exp(logs + offset) + 1 / prod(1 + z^2)), in place."""
    kernel = compiled("heavy_tails").add_cauchy
    X, centre = np.ascontiguousarray(X), np.ascontiguousarray(centre)
    with np.errstate(over="ignore"):
        inverse_scale = 1 / scale

    unsure = np.zeros(len(X), dtype=np.uint8)

    def fill(rows: slice) -> None:
        kernel(X[rows], centre, inverse_scale, logs[rows], offset, shift, unsure[rows])

    workers.map(fill, len(X), 1 + len(scale) / 2)
    if unsure.any():
        far = np.flatnonzero(unsure)
        falls = _falls(X[far], centre, scale)
        logs[far] = shift + np.logaddexp(logs[far] + offset, -falls)
    return logs


def _falls(X: FloatArray, centre: FloatArray, scale: FloatArray) -> FloatArray:
    """Return the sum of log(1 + z^2), in quarters so that nothing overflows."""
    lengths = np.hypot(X / 4 - centre / 4, np.maximum(scale / 4, math.ulp(0)))
    return 2 * (np.log(lengths) + math.log(4) - np.log(scale)).sum(axis=1)


def log_student_sum(
    X: FloatArray,
    centres: FloatArray,
    scales: FloatArray,
    powers: FloatArray,
    log_heights: FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return the log of the sum of height (1 + |x - centre|^2 / scale^2)^-power."""
    table = np.zeros((X.shape[1] + 3, len(centres) + -len(centres) % WIDEST_TILE))
    table[-1] = -np.inf  # padding has no height
    table[:, : len(centres)] = np.vstack([centres.T, 1 / scales, powers, log_heights])
    kernel, result = compiled("heavy_tails").log_student_sum, np.empty(len(X))
    cost = len(centres) * (2 + X.shape[1] / 8)
    workers.map(lambda rows: kernel(X[rows], table, result[rows]), len(X), cost)
    return result
