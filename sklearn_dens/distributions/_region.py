"""Highest-density regions, and the ways to find them."""

from __future__ import annotations

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp, ndtri

from .._data.sphere import log_sphere_area
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ._density import Density
from ._probabilities import Probabilities
from ._roots import find_roots, search

TIE = 1e-9  # log densities this close are one level, but for rounding


class LevelSet(NamedTuple):
    """Where a log density is at least `log_level`; `intervals` are for one column."""

    log_level: float
    log_volume: float
    intervals: FloatArray | None = None


@dataclass(frozen=True, eq=False)
class Region:
    """The smallest set that holds a given probability: where the density is highest.

    A distribution's ``region`` method makes it. Where the density is flat at the
    level, as in a histogram, the region takes in the whole flat part, and so holds
    more.

    Attributes
    ----------
    probability : float
        The mass that was asked for.
    log_level : float
        The log density on the boundary.
    volume : float
        The length, area or volume. If discrete, the number of outcomes.
    distribution : Distribution
        Whose region it is.

    Examples
    --------
    >>> from sklearn_dens.distributions import Gaussian
    >>> region = Gaussian(0, 1).region(0.95)
    >>> region.intervals.round(2)
    array([[-1.96,  1.96]])
    >>> region.contains([0, 3])
    array([ True, False])
    """

    probability: float
    log_level: float
    volume: float
    distribution: Density = field(repr=False)
    _intervals: FloatArray | None = field(repr=False)

    @property
    def intervals(self) -> FloatArray:
        """The pieces of one column's region, in order, of shape (n_intervals, 2).

        An arc through 0 is two pieces. Of labels, a piece is the first and the last
        of a run in their sorted order.
        """
        if self._intervals is None:
            raise AttributeError(
                f"intervals needs one column, got {self.distribution.n_features}. Use "
                "contains, or the region of a marginal."
            )
        ends = self.distribution._decode_column(self._intervals.flatten(), 0)
        return ends.reshape(-1, 2)

    def contains(self, X: ArrayLike) -> np.ndarray:
        """Tell which rows are in the region.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, as for the distribution's ``logpdf``.

        Returns
        -------
        inside : ndarray of bool, of shape (n_samples,)
            Whether the log density is at least `log_level`.
        """
        rows = self.distribution._read("X", X)
        return self.distribution._log_density(rows, Workers()) >= self.log_level


def ellipsoid(
    centre: FloatArray, log_determinant: float, radius: float, log_level: float
) -> LevelSet:
    """Return the set within a Mahalanobis distance of the centre."""
    d = len(centre)
    log_ball = log_sphere_area(d) - math.log(d)
    with np.errstate(divide="ignore", over="ignore"):
        log_volume = log_ball + d * np.log(radius) + log_determinant / 2
        if d > 1:
            return LevelSet(log_level, log_volume)
        ends = centre + np.exp(log_volume) * np.array([[-0.5, 0.5]])
    return LevelSet(log_level, log_volume, ends)


def highest_pieces(
    logs: FloatArray,
    masses: FloatArray,
    probability: float,
    ends: FloatArray | None = None,
    gap: float = 0.0,
) -> LevelSet:
    """Return the level set of pieces that each have one log density, and a mass.

    In one column, pieces whose `ends` are no more than `gap` apart are joined.
    """
    order = np.argsort(-logs)
    held = masses[order].cumsum()
    log_level = logs[order[held.searchsorted(probability * held[-1] * (1 - 1e-14))]]
    log_level -= TIE
    inside = logs >= log_level
    log_volume = logsumexp(np.log(masses[inside]) - logs[inside])
    if ends is not None:
        low, high = ends[inside].T
        apart = low[1:] - high[:-1] > gap
        ends = np.column_stack(
            [low[np.append(True, apart)], high[np.append(apart, True)]]
        )
    return LevelSet(log_level, log_volume, ends)


def highest_intervals(
    distribution: Probabilities, x: FloatArray, logs: FloatArray, probability: float
) -> LevelSet:
    """Return the level set of one column, whose density is monotone between the x."""
    workers, excesses = Workers(), np.nan_to_num(logs, nan=-np.inf, neginf=-np.inf)

    def intervals_at(log_level: float) -> FloatArray:
        inside = excesses >= log_level
        i = np.flatnonzero(inside[:-1] != inside[1:])
        crossings = find_roots(
            lambda at, _: distribution._log_density_at(at) - log_level,
            x[i],
            x[i + 1],
            excesses[i] - log_level,
            excesses[i + 1] - log_level,
            tolerance=1e-11,
            resolution=1e-12 * (x[i + 1] - x[i]) * (not distribution._atoms[0]),
        )
        ends = [x[:1][inside[:1]], crossings, x[-1:][inside[-1:]]]
        return np.concatenate(ends).reshape(-1, 2)

    def surplus(depth: FloatArray, _: IndexArray) -> FloatArray:
        low, high = intervals_at(-depth[0]).T
        mass = distribution._between(np.nextafter(low, -np.inf), high, workers).sum()
        return ndtri(np.clip([mass], 0, 1)) - ndtri(probability)

    # The trapezoidal rule gives a start.
    order = np.argsort(-excesses)
    with np.errstate(over="ignore"):
        held = (np.gradient(x) * np.exp(excesses - excesses.max()))[order].cumsum()
    start = excesses[order[np.argmax(held >= probability * held[-1])]]
    log_level = -search(surplus, np.array([-start]), np.ones(1), 1e-9, TIE / 10)[0]
    log_level -= TIE
    intervals = intervals_at(log_level)
    with np.errstate(divide="ignore"):
        return LevelSet(log_level, np.log(np.diff(intervals).sum()), intervals)
