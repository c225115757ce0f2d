"""The search for the best mixture: restarts on a subsample, and the choice of K."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .ascent import Ascent
from .mixture import Objective, Parameters, Rows, log_shares
from .seeding import partitions, subsample

_ROWS_PER_COMPONENT = 500
_ROWS_PER_FEATURE = 20  # and per component
_TRIAL_ITERATIONS = 100


class Settings(NamedTuple):
    """How hard to search. `batch_size` is None for no stochastic steps."""

    tol: float = 1e-6
    max_iter: int = 1000
    n_init: int = 4
    max_components: int = 30
    batch_size: int | None = None


def n_parameters(objective: Objective, n_components: int) -> int:
    """Count the free parameters of a mixture."""
    return n_components - 1 + objective.family.n_parameters(n_components)


class MixtureSearch:
    """Fits of one objective, with any number of components."""

    def __init__(
        self, objective: Objective, settings: Settings, rng: np.random.Generator
    ) -> None:
        self._objective = objective
        self._settings = settings
        self._rng = rng

    def finish(self, ascent: Ascent) -> Ascent:
        """Climb to the top with the chosen solver."""
        settings = self._settings
        if settings.batch_size is not None:
            ascent.run_epochs(settings.batch_size, settings.max_iter, self._rng)
        return _summit(ascent, settings.tol, settings.max_iter)

    def fit(self, n_components: int) -> Ascent:
        """Try each start on a subsample, and finish the best on all the rows."""
        objective, settings = self._objective, self._settings
        if n_components == 1:
            labels = np.zeros(len(objective.rows.X), dtype=np.intp)
            return self.finish(Ascent(objective, _start(objective, labels, 1)))
        trial, points = self._sample(n_components)
        # A sample cannot tell apart fits that differ by much less than this.
        tol = max(settings.tol, 0.05 / len(points))
        best, best_merit = None, -math.inf
        rows = trial.rows
        for labels in partitions(
            points, rows.weights, n_components, settings.n_init, self._rng, rows.workers
        ):
            ascent = Ascent(trial, _start(trial, labels, n_components))
            _summit(ascent, tol, min(settings.max_iter, _TRIAL_ITERATIONS))
            merit = trial.merit(ascent.point)
            if best is None or merit > best_merit + tol:
                best, best_merit = ascent, merit
        assert best is not None
        if trial is not objective:
            best = Ascent(objective, best.point.parameters, best.curvature)
        return self.finish(best)

    def select(self) -> tuple[Ascent, FloatArray]:
        """Return the fit of least BIC, and the BIC of 1, 2, ... components."""
        objective = self._objective
        n = objective.n_observations
        path: list[float] = []
        for n_components in range(1, self._settings.max_components + 1):
            ascent = self.fit(n_components)
            penalty = n_parameters(objective, n_components) * math.log(n)
            path.append(penalty - 2 * n * objective.merit(ascent.point))
            n_best = int(np.argmin(path)) + 1
            if n_best == n_components:
                best = ascent
            if n_components >= min(n_best + max(3, n_best // 2), len(objective.rows.X)):
                break
        return best, np.array(path)

    def _sample(self, n_components: int) -> tuple[Objective, FloatArray]:
        """Return the objective on a subsample, and that sample's coordinates."""
        objective, rows = self._objective, self._objective.rows
        points = objective.family.embed(rows.X)
        size = max(_ROWS_PER_COMPONENT, _ROWS_PER_FEATURE * points.shape[1])
        size *= n_components
        if type(rows) is Rows and len(points) <= 2 * size:
            return objective, points
        chosen, weights = subsample(points, rows.weights, size, self._rng)
        sample = Rows(rows.X[chosen], weights, weights.sum(), rows.workers)
        return objective.on(sample), points[chosen]


def _start(objective: Objective, labels: IndexArray, n_components: int) -> Parameters:
    """Return a component for each label; with too few, copies share the weight."""
    rows = objective.rows
    start = objective.family.start(rows.X, rows.weights, labels)
    counts = np.bincount(labels, rows.weights) / rows.weights.sum()
    copies = np.arange(n_components) % len(counts)
    counts = (counts + objective.prior) / np.bincount(copies)
    start = {name: values[copies] for name, values in start.items()}
    return {**start, "log_weights": log_shares(counts[copies])}


def _summit(ascent: Ascent, tol: float, max_iter: int) -> Ascent:
    """Climb, and climb on if the prior turns out to hold a real cluster back."""
    objective = ascent.objective
    ascent.climb(tol, max_iter)
    relaxed = objective.family.relax(ascent.point, objective)
    if relaxed is not None:
        ascent.restart({**ascent.point.parameters, **relaxed}).climb(tol, max_iter)
    return ascent
