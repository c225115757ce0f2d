"""The broad density that keeps a score finite where an estimate is zero."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._kernels.heavy_tails import cauchy_falls, log_add
from .._kernels.threads import Workers
from .._typing import FloatArray
from .robust import median_and_scale


class Background(TypedDict):
    """A product of Cauchy densities, one a column."""

    centre: FloatArray
    scale: FloatArray


def fit_background(
    X: FloatArray, weights: FloatArray | None, constant_scale: ArrayLike
) -> Background:
    """Centre on the medians, with robust scales; a constant column takes the given."""
    centre, scale = median_and_scale(X, weights)
    return {"centre": centre, "scale": np.where(scale > 0, scale, constant_scale)}


def log_background(
    background: Background, X: FloatArray, workers: Workers
) -> FloatArray:
    """Return the log density of each row, which is finite for any finite row."""
    centre, scale = background["centre"], background["scale"]
    falls = cauchy_falls(X, centre, scale, workers)
    far = np.flatnonzero(falls == np.inf)
    if far.size:
        # Quarters, so that neither the difference nor the hypotenuse overflows.
        lengths = np.hypot(X[far] / 4 - centre / 4, np.maximum(scale / 4, math.ulp(0)))
        falls[far] = 2 * (np.log(lengths) + math.log(4) - np.log(scale)).sum(axis=1)
    return -(np.log(scale) + math.log(math.pi)).sum() - falls


def background_cdf(background: Background, X: FloatArray) -> FloatArray:
    """Return each column's distribution function at `X`, which may be infinite."""
    with np.errstate(over="ignore"):
        return np.arctan2(background["scale"], background["centre"] - X) / np.pi


def mix_in(
    log_density: FloatArray,
    log_background: FloatArray,
    total_weight: float | FloatArray,
    workers: Workers,
) -> FloatArray:
    """Return log (N p + b) / (N + 1): the background counts as one observation.

    N may differ by row, and may be 0, as it can be with a row left out.
    """
    with np.errstate(divide="ignore"):
        log_total = np.log(total_weight)
    mixed = log_add(log_density + log_total, log_background, workers)
    return mixed - np.log1p(total_weight)
