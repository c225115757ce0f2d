"""The mean direction and resultant length of angles, from a summary that merges."""

from typing import TypedDict

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .._checks import check_per_column
from .._data.sphere import TURN
from .._native import angles
from .._native.threads import Workers
from .._typing import FloatArray
from ._arrays import check_rows, check_weights

_PERIOD_LIMIT = 1e250


class Resultant(TypedDict):
    """The mean of each column's unit vectors, in polar form.

    A length R near 1 has lost the digits that decide the concentration, so 1 - R
    is kept instead, and is never found by subtraction from 1.
    """

    period: FloatArray
    weight: float
    direction: FloatArray  # within half a period of 0, where floats are densest
    remainder: FloatArray  # what rounding took from `direction`, for merging
    dispersion: FloatArray  # 1 - R
    varies: NDArray[np.bool_]  # whether the column holds two different angles
    low: FloatArray  # the smallest value, as given
    high: FloatArray


def check_period(period: ArrayLike, n_features: int) -> FloatArray:
    """Return a new array of one period a column."""
    periods = check_per_column("period", period, n_features)
    if periods.min() < 1 / _PERIOD_LIMIT or periods.max() > _PERIOD_LIMIT:
        raise ValueError(
            f"period must be from {1 / _PERIOD_LIMIT:g} to {_PERIOD_LIMIT:g}, "
            f"got {period!r}."
        )
    return periods


def versine_of(arc: FloatArray, period: FloatArray) -> FloatArray:
    """Return 1 - cos of short or long arcs."""
    return 2 * np.sin(arc / period * np.pi) ** 2


def turn(direction: FloatArray, radians: FloatArray, period: FloatArray) -> FloatArray:
    """Return `direction` moved by `radians`, within half a period of 0."""
    return _move(direction, radians / TURN * period, period)[0]


