"""The nearest-neighbour estimate, made into a density that integrates to 1.

K / (N V) falls like r^-d, so its integral diverges. Beyond a radius R it is multiplied
by (R / r)^(d + 4), and what remains is integrated by importance sampling. The proposal
has Student-t components with 2 degrees of freedom; their tail is heavier than the
tapered one, so the ratio of the two is bounded.

The proposal is a mixture of a thousand components, with more where a few draws turn out
to carry the integral. But with few neighbours in many columns, each row has a peak of
its own, which no other row's component reaches. So half the draws then come from the
components of all points. Those are too many to sum: such a draw counts only if its own
point is the nearest, and so only the nearest point's component is part of the
proposal's density.
"""

import math

import numpy as np
from scipy.special import softmax

from .._data.robust import quantiles
from .._data.weights import thin_out
from .._native.sorting import lexicographic_runs
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ._metrics import Metric
from ._neighborhood import Neighborhood
from ._proposal import HEAVY_TAIL, PointProposal, Proposal, SphereProposal
from ._textbook import CoarseColumns, TextbookEstimate

TAPER_QUANTILE = 0.95
MAX_COMPONENTS = 1024
# Rejection may cut off this share of the density, or more to keep the least acceptance.
LOST_SHARE = 1e-3
LEAST_ACCEPTANCE = 1 / 128

_SMOOTH_FROM = 2  # neighbours a column; with more, no row has a peak of its own
_PILOT_DRAWS = 2**14
_PILOT_VALUES = 2**23  # wide rows get fewer draws, down to an eighth
_MAX_REFINEMENTS = 3
_ENOUGH_DRAWS = 512  # effective ones
_REFINED_SHARE = 0.7  # the first proposal keeps the rest, and so its heavy tail
_TEMPERING = 0.8  # flattens the ratios, or a handful would get all the components
_VALUES_PER_BATCH = 2**20


