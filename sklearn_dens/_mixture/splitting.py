"""Starts for a mixture that are made from another: by a split, or by a merge.

They pass through `shares`, of shape (n_components, n_rows): each component's share of
each row. So they suit any family, and can carry a fit from one family to another.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import Protocol

import numpy as np
from scipy.special import ndtr, rel_entr

from .._data.weights import evenly_spaced, thin_out
from .._native.threads import Workers
from .._typing import FloatArray
from .ascent import Ascent
from .objective import Family, Objective, Parameters, Point, Rows, counts_of
from .search import local_maximum, n_parameters
from .seeding import partitions, sphered

SAMPLE_ROWS = 2**14  # for splits and merges; a mixture is judged on all the rows
_ROWS_FOR_A_SPLIT = 500
_TRIAL_STEPS = 6  # enough to rank the splits; the whole mixture climbs on
_NEGLIGIBLE = 1e-3  # of a component's largest share of a row
# A heap is sought among these shares of the rows, from each of so many quantiles.
_HEAP_SHARES, _N_QUANTILES = (1 / 16, 1 / 8, 1 / 4, 1 / 2), 256


class SplittableFamily(Family, Protocol):
    """A family whose number of components can be chosen."""

    # Whether all have one volume, so that none can grow or shrink on its own.
    shares_volume: bool = False

    def responsibilities(
        self, parameters: Parameters, X: FloatArray, workers: Workers
    ) -> FloatArray:
        """Return each component's share of each row, of shape (n_rows, K)."""

    def conform(self, parameters: Parameters) -> Parameters:
        """Make components from different fits share what the family has them share."""
        return parameters

    def widen(self, parameters: Parameters, chosen: np.ndarray) -> Parameters:
        """Give the `chosen` components a prior of one row as wide as all the data."""

    def stretch_tails(self, point: Point, objective: Objective) -> Parameters | None:
        """Return priors that widen the mixture's tails; None if it has none."""
        return None


def starved(objective: Objective, counts: FloatArray) -> np.ndarray:
    """Return which of these shares of the weight are too few rows for a component."""
    return counts * objective.n_observations < objective.family.least_rows - 0.5


def start_from_shares(objective: Objective, shares: FloatArray) -> Parameters:
    """Return the components that best fit their `shares` of the rows."""
    rows, family = objective.rows, objective.family
    labels = shares.argmax(axis=0)
    # A component that leads in no row starts as a copy of a neighbour that does.
    leads = np.bincount(labels, minlength=len(shares)) > 0
    places = np.maximum(leads.cumsum() - 1, 0)
    start = family.start(rows.X, rows.weights, places[labels])
    start = {name: values[places] for name, values in start.items()}
    start["log_weights"] = np.zeros(len(shares))
    sums = []
    for k, share in enumerate(shares):
        own = np.flatnonzero(share >= _NEGLIGIBLE * share.max())
        X, weights = rows.X.take(own, 0), share[own] * rows.weights[own]
        sums.append(family.statistics(_alone(start, k), X, weights, rows.workers)[1])
    return objective.em_step(start, np.concatenate(sums) / rows.total_weight)


def merged(shares: FloatArray, weights: FloatArray) -> FloatArray:
    """Return the shares with the two components that overlap most as one."""
    overlaps = (shares * weights) @ shares.T
    sizes = np.sqrt(overlaps.diagonal()) + 1e-150
    # Of components that do not overlap at all, the two smallest are merged.
    overlaps = (overlaps + 1e-12 * sizes.min() ** 2) / sizes / sizes[:, None]
    first, second = divmod(np.triu(overlaps + 1e-300, 1).argmax(), len(shares))
    result = np.delete(shares, second, axis=0)
    result[first] += shares[second]
    return result


