"""Places on the globe, and directions, as unit vectors."""

import math

import numpy as np

from .._native.threads import Workers
from .._native.whiten import normalize, place_on_globe
from .._typing import FloatArray
from .domain import Domain, check_domain

TURN = 2 * math.pi

_POLE_SLACK = 1e-6  # a pole that was held in float32 lies just beyond itself
_MAX_TURNS = 2  # of a longitude in radians; places near the equator show degrees by it


def globe(period: float = TURN) -> Domain:
    """Return the domain of a latitude, between the poles, and a longitude."""
    return check_domain([(-period / 4, period / 4), None], [None, period], 2)


def to_unit_vectors(
    X: FloatArray, period: float = TURN, workers: Workers | None = None
) -> FloatArray:
    """Map rows of (latitude, longitude), in which `period` is a turn, to (x, y, z)."""
    if X.shape[1] != 2:
        raise ValueError(
            "metric='haversine' takes two columns, latitude and then longitude, got "
            f"{X.shape[1]}."
        )
    vectors, sizes = place_on_globe(X, period, workers or Workers(1))
    limits = {
        "latitude": period / 4 * (1 + _POLE_SLACK),
        "longitude": _MAX_TURNS * TURN if period == TURN else math.inf,
    }
    for (name, limit), angles, size in zip(limits.items(), X.T, sizes, strict=True):
        if size > limit:
            advice = "The poles are at 90 degrees, a quarter of a turn."
            if period == TURN:
                advice = "If X is in degrees, convert it with np.radians."
            raise ValueError(
                f"metric='haversine' takes (latitude, longitude) with {period:g} to a "
                f"turn, got a {name} of {angles[np.abs(angles).argmax()]:g}. {advice}"
            )
    return vectors


def from_unit_vectors(vectors: FloatArray, period: float = TURN) -> FloatArray:
    """Return rows of (latitude, longitude), the latter within half a turn of 0."""
    x, y, z = vectors.T
    angles = np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)])
    return angles * (period / TURN)


def to_directions(X: FloatArray, workers: Workers | None = None) -> FloatArray:
    """Scale rows to length 1; exact multiples of a row give the very same vector."""
    vectors, zero_row = normalize(X, workers or Workers(1))
    if zero_row is not None:
        raise ValueError(
            f"metric='cosine' compares directions, but row {zero_row} of X is all "
            "zeros and has none. Drop such rows, or use another metric."
        )
    return vectors


def log_sphere_area(n_features: int) -> float:
    """Return the log area of the unit sphere in a space of `n_features`."""
    half = n_features / 2
    return math.log(2) + half * math.log(math.pi) - math.lgamma(half)
