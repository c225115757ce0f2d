"""The broad density that keeps a score finite where an estimate is zero."""

import math
from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike

from .._data.robust import median_and_scale
from .._native.heavy_tails import add_cauchy
from .._native.threads import Workers
from .._typing import FloatArray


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
    return mix_in(np.full(len(X), -np.inf), 0.0, background, X, workers)


def background_cdf(background: Background, X: FloatArray) -> FloatArray:
    """Return each column's distribution function at `X`, which may be infinite."""
    with np.errstate(over="ignore"):
        return np.arctan2(background["scale"], background["centre"] - X) / np.pi


def mix_in(
    log_density: FloatArray,
    weight: float | FloatArray,
    background: Background,
    X: FloatArray,
    workers: Workers,
    log_mass: float = 0.0,
) -> FloatArray:
    """Return log (N p + b) / (N + 1): the background counts as one observation.

    N, the `weight`, may differ by row, and may be 0, as it can be with a row left
    out. The background is divided by its mass, if that is not 1. The result may
    overwrite `log_density`.
    """
    centre, scale = background["centre"], background["scale"]
    log_peak = -(np.log(scale) + math.log(math.pi)).sum() - log_mass
    with np.errstate(divide="ignore"):
        offset, shift = np.log(weight) - log_peak, log_peak - np.log1p(weight)
    if np.ndim(weight):
        return shift + add_cauchy(X, centre, scale, log_density + offset, 0, 0, workers)
    return add_cauchy(X, centre, scale, log_density, offset, shift, workers)
