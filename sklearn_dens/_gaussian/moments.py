"""Means and covariances that merge, for fits, streams and partitions alike.

With a `decay`, the rows form a moving average: each observation that arrives
multiplies all the weight before it by ``exp(-decay)``. A row of weight 3 acts as
three observations in a run. Weights that average less than 1 up to a row are
scaled up by that average, which does not depend on where the batches end.
"""

import math
from typing import TypedDict

import numpy as np

from .._data.source import NO_ROWS
from .._data.weights import Weights, total_weight
from .._native.moments import mean_and_covariance
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._covariance import diagonal_of

# The square of a smaller scale would be close to underflow.
_LEAST_SCALE = 1e-153
# Such a covariance takes 0.8 GB, and a fit holds a few copies of it.
MAX_FULL_COLUMNS = 10_000


class Moments(TypedDict):
    """All that a Gaussian needs to know about some rows."""

    n_rows: int
    # The sum of the weights as they were given: not rescaled, and not decayed.
    weight: float
    # The observations that the rows stand for, by which a moving average ages.
    duration: float
    mean: FloatArray
    # What rounding took from `mean`. Far from 0, merging would otherwise lose it.
    remainder: FloatArray
    # (d, d), or the (d,) variances. Divided by the weight, so it cannot overflow.
    covariance: FloatArray
    # A distance between values of each column: 0 only if the column is constant,
    # which a variance that has underflowed cannot tell.
    extent: FloatArray


def is_diagonal(covariance_type: str, n_features: int) -> bool:
    """Return whether variances will do; refuse a matrix that would be too large."""
    diagonal = covariance_type in ("diag", "spherical")
    if not diagonal and n_features > MAX_FULL_COLUMNS:
        raise ValueError(
            f"X must have at most {MAX_FULL_COLUMNS} columns for covariance_type="
            f"{covariance_type!r}, got {n_features}. 'diag' and 'spherical' have no "
            "limit."
        )
    return diagonal


def summarize(
    X: FloatArray,
    weights: FloatArray | None,
    workers: Workers,
    *,
    diagonal: bool = False,
    decay: float = 0.0,
    before: Weights = NO_ROWS,
) -> Moments:
    """Return the moments of checked rows of positive weight.

    The weights `before` these rows give a `decay` its scale.
    """
    n_rows, weight = len(X), total_weight(weights, len(X))
    shares, duration = row_shares(n_rows, weights, decay, before)
    origin, offset, covariance = mean_and_covariance(X, shares, diagonal, workers)
    extent = np.sqrt(np.abs(diagonal_of(covariance)))
    flat = extent < _LEAST_SCALE
    if flat.any():
        flat[flat] = np.not_equal(X, X[0]).any(axis=0)[flat]
        with np.errstate(over="ignore"):
            extent[flat] = np.ptp(X[:, flat], axis=0)
    return moments_of(n_rows, weight, duration, origin, offset, covariance, extent)


def merge(earlier: Moments, later: Moments, *, decay: float = 0.0) -> Moments:
    """Return the moments of two sets of rows together, changing neither."""
    n_rows = earlier["n_rows"] + later["n_rows"]
    weight = earlier["weight"] + later["weight"]
    duration = earlier["duration"] + later["duration"]
    old, new = merged_shares(earlier, later, decay)
    # Step from the heavier mean, since the lighter one may be far away.
    major, minor = (earlier, later) if old >= new else (later, earlier)
    share = min(old, new)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = (minor["mean"] - major["mean"]) + (
            minor["remainder"] - major["remainder"]
        )
        spread = math.sqrt(share * (1 - share)) * gap
        covariance = (1 - share) * major["covariance"] + share * minor["covariance"]
        covariance += spread * (spread if covariance.ndim == 1 else spread[:, None])
        offset = major["remainder"] + share * gap
    extent = np.maximum(np.maximum(major["extent"], minor["extent"]), np.abs(gap))
    return moments_of(
        n_rows, weight, duration, major["mean"], offset, covariance, extent
    )


def row_shares(
    n_rows: int, weights: FloatArray | None, decay: float, before: Weights
) -> tuple[FloatArray | None, float]:
    """Return the weights after any decay, and the rows' duration."""
    if not decay:
        return weights, max(total_weight(weights, n_rows), n_rows)
    durations = _durations(np.ones(n_rows) if weights is None else weights, before)
    return _decayed_shares(decay * durations), float(durations.sum())


def merged_shares(
    earlier: Moments, later: Moments, decay: float
) -> tuple[float, float]:
    """Return the share that each of two sets of rows has in both together."""
    old, new = earlier["weight"], later["weight"]
    if decay:
        durations = np.array([earlier["duration"], later["duration"]])
        old, new = _decayed_shares(decay * durations)
    return old / (old + new), new / (old + new)


def column_variances(moments: Moments, constant_scale: FloatArray) -> FloatArray:
    """Return positive variances; a constant column's is ``constant_scale**2``."""
    extent = moments["extent"]
    variances = np.maximum(diagonal_of(moments["covariance"]), _LEAST_SCALE**2)
    if extent.min() >= _LEAST_SCALE:
        return variances
    constant = extent == 0
    small = ~constant & (extent < _LEAST_SCALE)
    if small.any():
        column = small.argmax()
        raise ValueError(
            f"Column {column} of X varies by only {extent[column]:.3g}, so its "
            f"variance underflows. The limit is {_LEAST_SCALE:g}: rescale the column."
        )
    scales = constant_scale[constant]
    if scales.min() < _LEAST_SCALE or scales.max() > 1 / _LEAST_SCALE:
        raise ValueError(
            f"constant_scale must be from {_LEAST_SCALE:g} to {1 / _LEAST_SCALE:g}, "
            f"got {scales}."
        )
    variances[constant] = scales * scales
    return variances


def _durations(weights: FloatArray, before: Weights) -> FloatArray:
    """Return the number of observations that each row of a stream counts as."""
    counts = before.n_rows + np.arange(1, len(weights) + 1)
    return weights / np.minimum((before.total + weights.cumsum()) / counts, 1)


def _decayed_shares(spans: FloatArray) -> FloatArray:
    """Return the integral of exp(-age) over consecutive spans of time, up to now."""
    ages = np.append(np.cumsum(spans[:0:-1])[::-1], 0.0)
    return -np.expm1(-spans) * np.exp(-ages)


def moments_of(
    n_rows: int,
    weight: float,
    duration: float,
    origin: FloatArray,
    offset: FloatArray,
    covariance: FloatArray,
    extent: FloatArray,
) -> Moments:
    """Return the moments whose mean is ``origin + offset``, if they are finite."""
    finite = np.isfinite(diagonal_of(covariance))
    if not finite.all():
        raise ValueError(
            f"Column {finite.argmin()} of X varies so much that its variance "
            "overflows. The limit is about 1e150: rescale the column."
        )
    mean = origin + offset
    return {
        "n_rows": n_rows,
        "weight": weight,
        "duration": float(duration),
        "mean": mean,
        "remainder": offset - (mean - origin),
        "covariance": covariance,
        "extent": extent,
    }
