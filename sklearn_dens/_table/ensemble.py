"""Fit mixtures of many sizes to each view, and weigh them by held-out likelihood.

Each candidate is `MEMBERS` mixtures, one for each fold that it leaves out. All are
kept, so the folds both judge a candidate and average away the luck of its start.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from .._data.source import Batch, Source
from .._mixture.objective import Parameters
from .._native.gaps import MEMBERS
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray
from ..distributions._table_view import BLOCK_VALUES, PARAMETERS, View, ViewMixture
from .components import Sums, TableComponents

_SIZES = (2, 4, 8, 16, 32, 64, 128)
_ROWS_FOR_A_COMPONENT = 12  # with fewer, draws lie too near the training rows
_ROOT_RULE = 1.5  # the most components, over the square root of the rows
_MOST_PARAMETERS = 1.3e6  # of one candidate, for the sake of memory
_MOST_WORK = 2e5  # multiplications for a row and a member, for the sake of time
# Of correlations. They are tried in turn, after almost none, each for a few more steps.
_SHRINKAGES, _STEPS_TO_SHRINK = (0.02, 0.15, 0.5, 0.9), 3
# Stopping early costs the quality tables 0.003 nats a column against 20 steps.
_STEPS = 12
# Only the last step sees every row; before it the rows halve, down to these.
_ROWS_PER_COMPONENT, _LEAST_ROWS = 32, 512
_WORTHWHILE_GAIN = 0.003  # nats a row; of a shrinkage, or of two more sizes
# From this size on, a view goes on only if it has this share among those that do.
_COSTLY_SIZE, _LEAST_SHARE = 32, 0.1
# Candidates of less than this weight are dropped, some steps before stacking ends.
_LEAST_WEIGHT, _STEPS_TO_DROP, _STACKING_STEPS = 0.02, 50, 60
_TAIL_DEVIATION = 1.1  # after asinh: about 1% of the tail lies beyond 8 deviations


@dataclass
class Folds:
    """Rows in random order, and the weight that each member fits or holds out."""

    X: FloatArray
    fitted: FloatArray
    held: FloatArray

    @classmethod
    def deal(
        cls,
        X: FloatArray,
        weights: FloatArray,
        recurs: np.ndarray,
        rng: np.random.Generator,
    ) -> Folds:
        """Put each row in one fold, but deal out copies that are independent."""
        order = rng.permutation(len(X))
        X, weights, recurs = X[order], weights[order, None], recurs[order]
        shares = np.eye(MEMBERS)[np.arange(len(X)) % MEMBERS]
        n_copies = np.maximum(weights[recurs].round(), 1).astype(np.int64)
        chances = np.full(MEMBERS, 1 / MEMBERS)
        shares[recurs] = rng.multinomial(n_copies[:, 0], chances) / n_copies
        # Rows with the same gaps share work if they are next to each other.
        runs = np.arange(len(X)) // _LEAST_ROWS
        order = np.lexsort([*np.packbits(np.isnan(X), axis=1).T, runs])
        return cls(X[order], (weights * (1 - shares))[order], (weights * shares)[order])

    @cached_property
    def entries(self) -> tuple[IndexArray, IndexArray]:
        """The rows that each member holds out, in turn, and that member."""
        members, rows = self.held.T.nonzero()
        return rows, members


@dataclass
class Candidate:
    """Members of one size, their log densities of what they held out, and a weight."""

    family: TableComponents
    parameters: Parameters
    scores: FloatArray
    weight: float = 0.0


class _Ladder:
    """The candidates of one view, each larger than the last.

    Attributes
    ----------
    candidates : list of Candidate
        At first, single Gaussians.
    blend : ndarray
        The held-out scores of a mixture of them, in which the last weighs half.
    """

    def __init__(
        self, view: View, resolution: Sequence[float], folds: Folds, workers: Workers
    ) -> None:
        self._view, self._folds, self._workers = view, folds, workers
        encoded = TableComponents(view, resolution).encode(folds.X)
        self._rows = encoded.rows
        self._held = [encoded.take(each.nonzero()[0]) for each in folds.held.T]
        self._n_gaps = np.isnan(self._rows[:, : len(view.numbers)]).sum(axis=1)
        self._shares = folds.held[folds.entries] / folds.held.sum()
        first = self._fit_one_component(resolution)
        self.candidates, self.blend = [first], first.scores
        self._progress = [self._mean(first.scores)]

    def _fit_one_component(self, resolution: Sequence[float]) -> Candidate:
        """Return single Gaussians, with the shrinkage that does best."""
        n_steps = _STEPS if self._n_gaps.any() else 1
        family = TableComponents(self._view, resolution, 0.01 / self._folds.held.sum())
        best = self._climb(family, family.neutral(), n_steps)
        for shrinkage in _SHRINKAGES:
            family = TableComponents(self._view, resolution, shrinkage)
            found = self._climb(family, best.parameters, min(n_steps, _STEPS_TO_SHRINK))
            # The mixtures inherit it, and their thin components pay more for it.
            if self._mean(found.scores - best.scores) < _WORTHWHILE_GAIN:
                break
            best = found
        return best

    def fit_size(self, size: int, rng: np.random.Generator) -> None:
        """Start each component at a row that its member fits."""
        # The rows with the least exponential clocks are a sample without replacement.
        with np.errstate(divide="ignore"):
            clocks = rng.exponential(size=self._folds.fitted.shape) / self._folds.fitted
        chosen = np.sort(clocks.argpartition(size - 1, axis=0)[:size], axis=0)
        seeds = _aligned(self._rows[chosen], len(self._view.numbers))
        last = self.candidates[-1]
        start = last.family.start_at(seeds, last.parameters)
        self.candidates.append(self._climb(last.family, start, _STEPS))
        self.blend = np.logaddexp(self.blend, self.candidates[-1].scores) - math.log(2)
        self._progress.append(max(self._mean(self.blend), self._progress[-1]))

    def is_gaining(self) -> bool:
        """Return whether the last two sizes were worth fitting."""
        scores = self._progress
        return len(scores) < 3 or scores[-1] - scores[-3] > _WORTHWHILE_GAIN

    def can_hold(self, size: int) -> bool:
        """Return whether the rows, memory and time allow this many components."""
        n_rows, n_entries = self._folds.held.sum(), len(self._view.numbers) ** 2
        most = min(n_rows / _ROWS_FOR_A_COMPONENT, _ROOT_RULE * math.sqrt(n_rows))
        return (
            size <= min(most, len(self._rows))
            and MEMBERS * size * (n_entries + self._view.n_levels) <= _MOST_PARAMETERS
            and size * (n_entries + np.mean(self._n_gaps**3) / 2) <= _MOST_WORK
        )

    def _mean(self, scores: FloatArray) -> float:
        return float(np.einsum("i,i", self._shares, scores))

    def _climb(
        self, family: TableComponents, parameters: Parameters, n_steps: int
    ) -> Candidate:
        size = len(parameters["log_weights"]) // MEMBERS
        for steps_left in reversed(range(n_steps)):
            n_rows = max(len(self._rows) >> steps_left, _ROWS_PER_COMPONENT * size)
            used = slice(-(-n_rows // _LEAST_ROWS) * _LEAST_ROWS)
            rows, weights = self._rows[used], self._folds.fitted[used]
            sums = family.statistics(parameters, rows, weights, self._workers)
            parameters = family.maximize(parameters, sums)
        scores = family.log_densities(parameters, self._held, self._workers)
        return Candidate(family, parameters, scores)


def _aligned(seeds: FloatArray, d: int) -> FloatArray:
    """Order each member's seeds to lie near the first member's, and lay them flat.

    The pass skips a row where the components that share a vector all lie far from it.
    """
    points = np.clip(np.nan_to_num(seeds[..., :d]), -3, 3)
    for member in range(1, MEMBERS):
        costs = cdist(points[:, 0], points[:, member], "sqeuclidean")
        seeds[:, member] = seeds[linear_sum_assignment(costs)[1], member]
    return seeds.reshape(-1, seeds.shape[-1])


def search(
    views: Sequence[View],
    tail: ViewMixture,
    resolution: Sequence[float],
    folds: Folds,
    rng: np.random.Generator,
    workers: Workers,
) -> list[Candidate]:
    """Return the candidates that earn a weight. The weights sum to 1."""
    quiet = workers.silent()
    floor = tail.log_density(folds.X, quiet)[folds.entries[0]]

    def weigh(scores: list[FloatArray]) -> FloatArray:
        return stack(np.array(scores), floor, folds.held[folds.entries])

    with workers.progress("Fitting mixtures") as bar:
        active = ladders = [_Ladder(view, resolution, folds, quiet) for view in views]
        bar.update(len(ladders))
        for size in _SIZES:
            active = [
                each for each in active if each.can_hold(size) and each.is_gaining()
            ]
            if size >= _COSTLY_SIZE and len(active) > 1:
                shares = weigh([each.blend for each in active])
                active = list(compress(active, shares >= _LEAST_SHARE))
            for ladder in active:
                ladder.fit_size(size, rng)
                bar.update()
    candidates = [each for ladder in ladders for each in ladder.candidates]
    weights = weigh([each.scores for each in candidates])
    pairs = zip(candidates, weights, strict=True)
    return [replace(each, weight=weight) for each, weight in pairs if weight]


def stack(scores: FloatArray, floor: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the weights under which the densities, plus `floor`, are most likely.

    Both are logarithms, and `scores` has a row for each density.
    """
    top = np.maximum(scores.max(axis=0), floor)
    densities, floor = np.exp(scores - top), np.exp(floor - top) + 1e-300
    weights = np.full(len(scores), 1 / len(scores))
    for step in range(_STACKING_STEPS):
        totals = np.einsum("k,ki->i", weights, densities) + floor
        weights *= np.einsum("ki,i->k", densities, counts / totals) + 1e-300
        if step == _STEPS_TO_DROP:
            weights[weights < _LEAST_WEIGHT * weights.sum()] = 0
        weights /= weights.sum()
    return weights