def _move(
    direction: FloatArray, arc: FloatArray, period: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Return the end of an arc, and what rounding took from it."""
    end = direction + arc
    return angles.arcs(0.0, end, period), arc - (end - direction)


def recentre(versine: FloatArray, sine: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Turn the means of 1 - cos and sin into the mean's angle in radians, and 1 - R."""
    cosine = 1 - versine
    dispersion = (versine * (1 + cosine) - sine**2) / (1 + np.hypot(sine, cosine))
    return np.arctan2(sine, cosine), np.minimum(np.maximum(dispersion, 0), 1)


def summarize_angles(
    X: FloatArray, weights: FloatArray | None, period: FloatArray, workers: Workers
) -> Resultant:
    """Summarise checked rows of positive total weight."""
    total = float(len(X) if weights is None else weights.sum())
    direction = np.fmod(X[0], period)
    for _ in range(2):
        sums = angles.deviation_sums(X, weights, total, period, direction, workers)
        radians, dispersion = recentre(sums.versine, sums.sine)
        direction, remainder = _move(direction, radians / TURN * period, period)
        # Any centre near the mean will do. If the first row was far out, digits
        # cancelled, and the sums are taken again about the mean.
        if (sums.versine <= 64 * dispersion).all():
            break
    return {
        "period": period,
        "weight": total,
        "direction": direction,
        "remainder": remainder,
        "dispersion": dispersion,
        "varies": sums.longest > 0,
        "low": sums.low,
        "high": sums.high,
    }


def merge_resultants(a: Resultant, b: Resultant) -> Resultant:
    """Return the summary of two sets of rows together."""
    if a["weight"] < b["weight"]:
        a, b = b, a  # so that the direction moves the least
    period, total = a["period"], a["weight"] + b["weight"]
    share_a, share_b = a["weight"] / total, b["weight"] / total
    length_a = share_a * (1 - a["dispersion"])
    length_b = share_b * (1 - b["dispersion"])
    arc = angles.arcs(a["direction"], b["direction"], period)
    arc += b["remainder"] - a["remainder"]
    radians = arc / period * TURN
    along, across = length_a + length_b * np.cos(radians), length_b * np.sin(radians)
    # The law of cosines gives 1 - R^2 as a sum of terms that are not negative.
    within = share_a * a["dispersion"] + share_b * b["dispersion"]
    between = 2 * length_a * length_b * versine_of(arc, period)
    dispersion = (within * (2 - within) + between) / (1 + np.hypot(along, across))
    step = a["remainder"] + np.arctan2(across, along) / TURN * period
    direction, remainder = _move(a["direction"], step, period)
    return {
        "period": period,
        "weight": total,
        "direction": direction,
        "remainder": remainder,
        "dispersion": np.minimum(dispersion, 1),
        "varies": a["varies"] | b["varies"] | (arc != 0),
        "low": np.minimum(a["low"], b["low"]),
        "high": np.maximum(a["high"], b["high"]),
    }


def circular_mean(
    x: ArrayLike,
    period: ArrayLike = TURN,
    *,
    sample_weight: ArrayLike | None = None,
) -> float | FloatArray:
    r"""Compute the mean direction of angles.

    .. math:: \bar\theta = \operatorname{atan2}
        \left(\sum_n \sin\theta_n, \sum_n \cos\theta_n\right)

    Parameters
    ----------
    x : array-like of shape (n_samples,) or (n_samples, n_features)
        Angles, of any size or sign.
    period : float or array-like of shape (n_features,), default=2π
        A full turn in the unit of `x`: 360 for degrees, 24 for hours.
    sample_weight : array-like of shape (n_samples,), default=None
        How often each row was seen.

    Returns
    -------
    mean_direction : float or ndarray of shape (n_features,)
        In ``[0, period)``. Where `resultant_length` is 0, every direction is as
        good a mean as the one returned.

    Examples
    --------
    >>> from sklearn_dens.distributions import circular_mean
    >>> round(circular_mean([23, 0, 1, 2], period=24), 6)
    0.5
    """
    resultant = _checked_resultant(x, period, sample_weight)
    return _shaped_for(x, angles.on_circle(resultant["direction"], resultant["period"]))


def resultant_length(
    x: ArrayLike,
    period: ArrayLike = TURN,
    *,
    sample_weight: ArrayLike | None = None,
) -> float | FloatArray:
    r"""Compute the mean resultant length, which says how well angles agree.

    .. math:: \bar R = \left| \frac{1}{N} \sum_n e^{i \theta_n} \right|

    Parameters
    ----------
    x : array-like of shape (n_samples,) or (n_samples, n_features)
        Angles, of any size or sign.
    period : float or array-like of shape (n_features,), default=2π
        A full turn in the unit of `x`: 360 for degrees, 24 for hours.
    sample_weight : array-like of shape (n_samples,), default=None
        How often each row was seen.

    Returns
    -------
    length : float or ndarray of shape (n_features,)
        From 0, if the angles cancel, to 1, if they are all the same.

    Examples
    --------
    >>> from sklearn_dens.distributions import resultant_length
    >>> round(resultant_length([300, 60], period=360), 6)
    0.5
    """
    resultant = _checked_resultant(x, period, sample_weight)
    return _shaped_for(x, 1 - resultant["dispersion"])


def _checked_resultant(
    x: ArrayLike, period: ArrayLike, sample_weight: ArrayLike | None
) -> Resultant:
    workers = Workers()
    rows = check_rows(x, workers=workers, name="x")
    if not len(rows):
        raise ValueError(f"x must hold at least one angle, got shape {np.shape(x)}.")
    periods = check_period(period, rows.shape[1])
    shares = None
    if sample_weight is not None:
        shares = check_weights("sample_weight", sample_weight, len(rows))
    return summarize_angles(rows, shares, periods, workers)


def _shaped_for(x: ArrayLike, per_column: FloatArray) -> float | FloatArray:
    return per_column if np.ndim(x) == 2 else float(per_column[0])
