"""Moments, highest-density regions and modes, for any distribution."""

from __future__ import annotations

from typing import Any

import numpy as np

from .._checks import check_number
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray
from ._density import read_only
from ._modes import climb, climb_counts, peak_places, peaks
from ._probabilities import Probabilities
from ._quadrature import Nodes, Quadrature, extend
from ._region import LevelSet, Region, highest_intervals, highest_pieces

_N_STARTS = 256  # draws to climb from: a mode with 2% of the mass is seldom missed
_LOCAL_SHARE = 0.1  # of the draws' interquartile range: a guess at a bump's width


class Summaries(Probabilities):
    """A distribution's answers about its shape."""

    def _moments(self) -> tuple[FloatArray, FloatArray]:
        """Return the mean and the covariance, if this is its own `_typical`."""
        mean, variance = np.transpose(
            list(map(self._column_moments, self._all_columns))
        )
        if self.n_features == 1:
            return mean, variance[None]
        # Draws tell the correlations alone, which they do better than the spreads.
        draws = self._seeded_draws
        gaps = self.domain.wrap(draws - np.where(np.isfinite(mean), mean, 0))
        gaps -= gaps.mean(axis=0)
        gaps /= np.maximum(np.abs(gaps).max(axis=0), 1e-300)
        gaps /= np.maximum(np.linalg.norm(gaps, axis=0), 1e-300)
        with np.errstate(invalid="ignore"):
            covariance = gaps.T @ gaps * np.sqrt(variance) * np.sqrt(variance)[:, None]
        np.fill_diagonal(covariance, variance)
        return mean, covariance

    @property
    def _typical(self) -> Any:
        """The distribution without its tail, which moments leave out."""
        return self

    def _column_moments(self, j: int) -> tuple[float, float]:
        """Return the mean and the variance of one column."""
        period = self.domain.period[j]
        if self.n_features == 1 and period:  # the arcs have a kink opposite the mean
            opposite = (self._nodes.moments(period)[0] + period / 2) % period
            knots = np.append(self._knots(), opposite)
            return Quadrature(self._log_density_at, knots, 0, period).moments(period)
        if self.n_features == 1:
            return self._nodes.moments()
        try:
            column = self._select(np.array([j]))
        except NotImplementedError:
            draws = np.sort(self._seeded_draws[:, j])
            return Nodes(draws, np.ones(len(draws))).moments(period)
        return np.ravel(column.mean)[0], np.ravel(column.variance)[0]

    @derived
    def _stored_moments(self) -> tuple[FloatArray, ...]:
        return tuple(read_only(np.array(each)) for each in self._typical._moments())

    # Not properties, so that a subclass can have parameters with these names.
    @derived
    def mean(self) -> Any:
        """The mean of each column, or NaN if it has none; an angle's direction."""
        return self._stored_moments[0]

    @derived
    def variance(self) -> Any:
        """The variance of each column; an angle's is of the arcs from its mean."""
        return self._stored_moments[1].diagonal()

    @derived
    def covariance(self) -> Any:
        """The covariance matrix of the columns."""
        return self._stored_moments[1]

    @derived
    def _profile(self) -> tuple[FloatArray, FloatArray, FloatArray]:
        """One column's peaks; values between which it is monotone; the logs there."""
        function, period = self._log_density_at, self.domain.period[0]
        x = extend(function, self._knots(), *self._support[:, 0])
        with np.errstate(all="ignore"):
            logs = function(x)
            tops = peaks(function, x, logs, period)
            dips = peaks(lambda at: -function(at), x, -logs.clip(-1e300), period)
            extra = np.append(tops, dips)
            extra = extra % period if period else extra
            x, places = np.unique(np.append(x, extra), return_index=True)
            return extra[: len(tops)], x, np.append(logs, function(extra))[places]

    @derived
    def _seeded_logs(self) -> FloatArray:
        return self._log_density(self._seeded_draws, Workers())

    def _level_set(self, probability: float) -> LevelSet:
        """Return the highest level set that holds a probability within (0, 1)."""
        if self.n_features > 1:
            logs = self._seeded_logs[self._seeded_logs > -np.inf]
            if min(probability, 1 - probability) * len(logs) < 1:
                raise ValueError(
                    f"probability must be at least {1 / len(logs):.1e} from 0 and 1, "
                    f"as this region is found from {len(logs)} draws, got "
                    f"{probability}. Take a quantile of logpdf on more draws instead."
                )
            return highest_pieces(logs, np.full(len(logs), 1 / len(logs)), probability)
        if not self.is_discrete:
            return highest_intervals(self, *self._profile[1:], probability)
        masses = self._nodes.masses
        counts, masses = self._nodes.nodes[masses > 0], masses[masses > 0]
        ends = np.column_stack([counts, counts])
        return highest_pieces(np.log(masses), masses, probability, ends, gap=1)

    def region(self, probability: float) -> Region:
        """Find the smallest set that holds a given probability.

        Parameters
        ----------
        probability : float
            The mass within it, strictly between 0 and 1.

        Returns
        -------
        region : Region
            Where the density is at least some level.
        """
        mass = check_number("probability", probability, 0, 1, above=True, below=True)
        log_level, log_volume, intervals = self._level_set(mass)
        with np.errstate(over="ignore"):
            volume = np.exp(log_volume)
        volume = volume.round(0) if self.is_discrete else volume
        return Region(mass, float(log_level), float(volume), self, intervals)

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        """Return points to climb from, and a factor of the spread about each."""
        draws, logs = self._seeded_draws, self._seeded_logs
        # The highest find the main modes, and the others find the slight ones.
        chosen = np.append(np.argsort(-logs)[: _N_STARTS // 8], np.arange(_N_STARTS))
        spread = np.subtract(*np.quantile(draws, [0.75, 0.25], axis=0))
        spread = np.where(spread > 0, spread, np.ptp(draws, axis=0))
        root = np.diag(_LOCAL_SHARE * spread * ~self._atoms)
        return draws[chosen], np.broadcast_to(root, (len(chosen), *root.shape))

    def _modes(self) -> FloatArray:
        """Return the local maxima, in any order."""
        d, workers = self.n_features, Workers()

        def log_density(X: FloatArray) -> FloatArray:
            return self._log_density(np.ascontiguousarray(X), workers)

        if d == 1 and self.is_discrete:
            with np.errstate(divide="ignore"):
                first = peak_places(np.log(self._nodes.masses))[0]
            return self._nodes.nodes[first, None]
        if d == 1:
            return self._profile[0][:, None]
        points, roots = self._starts()
        if not self.is_discrete:
            return climb(log_density, points, roots, self.domain)
        moves = np.vstack([np.eye(d), -np.eye(d)])
        if log_density(points[0] + moves).max() == -np.inf:  # the total may be fixed
            moves = (np.eye(d)[:, None] - np.eye(d)).reshape(-1, d)
        return climb_counts(log_density, points, moves)

    def modes(self) -> np.ndarray:
        """Find the local maxima of the density.

        Returns
        -------
        modes : ndarray of shape (n_modes, n_features)
            The highest first. A flat top counts once.
        """
        points = np.ascontiguousarray(self._modes())
        logs = self._log_density(points, Workers())
        order = np.lexsort([*points.T[::-1], -logs.round(9)])
        return self._decode(points[order], self._all_columns)


def spread(points: FloatArray, shares: FloatArray) -> tuple[FloatArray, FloatArray]:
    """Return the mean and the covariance of points, whose shares sum to 1."""
    origin = points[shares.argmax()] / 2
    mean = 2 * (origin + shares @ (points / 2 - origin))
    # Weighted before they are squared: a far, light point must not overflow.
    gaps = (points / 2 - mean / 2) * np.sqrt(shares)[:, None]
    with np.errstate(over="ignore"):
        return mean, 4 * (gaps.T @ gaps)
