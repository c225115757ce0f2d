"""Round Student-t components, which propose draws for the nearest-neighbour density.

That density is high where K rows are near at once. With many columns such a place is
far from each of them, so components stand on the means of neighbourhoods.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy.special import gammaln

from .._data.sphere import log_sphere_area, to_directions
from .._native.heavy_tails import log_student_sum
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray

HEAVY_TAIL = 2.0  # degrees of freedom


class Proposal(NamedTuple):
    """Component i falls as ``(1 + |x - centre|^2 / scale^2)^-((freedom + d) / 2)``."""

    centres: FloatArray
    scales: FloatArray
    freedoms: FloatArray
    shares: FloatArray

    @classmethod
    def reaching(
        cls, centres: FloatArray, radii: FloatArray, freedom: float, shares: FloatArray
    ) -> Proposal:
        """Return components whose draws lie about `radii` from their centres."""
        scales = np.maximum(radii * math.sqrt(freedom / centres.shape[1]), 1e-300)
        return cls(centres, scales, np.full(len(shares), freedom), shares)

    def mixed_with(self, other: Proposal, share: float) -> Proposal:
        """Return a mixture in which `other` has this share."""
        own = self._replace(shares=(1 - share) * self.shares)
        other = other._replace(shares=share * other.shares)
        return type(self)(*map(np.concatenate, zip(own, other, strict=True)))

    def take(self, chosen: IndexArray) -> Proposal:
        """Return some of the components, which may repeat."""
        return type(self)(*(field.take(chosen, axis=0) for field in self))

    def draw_from_each(self, rng: np.random.Generator) -> FloatArray:
        """Return one draw a component."""
        chi = np.sqrt(np.maximum(rng.chisquare(self.freedoms), 1e-12))
        X = rng.standard_normal(self.centres.shape)
        X *= (self.scales / chi)[:, None]
        X += self.centres
        return X

    def log_terms(self, X: FloatArray) -> FloatArray:
        """Return the log of each component's term, at its own row of X."""
        powers, log_heights = self._shapes()
        distances = np.hypot.reduce(X - self.centres, axis=1, initial=0)
        falls = np.log(np.hypot(distances, self.scales)) - np.log(self.scales)
        return log_heights - 2 * powers * falls

    def log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log of the sum of all terms, at each row."""
        return log_student_sum(X, self.centres, self.scales, *self._shapes(), workers)

    def _shapes(self) -> tuple[FloatArray, FloatArray]:
        """Return each term's power and log height."""
        d = self.centres.shape[1]
        powers = (self.freedoms + d) / 2
        heights = np.log(self.shares) + gammaln(powers) - gammaln(self.freedoms / 2)
        return powers, heights - d * (np.log(self.scales) + math.log(math.pi) / 2)


class SphereProposal(Proposal):
    """Spherical Cauchy components, whose centres and draws are unit vectors.

    Each is the uniform law after a Moebius map that gathers it around the centre. On a
    sphere of dimension m it falls as ``(1 + |x - centre|^2 / scale^2)^-m``.
    """

    @classmethod
    def reaching(
        cls, centres: FloatArray, radii: FloatArray, freedom: float, shares: FloatArray
    ) -> Proposal:
        """Return components with about half their draws within chords of `radii`."""
        chords = np.clip(radii, 1e-15, 1.4)  # at sqrt(2), the law is uniform
        scales = chords / np.sqrt(1 - chords * chords / 2)
        return cls(centres, scales, np.full(len(shares), freedom), shares)

    def _gaps(self) -> FloatArray:
        """Return 1 - |c|, for the point c inside the sphere that the map sends 0 to."""
        return 2 * self.scales / (self.scales + np.hypot(self.scales, 2))

    def draw_from_each(self, rng: np.random.Generator) -> FloatArray:
        gaps = self._gaps()[:, None]
        inner = (1 - gaps) * self.centres
        X = to_directions(rng.standard_normal(inner.shape)) + inner
        X *= gaps * (2 - gaps) / np.square(X).sum(axis=1, keepdims=True)
        return to_directions(X + inner)

    def _shapes(self) -> tuple[FloatArray, FloatArray]:
        d = self.centres.shape[1]
        heights = (d - 1) * np.log(2 / self._gaps() - 1) - log_sphere_area(d)
        return np.full(len(heights), d - 1.0), np.log(self.shares) + heights


class PointProposal:
    """A component for every point, which `make` gives when it is asked for.

    `order` lists the points in an order that is free of that of the rows, and
    `shares` has the share of each point.
    """

    def __init__(
        self,
        make: Callable[[IndexArray, FloatArray, Workers], Proposal],
        order: IndexArray,
        shares: FloatArray,
    ) -> None:
        self._make, self._order, self._shares = make, order, shares
        self._ends = shares[order].cumsum()

    def choose(self, levels: FloatArray) -> IndexArray:
        """Turn uniform numbers into points."""
        return self._order[self._ends[:-1].searchsorted(levels)]

    def of(self, points: IndexArray, workers: Workers) -> Proposal:
        """Return the component of each of these points."""
        distinct, places = np.unique(points, return_inverse=True)
        return self._make(distinct, self._shares[distinct], workers).take(places)