def refine(
    candidates: Sequence[Candidate],
    source: Source,
    prepare: Callable[[Batch], tuple[FloatArray, FloatArray]],
    workers: Workers,
) -> list[Candidate]:
    """Take one more EM step on all the rows, which `prepare` codes and weighs."""
    summarize = partial(_sums, candidates, prepare, workers.silent())
    sums = source.reduce(summarize, _add)
    return [
        replace(each, parameters=each.family.maximize(each.parameters, part))
        for each, part in zip(candidates, sums, strict=True)
    ]


def _sums(
    candidates: Sequence[Candidate],
    prepare: Callable[[Batch], tuple[FloatArray, FloatArray]],
    workers: Workers,
    batch: Batch,
) -> list[Sums]:
    X, weights = prepare(batch)
    totals = [(np.zeros(()), np.zeros(()))] * len(candidates)
    for block in blocks(len(X), X.shape[1] + MEMBERS, BLOCK_VALUES):
        shares = weights[block, None].repeat(MEMBERS, axis=1)
        parts = [
            each.family.statistics(
                each.parameters, each.family.encode(X[block]).rows, shares, workers
            )
            for each in candidates
        ]
        totals = _add(totals, parts)
    return totals


def _add(first: list[Sums], second: list[Sums]) -> list[Sums]:
    return [(a[0] + b[0], a[1] + b[1]) for a, b in zip(first, second, strict=True)]


def tail_of(view: View, resolution: Sequence[float], weight: float) -> ViewMixture:
    """Return one broad component with independent columns."""
    neutral = TableComponents(view, resolution).neutral()
    parameters = {name: neutral[name][:1] for name in PARAMETERS}
    parameters["log_weights"] = np.log([weight])
    parameters["root"] = _TAIL_DEVIATION * parameters["root"]
    return ViewMixture(view, parameters)


def join(candidates: Sequence[Candidate], tail_weight: float) -> ViewMixture:
    """Return candidates of one view as one mixture, which leaves room for the tail."""
    parts = [each.family.finish(each.parameters) for each in candidates]
    for part, each in zip(parts, candidates, strict=True):
        part["log_weights"] += math.log((1 - tail_weight) * each.weight / MEMBERS)
    parameters = {name: np.concatenate([p[name] for p in parts]) for name in PARAMETERS}
    return ViewMixture(candidates[0].family.view, parameters)
