"""Metrics, each as a map into a space where a Minkowski norm ranks rows as it does.

So one search serves them all. A "length" is a distance in that space.
"""

from __future__ import annotations

import math
from functools import cached_property
from typing import Any

import numpy as np
from scipy.special import betainc, betaln, hyp2f1

from .._checks import check_number, check_option
from .._data import sphere
from .._native.threads import Workers
from .._native.whiten import whiten
from .._typing import FloatArray
from ._arrays import check_array
from ._covariance import Covariance, DiagonalCovariance, FullCovariance, diagonal_of

_POWERS = {
    "euclidean": 2.0,
    "l2": 2.0,
    "manhattan": 1.0,
    "cityblock": 1.0,
    "l1": 1.0,
    "chebyshev": math.inf,
}
LEARNED = ("seuclidean", "mahalanobis")
METRICS = (*_POWERS, "minkowski", *LEARNED, "haversine", "cosine")


def check_metric(name: Any, p: Any, options: tuple[str, ...] = METRICS) -> float:
    """Return the power of the norm by which a metric searches."""
    if check_option("metric", name, options) != "minkowski":
        return _POWERS.get(name, 2.0)
    return math.inf if p == math.inf else check_number("p", p, 1)


def make_metric(
    name: str, n_features: int, p: Any = 2, center: Any = None, scale: Any = None
) -> Metric:
    """Return a metric, as `NearestNeighbor` describes it."""
    power = check_metric(name, p)
    if name == "haversine":
        return Haversine(2)
    if name == "cosine":
        return Cosine(n_features)
    if name not in LEARNED:
        return Metric(n_features, power)
    d, is_full = n_features, name == "mahalanobis"
    origin = np.zeros(d) if center is None else check_array("center", center)
    root = np.zeros(0) if scale is None else check_array("scale", scale)
    if not (
        origin.shape == (d,)
        and root.shape == ((d, d) if is_full else (d,))
        and (diagonal_of(root) > 0).all()
        and not (is_full and np.triu(root, 1).any())
    ):
        kind = "a lower triangle, with a positive diagonal," if is_full else "positive,"
        raise ValueError(
            f"With metric={name!r}, scale must be {kind} and it and center must be "
            f"for {d} columns, got {scale!r} and {center!r}."
        )
    if is_full:
        return Whitened(origin, FullCovariance.from_root(root))
    return Whitened(origin, DiagonalCovariance(root * root, root))