class TaperedDensity:
    """The proper version of an estimate.

    It depends only on the distinct rows and their weights, not on their order.
    """

    def __init__(self, estimate: TextbookEstimate, workers: Workers) -> None:
        self._estimate, neighborhood, k = estimate, estimate.neighborhood, estimate.k
        self._neighborhood, self._metric = neighborhood, neighborhood.metric
        self._family = SphereProposal if self._metric.on_sphere else Proposal
        self._n_features = neighborhood.rows.shape[1]
        self._gaps = None
        if k == 1:
            self._gaps = neighborhood.gaps(estimate.lone_radius, workers)
        shares = np.ones(len(neighborhood.points))
        if neighborhood.weights is not None:
            shares = neighborhood.weights
        shares = np.maximum(shares / neighborhood.total, 1e-300)
        order = lexicographic_runs(neighborhood.points)[0]
        self._point_proposal = None
        if len(order) > MAX_COMPONENTS and k <= _SMOOTH_FROM * self._n_features:
            self._point_proposal = PointProposal(self._own_components, order, shares)

        chosen, shares = thin_out(shares[order], MAX_COMPONENTS)
        rows = neighborhood.points[order[chosen]]
        radii = estimate.balls(rows, workers).radii
        usual, self._taper_radius = quantiles(
            radii[:, None], shares * neighborhood.total, [0.5, TAPER_QUANTILE]
        ).ravel()
        self._coarse = CoarseColumns(estimate, usual * self._metric.roundness, rows[0])

        self._proposal = first = self._first_proposal(rows, radii, shares, workers)
        n_draws = _PILOT_VALUES // self._n_features
        n_draws = min(max(n_draws, _PILOT_DRAWS // 8), _PILOT_DRAWS)
        rng = np.random.default_rng(0)
        for refinements_left in reversed(range(_MAX_REFINEMENTS + 1)):
            X, log_ratios = self._pilot(n_draws, rng, workers)
            if not refinements_left or _effective_size(log_ratios) >= _ENOUGH_DRAWS:
                break
            refined = self._proposal_near(X, log_ratios, workers)
            self._proposal = first.mixed_with(refined, _REFINED_SHARE)
            del X
        self._summarize(np.sort(log_ratios), n_draws)

    def log_density(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> FloatArray:
        """Return the log density, without the weight `removed` at each row."""
        return self._log_tapered(X, workers, removed)[0] - self._log_integral

    def draw(
        self, n_samples: int, rng: np.random.Generator, workers: Workers
    ) -> FloatArray:
        """Return independent draws, by rejection from the components."""
        draws, n_drawn = np.empty((n_samples, self._n_features)), 0
        while n_drawn < n_samples:
            # A few more than enough, so that one round usually does.
            size = int(1.05 * (n_samples - n_drawn + 8) / self._acceptance)
            size = min(size, 1 + _VALUES_PER_BATCH // self._n_features)
            X, log_ratios = self._propose(rng.random(size), rng, workers)
            passed = self._log_ceiling - log_ratios < rng.exponential(size=len(X))
            accepted = self._coarse.restore(X[passed][: n_samples - n_drawn])
            draws[n_drawn : n_drawn + len(accepted)] = accepted
            n_drawn += len(accepted)
        return draws

    def _log_tapered(
        self, X: FloatArray, workers: Workers, removed: FloatArray | None = None
    ) -> tuple[FloatArray, IndexArray]:
        """Return the log of the tapered estimate, and the nearest point."""
        points = self._metric.embed(self._coarse.snap(X), workers)
        balls = self._estimate.balls(points, workers, removed, grow=self._gaps is None)
        if self._gaps is not None:
            # One neighbour has a pole at each row: level it, half way to the next.
            first, second = self._gaps[balls.nearest].T
            if removed is not None:  # the next row may be the one that was left out
                first = np.where((balls.radii == first) & (removed > 0), second, first)
            balls.radii = np.maximum(balls.radii, np.maximum(first / 2, math.ulp(0)))
        excess = np.maximum(np.log(balls.radii) - np.log(self._taper_radius), 0)
        logs = self._estimate.log_density_in(balls, removed)
        return logs - (self._metric.dimension + 4) * excess, balls.nearest

    def _log_target(
        self, draws: FloatArray, workers: Workers
    ) -> tuple[FloatArray, IndexArray]:
        """Return `_log_tapered` in the space of the proposals."""
        logs, nearest = self._log_tapered(self._coarse.restore(draws), workers)
        return logs - self._coarse.log_jacobian, nearest

    def _propose(
        self, levels: FloatArray, rng: np.random.Generator, workers: Workers
    ) -> tuple[FloatArray, FloatArray]:
        """Turn uniform numbers into draws; return those that count, and their ratios.

        A ratio is the log of the tapered estimate over the proposal's density.
        """
        proposal, point_proposal = self._proposal, self._point_proposal
        if point_proposal is not None:
            is_own, levels = levels >= 0.5, 2 * levels % 1
        chosen = proposal.shares.cumsum()[:-1].searchsorted(levels)
        X = proposal.take(chosen).draw_from_each(rng)
        if point_proposal is None:
            logs = self._log_target(X, workers)[0]
            return X, logs - proposal.log_density(X, workers)
        origins = point_proposal.choose(levels[is_own])
        X[is_own] = point_proposal.of(origins, workers).draw_from_each(rng)
        logs, nearest = self._log_target(X, workers)
        counts = ~is_own
        counts[is_own] = nearest[is_own] == origins
        X, own = X[counts], point_proposal.of(nearest[counts], workers)
        log_proposal = np.logaddexp(proposal.log_density(X, workers), own.log_terms(X))
        return X, logs[counts] - log_proposal + math.log(2)

    def _pilot(
        self, n_draws: int, rng: np.random.Generator, workers: Workers
    ) -> tuple[FloatArray, FloatArray]:
        """Return what `_propose` does for evenly spread levels, a batch at a time."""
        n_batches = min(1 + n_draws * self._n_features // _VALUES_PER_BATCH, n_draws)
        levels = np.array_split((np.arange(n_draws) + 0.5) / n_draws, n_batches)
        X, log_ratios = zip(
            *(self._propose(u, rng, workers) for u in levels), strict=True
        )
        return np.concatenate(X), np.concatenate(log_ratios)

    def _first_proposal(
        self, rows: FloatArray, radii: FloatArray, shares: FloatArray, workers: Workers
    ) -> Proposal:
        """Return a heavy-tailed component on the neighbourhood of each of some rows."""
        if 2 < len(rows) < len(self._neighborhood.points):
            # Each component must also cover the rows around it that got none.
            plain = Metric(rows.shape[1], self._metric.p)
            others = Neighborhood(rows, None, plain, workers)
            spacings = others.balls(rows, 3, self._estimate.lone_radius, workers).radii
            radii = np.maximum(radii, spacings)
        means = self._neighborhood.local_means(rows, self._estimate.k, workers).means
        return self._heavy_tailed(means, radii, shares, workers)

    def _own_components(
        self, points: IndexArray, shares: FloatArray, workers: Workers
    ) -> Proposal:
        rows = self._neighborhood.points.take(points, axis=0)
        near = self._neighborhood.local_means(rows, self._estimate.k, workers)
        return self._heavy_tailed(near.means, near.radii, shares, workers)

    def _heavy_tailed(
        self, means: FloatArray, radii: FloatArray, shares: FloatArray, workers: Workers
    ) -> Proposal:
        centres = self._coarse.shrink(means, workers)
        radii = radii * self._metric.roundness
        return self._family.reaching(centres, radii, HEAVY_TAIL, shares)

    def _proposal_near(
        self, X: FloatArray, log_ratios: FloatArray, workers: Workers
    ) -> Proposal:
        """Return tighter components, on the draws that count most."""
        while _effective_size(log_ratios) < _ENOUGH_DRAWS:
            log_ratios = _TEMPERING * log_ratios
        chosen, shares = thin_out(
            np.maximum(softmax(log_ratios), 1e-300), MAX_COMPONENTS
        )
        rows = self._coarse.snap(self._coarse.restore(X[chosen]))
        points, k = self._metric.embed(rows, workers), self._estimate.k
        means = self._neighborhood.local_means(points, k, workers).means
        centres = self._coarse.shrink(means, workers)
        radii = np.hypot.reduce(X[chosen] - centres, axis=1, initial=0)
        return self._family.reaching(
            centres, radii, max(HEAVY_TAIL, X.shape[1] / 2), shares
        )

    def _summarize(self, log_ratios: FloatArray, n_draws: int) -> None:
        """Find the integral, and the ceiling of rejection, from ascending ratios."""
        log_sums = np.logaddexp.accumulate(log_ratios)
        self._log_integral = log_sums[-1] - math.log(n_draws)
        # If the i-th ratio were the ceiling, this many draws would pass.
        n_passing = np.exp(log_sums - log_ratios) + np.arange(len(log_ratios))[::-1]
        kept = n_passing * np.exp(log_ratios - log_sums[-1])
        ceiling = min(
            np.argmax(kept >= 1 - LOST_SHARE),
            np.flatnonzero(n_passing >= LEAST_ACCEPTANCE * n_draws)[-1],
        )
        self._log_ceiling = log_ratios[ceiling]
        self._acceptance = n_passing[ceiling] / n_draws


def _effective_size(log_weights: FloatArray) -> float:
    return 1 / float(np.square(softmax(log_weights)).sum())