class Splitter:
    """Splits, one after another, the component that gains most by it.

    A split leaves most other components as they were, so their gains are kept, and
    measured again only when they lead.
    """

    def __init__(
        self, objective: Objective, family: SplittableFamily, rng: np.random.Generator
    ) -> None:
        self._objective = objective
        self._family = family
        self._rng = rng
        self._trials: dict[int, tuple[float, Parameters]] = {}

    def forget(self) -> None:
        """Drop the gains, as the components have changed."""
        self._trials.clear()

    def split(self, parameters: Parameters) -> Parameters:
        """Return the mixture with one component halved; its second half comes last."""
        trials, rows = self._trials, self._objective.rows
        shares = self._family.responsibilities(parameters, rows.X, rows.workers).T

        def attempt(k: int) -> tuple[float, Parameters]:
            return self._try(_alone(parameters, k), shares[k])

        current = [k for k in range(len(shares)) if k not in trials]
        trials |= {k: attempt(k) for k in current}
        while (k := max(trials, key=lambda k: trials[k][0])) not in current:
            trials[k] = attempt(k)
            current.append(k)
        halves = dict(trials.pop(k)[1])
        halves["log_weights"] = halves["log_weights"] + parameters["log_weights"][k]
        return self._family.conform(
            {
                name: np.concatenate(
                    [old[:k], halves[name][:1], old[k + 1 :], halves[name][1:]]
                )
                for name, old in parameters.items()
            }
        )

    def _try(self, one: Parameters, share: FloatArray) -> tuple[float, Parameters]:
        """Return the gain in mean log-likelihood from a split, and the two halves."""
        whole, rows = self._objective, self._objective.rows
        kept = np.flatnonzero(share >= _NEGLIGIBLE * share.max())
        weights = share[kept] * rows.weights[kept] + 1e-100
        total = weights.sum() / rows.total_weight
        chosen, weights = thin_out(weights, _ROWS_FOR_A_SPLIT)
        own = Rows(rows.X[kept[chosen]], weights, 1.0, rows.workers)
        n_rows = max(total * whole.n_observations, 1)
        n_seen = min(n_rows, max(total * SAMPLE_ROWS, 1), _ROWS_FOR_A_SPLIT)
        local = Objective(self._family, own, n_seen)
        masks = _halves(self._family.embed(own.X), own, self._rng)
        parts = [np.array([m, ~m], float) for m in masks if m.any() and not m.all()]
        if not parts:  # the rows are copies of one
            two = {name: values.repeat(2, axis=0) for name, values in one.items()}
            return -math.inf, {**two, "log_weights": np.log([0.5, 0.5])}
        baseline = local.merit(local.at(local.step(one, 1.0)))
        # A fit to some of the rows overfits them more than it would all.
        n_free = n_parameters(local, 2) - n_parameters(local, 1)
        baseline += n_free * (1 / n_seen - 1 / n_rows) / 2

        def gain(point: Point) -> float:
            found = total * (local.merit(point) - baseline)
            too_few = starved(local, counts_of(point.sums)).any()
            return min(found, 0) if too_few else found

        starts = (Ascent(local, start_from_shares(local, shares)) for shares in parts)
        best = max(starts, key=lambda ascent: gain(ascent.point))
        end = local_maximum(best, 1 / len(chosen), _TRIAL_STEPS, rough=True).point
        return gain(end), end.parameters


def _alone(parameters: Parameters, k: int) -> Parameters:
    """Return the mixture of just one of the components."""
    one = {name: values[k : k + 1] for name, values in parameters.items()}
    return {**one, "log_weights": np.zeros(1)}


def _halves(
    points: FloatArray, rows: Rows, rng: np.random.Generator
) -> Iterator[np.ndarray]:
    """Yield masks that may part a component: side from side, heap or core from rest."""
    weights = rows.weights
    for labels in partitions(points, weights, 2, 1, rng, rows.workers):
        yield labels == 0
    points = points - weights @ points
    yield _densest(points, weights)
    squares = np.square(sphered(points, weights)).sum(axis=1)
    yield squares <= weights @ squares


def _densest(points: FloatArray, weights: FloatArray) -> np.ndarray:
    """Return the rows in the interval of a column that is most surprising to a normal.

    The points are centred, and the weights sum to 1.
    """
    scores = points / (np.sqrt(weights @ points**2) + 1e-300)
    levels = ndtr(np.sort(scores[evenly_spaced(weights, _N_QUANTILES)], axis=0))
    gaps = np.diff(levels, axis=0)
    cells = np.where(gaps > 0, gaps, 1).min(axis=0)  # the least that ties stand for
    best = -math.inf, 0, 0.0, 0.0
    for p in _HEAP_SHARES:
        size = int(p * _N_QUANTILES)
        expected = np.minimum(levels[size:] - levels[:-size] + cells, p)
        first, column = divmod(expected.argmin(), points.shape[1])
        q = expected[first, column]
        surprise = rel_entr(p, q) + rel_entr(1 - p, 1 - q)
        low, high = levels[[first, first + size], column]
        best = max(best, (surprise, column, low, high))
    _, column, low, high = best
    level = ndtr(scores[:, column])
    return (low <= level) & (level <= high)