class Metric:
    """A Minkowski distance of power `p`, between rows of `n_features` as they are.

    Attributes
    ----------
    dimension : int
        The power of a small ball's radius to which its volume is proportional.
    magnitude : float
        The size of the origin that `embed` takes away, and with it its rounding.
    log_jacobian : float
        The log of the factor by which `embed` enlarges volumes.
    """

    on_sphere = False
    magnitude = 0.0
    log_jacobian = 0.0

    def __init__(self, n_features: int, p: float = 2.0) -> None:
        self.dimension, self.p = n_features, p

    def embed(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Map rows into the space that is searched."""
        return X

    def restore(self, points: FloatArray) -> FloatArray:
        """Undo `embed`."""
        return points

    def to_distances(self, lengths: FloatArray) -> FloatArray:
        """Turn lengths into distances, in place."""
        return lengths

    def to_length(self, distance: float) -> float:
        """Return the greatest length that is within a distance."""
        return distance

    def cell_radii(self, steps: FloatArray) -> FloatArray:
        """Return the length at which a ball is as wide as each column's step."""
        return steps / 2

    @cached_property
    def roundness(self) -> float:
        """The usual Euclidean length of a vector whose own length is 1."""
        if self.p == 2:
            return 1.0
        steps = np.abs(np.random.default_rng(0).normal(size=(64, self.dimension)))
        steps /= steps.max(axis=1, keepdims=True)
        euclidean, own = (np.linalg.norm(steps, p, axis=1) for p in (2, self.p))
        return float(np.mean(euclidean / own))

    def log_volumes(self, lengths: FloatArray) -> FloatArray:
        """Return the log volume, in the space that is searched, of balls."""
        d, inverse = self.dimension, 1 / self.p
        unit = d * (math.log(2) + math.lgamma(1 + inverse))
        unit -= math.lgamma(1 + d * inverse)
        return unit + d * np.log(lengths)


class Whitened(Metric):
    """The Euclidean distance between rows that a covariance has whitened."""

    def __init__(self, origin: FloatArray, covariance: Covariance) -> None:
        super().__init__(len(origin))
        self._origin, self._covariance = origin, covariance
        # How far a unit step in each column carries a whitened row.
        self._gains = covariance.whitening
        if self._gains.ndim == 2:
            self._gains = np.hypot.reduce(self._gains, initial=0)
        with np.errstate(over="ignore"):
            self.magnitude = float((np.abs(origin) * self._gains).sum())
        self.log_jacobian = -covariance.log_determinant / 2

    def embed(self, X: FloatArray, workers: Workers) -> FloatArray:
        return whiten(X, self._origin, self._covariance.whitening, workers)

    def restore(self, points: FloatArray) -> FloatArray:
        return self._origin + self._covariance.color(points)

    def cell_radii(self, steps: FloatArray) -> FloatArray:
        return steps / 2 * self._gains


class _Spherical(Metric):
    """A distance between unit vectors, which rises with the chord between them."""

    on_sphere = True

    def _chord(self, distance: float) -> float:
        """Undo `to_distances`, but for rounding."""
        raise NotImplementedError

    def to_length(self, distance: float) -> float:
        def is_within(chord: float) -> bool:
            return bool(self.to_distances(np.array([chord], float))[0] <= distance)

        if is_within(2):
            return math.inf
        chord = self._chord(distance) * (1 + 1e-15)
        while not is_within(chord):
            chord = math.nextafter(chord, 0)
        return chord

    def log_volumes(self, lengths: FloatArray) -> FloatArray:
        """Return the log area of caps. Their share of the sphere has a beta law."""
        a, halves = self.dimension / 2, np.minimum(lengths / 2, 1)
        log_area = sphere.log_sphere_area(self.dimension + 1)
        if a == 1:
            return log_area + 2 * np.log(halves)
        x = halves * halves
        shares = betainc(a, a, x)
        tiny = np.minimum(shares, x) < 1e-280
        logs = np.log(np.where(tiny, 1, shares))
        # Where that underflows, the series of the incomplete beta function does not.
        series = hyp2f1(2 * a, 1, a + 1, x[tiny]) / a
        logs[tiny] = a * (2 * np.log(halves[tiny]) + np.log1p(-x[tiny]))
        logs[tiny] += np.log(series) - betaln(a, a)
        return log_area + logs


class Haversine(_Spherical):
    """The angle between places, each a latitude and a longitude in radians."""

    def embed(self, X: FloatArray, workers: Workers) -> FloatArray:
        return sphere.to_unit_vectors(X, workers=workers)

    def restore(self, points: FloatArray) -> FloatArray:
        return sphere.from_unit_vectors(points)

    def to_distances(self, lengths: FloatArray) -> FloatArray:
        lengths /= 2
        np.arcsin(np.minimum(lengths, 1, out=lengths), out=lengths)
        return np.multiply(lengths, 2, out=lengths)

    def _chord(self, distance: float) -> float:
        return 2 * math.sin(distance / 2)

    def cell_radii(self, steps: FloatArray) -> FloatArray:
        # A step in longitude has no one length, and is at most that at the equator.
        return np.full(2, steps.min() / 2)


class Cosine(_Spherical):
    """One minus the cosine of the angle between rows."""

    def __init__(self, n_features: int) -> None:
        super().__init__(n_features - 1)

    def embed(self, X: FloatArray, workers: Workers) -> FloatArray:
        return sphere.to_directions(X, workers)

    def to_distances(self, lengths: FloatArray) -> FloatArray:
        lengths *= lengths
        lengths /= 2
        return np.minimum(lengths, 2, out=lengths)

    def _chord(self, distance: float) -> float:
        return math.sqrt(2 * distance)

    def cell_radii(self, steps: FloatArray) -> FloatArray:
        return np.zeros(1)  # the directions of rounded rows lie on no grid
