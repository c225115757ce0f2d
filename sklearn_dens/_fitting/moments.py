"""Means and covariances that merge, for fits, streams and partitions alike.

With a `decay`, the rows form a moving average: each unit of weight that arrives
multiplies all the weight before it by ``exp(-decay)``. So a row of weight 3 acts
as three rows in a run, and the batches still do not matter.
"""

import math
from typing import TypedDict

import numpy as np

from .._kernels.moments import mean_and_covariance
from .._kernels.threads import Workers
from .._typing import FloatArray
from ..distributions._covariance import diagonal_of
from .weights import total_weight

_TINY = float(np.finfo(np.float64).tiny)


class Moments(TypedDict):
    """All that a Gaussian needs to know about some rows."""

    n_rows: int
    # The sum of the weights as they were given: not rescaled, and not decayed.
    weight: float
    mean: FloatArray
    # What rounding took from `mean`. Far from 0, merging would otherwise lose it.
    remainder: FloatArray
    # (d, d), or the (d,) variances. Divided by the weight, so it cannot overflow.
    covariance: FloatArray
    # A distance between values of each column: 0 only if the column is constant,
    # which a variance that has underflowed cannot tell.
    extent: FloatArray


def summarize(
    X: FloatArray,
    weights: FloatArray | None,
    workers: Workers,
    *,
    diagonal: bool = False,
    decay: float = 0.0,
) -> Moments:
    """Return the moments of checked rows of positive weight."""
    shares = _decayed_shares(weights, len(X), decay) if decay else weights
    origin, offset, covariance = mean_and_covariance(X, shares, diagonal, workers)
    variances = diagonal_of(covariance)
    extent = np.sqrt(np.abs(variances))
    flat = variances < _TINY
    if flat.any():
        flat[flat] = (X != X[0]).any(axis=0)[flat]
        with np.errstate(over="ignore"):
            extent[flat] = np.ptp(X[:, flat], axis=0)
    weight = total_weight(weights, len(X))
    return _moments(len(X), weight, origin, offset, covariance, extent)


def merge(earlier: Moments, later: Moments, *, decay: float = 0.0) -> Moments:
    """Return the moments of two sets of rows together, changing neither."""
    old, new = earlier["weight"], later["weight"]
    weight = old + new
    if decay:
        old = -math.expm1(-decay * old) * math.exp(-decay * new)
        new = -math.expm1(-decay * new)
    # Step from the heavier mean, since the lighter one may be far away.
    major, minor = (earlier, later) if old >= new else (later, earlier)
    share = min(old, new) / (old + new)
    with np.errstate(over="ignore", invalid="ignore"):
        gap = (minor["mean"] - major["mean"]) + (
            minor["remainder"] - major["remainder"]
        )
        spread = math.sqrt(share * (1 - share)) * gap
        covariance = (1 - share) * major["covariance"] + share * minor["covariance"]
        covariance += spread * (spread if covariance.ndim == 1 else spread[:, None])
        offset = major["remainder"] + share * gap
    extent = np.maximum(np.maximum(major["extent"], minor["extent"]), np.abs(gap))
    n_rows = earlier["n_rows"] + later["n_rows"]
    return _moments(n_rows, weight, major["mean"], offset, covariance, extent)


def column_variances(moments: Moments, constant_scale: FloatArray) -> FloatArray:
    """Return positive variances; a constant column's is ``constant_scale**2``."""
    extent = moments["extent"]
    constant = extent == 0
    variances = np.maximum(diagonal_of(moments["covariance"]), _TINY)
    small = ~constant & (extent < math.sqrt(_TINY))
    if small.any():
        column = small.argmax()
        raise ValueError(
            f"Column {column} of X varies by only {extent[column]:.3g}, so its "
            "variance underflows. The limit is about 1e-153: rescale the column."
        )
    unusable = constant & ((constant_scale < 1e-153) | (constant_scale > 1e153))
    if unusable.any():
        raise ValueError(
            "constant_scale must be from 1e-153 to 1e153, "
            f"got {constant_scale[unusable][0]:g}."
        )
    variances[constant] = constant_scale[constant] ** 2
    return variances


def _decayed_shares(
    weights: FloatArray | None, n_rows: int, decay: float
) -> FloatArray:
    """Return what is left of each row's weight after the last, up to a factor."""
    if weights is None:
        return np.exp(-decay * np.arange(n_rows - 1, -1, -1))
    later = np.append(np.cumsum(weights[:0:-1])[::-1], 0.0)
    return -np.expm1(-decay * weights) * np.exp(-decay * later)


def _moments(
    n_rows: int,
    weight: float,
    origin: FloatArray,
    offset: FloatArray,
    covariance: FloatArray,
    extent: FloatArray,
) -> Moments:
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
        "mean": mean,
        "remainder": offset - (mean - origin),
        "covariance": covariance,
        "extent": extent,
    }
