"""The nearest-neighbour estimate, made into a density that integrates to 1.

K / (N V) falls like r^-d, so its integral diverges. Beyond a radius R it is
multiplied by (R / r)^(d + 4), and what remains is integrated by importance
sampling. The proposal puts a Student-t bump with 2 degrees of freedom on training
rows; its tail is heavier than the tapered one, so the ratio of the two is bounded.
"""

import math

import numpy as np

from .._kernels.heavy_tails import log_bumps
from .._kernels.threads import Workers
from .._typing import FloatArray
from .neighborhood import Neighborhood, log_ball_volume
from .robust import quantiles
from .weights import merge_duplicates

TAPER_QUANTILE = 0.95
MAX_BUMPS = 1024
N_PILOT_DRAWS = 2**14
LEAST_ACCEPTANCE = 1 / 32

_VALUES_PER_BATCH = 2**20
_GOLDEN_RATIO = (math.sqrt(5) - 1) / 2


class TaperedDensity:
    """The proper version of the estimate from `k` neighbours.

    It depends only on the distinct rows and their weights, not on their order.
    """

    def __init__(
        self, neighborhood: Neighborhood, k: int, lone_radius: float, workers: Workers
    ) -> None:
        self._neighborhood, self._k, self._lone_radius = neighborhood, k, lone_radius
        self._gaps = neighborhood.gaps(lone_radius, workers) if k == 1 else None
        self._centres, self._shares = _choose_centres(neighborhood)
        n_bumps, self._n_features = self._centres.shape
        radii = neighborhood.balls(self._centres, k, lone_radius, workers).radii
        frequencies = self._shares * neighborhood.total
        self._taper_radius = quantiles(radii[:, None], frequencies, [TAPER_QUANTILE])[0]
        if 2 < n_bumps < len(neighborhood.points):
            # Each bump must also cover the rows around it that got none.
            bumps = Neighborhood(self._centres, None, workers)
            spacings = bumps.balls(self._centres, 3, lone_radius, workers).radii
            radii = np.maximum(radii, spacings)
        self._scales = np.maximum(radii * math.sqrt(2 / self._n_features), 1e-300)

        log_ratios = np.sort(self._pilot(workers))
        log_sums = np.logaddexp.accumulate(log_ratios)
        self._log_integral = log_sums[-1] - math.log(N_PILOT_DRAWS)
        # If the i-th ratio were the ceiling of rejection, this share would pass.
        n_passing = np.exp(log_sums - log_ratios) + np.arange(N_PILOT_DRAWS)[::-1]
        highest = np.flatnonzero(n_passing >= LEAST_ACCEPTANCE * N_PILOT_DRAWS)[-1]
        self._log_ceiling = log_ratios[highest]
        self._acceptance = n_passing[highest] / N_PILOT_DRAWS

    def log_density(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return the log density, without the weight `removed` at each row."""
        return self._log_tapered(X, workers, removed) - self._log_integral

    def draw(
        self, n_samples: int, rng: np.random.Generator, workers: Workers
    ) -> FloatArray:
        """Return independent draws, by rejection from the bumps."""
        draws, n_drawn = np.empty((n_samples, self._n_features)), 0
        while n_drawn < n_samples:
            size = int((n_samples - n_drawn) / self._acceptance)
            size = 8 + min(size, _VALUES_PER_BATCH // self._n_features)
            X = self._propose(rng.random(size), rng.random(size), rng)
            shortfalls = self._log_ceiling - self._log_ratio(X, workers)
            accepted = X[shortfalls < rng.exponential(size=size)][: n_samples - n_drawn]
            draws[n_drawn : n_drawn + len(accepted)] = accepted
            n_drawn += len(accepted)
        return draws

    def _log_tapered(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        neighborhood = self._neighborhood
        if self._gaps is None:
            balls = neighborhood.balls(X, self._k, self._lone_radius, workers, removed)
        else:
            # One neighbour has a pole at each row: level it, half way to the next.
            balls = neighborhood.balls(X, 1, None, workers, removed)
            first, second = self._gaps[balls.nearest].T
            if removed is not None:  # the next row may be the one that was left out
                first = np.where((balls.radii == first) & (removed > 0), second, first)
            balls.radii = np.maximum(balls.radii, np.maximum(first / 2, math.ulp(0)))
        excess = np.maximum(np.log(balls.radii) - np.log(self._taper_radius), 0)
        return neighborhood.log_density(balls, removed) - (X.shape[1] + 4) * excess

    def _propose(
        self, choices: FloatArray, spreads: FloatArray, rng: np.random.Generator
    ) -> FloatArray:
        """Turn two uniform numbers a row into draws from the bumps."""
        bumps = self._shares.cumsum()[:-1].searchsorted(choices, side="right")
        chi = np.sqrt(np.maximum(-2 * np.log1p(-spreads), 1e-12))
        steps = rng.standard_normal((len(bumps), self._n_features))
        return self._centres[bumps] + steps * (self._scales[bumps] / chi)[:, None]

    def _log_ratio(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return the log of the tapered estimate over the density of the bumps."""
        heights = np.log(self._shares) - log_ball_volume(self._scales, X.shape[1])
        proposal = log_bumps(X, self._centres, self._scales, heights, workers)
        return self._log_tapered(X, workers) - proposal

    def _pilot(self, workers: Workers) -> FloatArray:
        """Return the log ratios at a fixed, evenly spread set of draws."""
        rng, ranks = np.random.default_rng(0), np.arange(N_PILOT_DRAWS) + 0.5
        n_batches = 1 + N_PILOT_DRAWS * self._n_features // _VALUES_PER_BATCH
        batches = (
            self._propose(part / N_PILOT_DRAWS, part * _GOLDEN_RATIO % 1, rng)
            for part in np.array_split(ranks, min(n_batches, N_PILOT_DRAWS))
        )
        return np.concatenate([self._log_ratio(X, workers) for X in batches])


def _choose_centres(neighborhood: Neighborhood) -> tuple[FloatArray, FloatArray]:
    """Return at most `MAX_BUMPS` rows, and the share of the weight for each."""
    points, weights, _ = merge_duplicates(neighborhood.points, neighborhood.weights)
    shares = np.maximum(weights / neighborhood.total, 1e-300)
    if len(points) <= MAX_BUMPS:
        return points, shares
    levels = (np.arange(MAX_BUMPS) + 0.5) * (neighborhood.total / MAX_BUMPS)
    chosen, counts = np.unique(
        weights.cumsum().searchsorted(levels), return_counts=True
    )
    return points[chosen], counts / MAX_BUMPS
