"""The search for the best mixture: starts that race on subsamples."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray
from .ascent import Ascent
from .objective import Objective, Parameters, log_shares
from .seeding import Sampler, partitions

# The first subsample has enough rows to place each component, and to shape it.
_ROWS_PER_COMPONENT, _ROWS_PER_FEATURE = 500, 20
_GROWTH = 4  # of each subsample over the last
_ENOUGH_ROWS = 250_000  # a larger subsample costs memory, and saves few passes
_TRIAL_ITERATIONS = 100  # for each start; the winner climbs on
_SAME_WEIGHT = 0.05  # fits whose log weights all agree this well are at one maximum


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
        self,
        objective: Objective,
        settings: Settings,
        rng: np.random.Generator,
        *,
        sphere: bool = False,
    ) -> None:
        self._sphere = sphere  # as in `partitions`
        self._objective = objective
        self._settings = settings
        self._rng = rng

    def finish(self, ascent: Ascent) -> Ascent:
        """Climb to a local maximum with the chosen solver."""
        settings = self._settings
        if settings.batch_size is not None:
            ascent.run_epochs(settings.batch_size, settings.max_iter, self._rng)
        return local_maximum(ascent, settings.tol, settings.max_iter)

    def fit(self, n_components: int) -> Ascent:
        """Finish the best of the starts on all the rows."""
        best = self.race(n_components)
        if best.objective is not self._objective:
            best = Ascent(self._objective, best.point.parameters)
        return self.finish(best)

    def race(self, n_components: int) -> Ascent:
        """Climb roughly from each start, on ever larger subsamples; return the best."""
        objective, settings = self._objective, self._settings
        if n_components == 1:
            labels = np.zeros(len(objective.rows.X), dtype=np.intp)
            return Ascent(objective, start_from(objective, labels, 1))

        n_free = n_parameters(objective, n_components)
        max_iter = min(settings.max_iter, _TRIAL_ITERATIONS)
        field: list[Ascent] = []
        for stage in self._stages(n_components):
            starts: Iterable[Parameters] = [each.point.parameters for each in field]
            starts = starts or self._starts(stage, n_components)
            # A fit to n rows overfits them by n_free / 2n a row, give or take `noise`.
            # Steps that gain a small part of that tell nothing about the other rows.
            n_rows = len(stage.rows.X)
            noise = math.sqrt(n_free) / n_rows
            part = 0.002 if stage is objective else 0.02
            tol = max(settings.tol, part * n_free / n_rows)
            ascents = (
                local_maximum(Ascent(stage, start), tol, max_iter, rough=True)
                for start in starts
            )
            field = _leaders(ascents, noise, tol)
        return field[0]

    @cached_property
    def _sampler(self) -> Sampler:
        return Sampler(self._objective.rows, self._objective.family.embed)

    def _stages(self, n_components: int) -> Iterator[Objective]:
        """Yield the objective on growing subsamples; on all the rows, if few."""
        objective, rows = self._objective, self._objective.rows
        n_rows, d = rows.X.shape
        size = n_components * max(_ROWS_PER_COMPONENT, _ROWS_PER_FEATURE * d)
        if n_rows < 2 * size:
            sample = rows.at_hand()
            yield objective if sample is rows else objective.on(sample)
        while 2 * size <= n_rows:
            yield objective.on(self._sampler.draw(size, self._rng))
            if size >= _ENOUGH_ROWS:
                return
            size *= _GROWTH

    def _starts(self, stage: Objective, n_components: int) -> Iterator[Parameters]:
        rows, n_runs = stage.rows, self._settings.n_init
        points = stage.family.embed(rows.X)
        clustering = points, rows.weights, n_components, n_runs, self._rng, rows.workers
        for labels in partitions(*clustering, sphere=self._sphere):
            yield start_from(stage, labels, n_components)


def _leaders(field: Iterable[Ascent], noise: float, tol: float) -> list[Ascent]:
    """Return the best ascent, then the different ones that are within noise of it."""
    waiting = [(ascent.objective.merit(ascent.point), ascent) for ascent in field]
    top = max(merit for merit, _ in waiting)
    # Near ties go to the earlier start, so that rounding does not decide.
    waiting.sort(key=lambda entry: max(top - entry[0], 1e-3 * tol))
    leaders: list[Ascent] = []
    profiles: list[FloatArray] = []
    for merit, ascent in waiting:
        profile = np.sort(ascent.point.parameters["log_weights"])
        is_new = all(np.abs(profile - old).max() > _SAME_WEIGHT for old in profiles)
        if not leaders or (is_new and merit > top - 2 * noise):
            leaders.append(ascent)
            profiles.append(profile)
    return leaders[: (len(waiting) + 1) // 2 + 1]


def start_from(
    objective: Objective, labels: IndexArray, n_components: int
) -> Parameters:
    """Return a component for each label; with too few, copies share the weight."""
    rows = objective.rows
    start = objective.family.start(rows.X, rows.weights, labels)
    counts = np.bincount(labels, rows.weights) / rows.weights.sum()
    copies = np.arange(n_components) % len(counts)
    counts = (counts + objective.prior) / np.bincount(copies)
    start = {name: values[copies] for name, values in start.items()}
    return {**start, "log_weights": log_shares(counts[copies])}


def local_maximum(
    ascent: Ascent, tol: float, max_iter: int, *, rough: bool = False
) -> Ascent:
    """Climb, and climb on if the prior turns out to hold a real cluster back."""
    objective = ascent.objective
    ascent.climb(tol, max_iter, rough=rough)
    relaxed = objective.family.relax(ascent.point, objective)
    if relaxed is not None and (rough or ascent.n_iter < max_iter):
        ascent.restart({**ascent.point.parameters, **relaxed})
        ascent.climb(tol, max_iter, rough=rough)
    return ascent
