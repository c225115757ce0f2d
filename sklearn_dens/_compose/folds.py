"""Cross-validation folds that depend on the observations, and not on their rows.

Reordering rows, or writing a weight as repeats, leaves the folds as they were.
"""

from collections.abc import Iterator
from numbers import Integral
from typing import Any

import numpy as np

from .._data.effective_size import weigh_evidence
from .._data.frames import columns_of
from .._data.near_copies import group_near_copies
from .._data.robust import standard_deviation
from .._data.schema import Schema
from .._data.weights import merge_duplicates, thin_out
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .any_density import Training
from .chain import Chain

N_FOLDS = 10


class Folds:
    """The distinct rows of a table in a fixed, shuffled order, dealt into folds.

    Where the columns take few values, rows coincide by chance, and so will fresh
    rows: each copy is an observation of its own. Elsewhere, copies come from
    duplication or weighting. They are held out together, since one left behind
    would vouch for the others, and so are near copies. The search for those takes no
    more threads than the `density` that is to be fitted.

    Attributes
    ----------
    rows : ndarray of shape (n_distinct,)
        The index of one copy of each distinct row.
    weights : ndarray of shape (n_distinct,)
        The total weight of its copies.
    n_parts : ndarray of shape (n_distinct,)
        The number of independent observations that this weight stands for.
    groups : ndarray of shape (n_distinct,)
        Ascending numbers from 0, which near copies share.
    """

    def __init__(
        self,
        table: Any,
        weights: FloatArray | None,
        classes: IndexArray | None = None,
        *,
        density: Any = None,
    ) -> None:
        numbers = _as_numbers(table)
        if classes is not None:
            numbers = np.column_stack([numbers, classes])
        distinct, totals, places = merge_duplicates(numbers, weights)
        rows = np.empty(len(totals), dtype=np.intp)
        rows[places] = np.arange(len(places))
        n_parts, groups = _count_observations(distinct, totals), np.arange(len(rows))
        if n_parts.max() == 1:  # or the grid is so crowded that all rows are near
            groups = _group(distinct, totals, _workers_of(density))
        turns = np.random.default_rng(0).permutation(groups.max() + 1).argsort()[groups]
        if classes is not None:  # by class first, so that each fold gets its share
            turns += classes[rows] * len(rows)
        order = turns.argsort(kind="stable")
        self.rows: IndexArray = rows[order]
        self.weights, self.n_parts = totals[order], n_parts[order]
        self.groups = np.unique(turns[order], return_inverse=True)[1]

    @property
    def leaders(self) -> np.ndarray:
        """Whether each row is the first of its group."""
        return np.diff(self.groups, prepend=-1) > 0

    @property
    def part_weights(self) -> FloatArray:
        """The weight of one observation of each distinct row."""
        return self.weights / self.n_parts

    def sample(self, size: int) -> tuple[IndexArray, FloatArray]:
        """Return the places of at most `size` rows, with weights that stand for all."""
        if len(self.rows) <= size:
            return np.arange(len(self.rows)), self.weights
        places, shares = thin_out(self.weights, size)
        return places, shares * size

    def training(
        self, data: Training, weights: FloatArray
    ) -> tuple[Training, IndexArray]:
        """Return the rows that have these weights, and their places in `data`."""
        if data.weights is None:  # a density that takes no weights gets none
            rows = self.rows.repeat(weights.round().astype(np.intp))
            return data.take(rows), rows
        rows = self.rows[weights > 0]
        return data.take(rows)._replace(weights=weights[weights > 0]), rows

    def deal(self, n_folds: int = N_FOLDS) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each fold's training weights and held-out weights."""
        n_folds = int(min(n_folds, self.n_parts[self.leaders].sum()))
        rounds, extra = np.divmod(self.n_parts, n_folds)
        first_fold = np.cumsum(extra * self.leaders) - extra
        n_dealt, dealt = np.zeros((2, len(self.rows)))
        for fold in range(n_folds):
            n_dealt += rounds + ((fold - first_fold) % n_folds < extra)
            total = self.weights * (n_dealt / self.n_parts)
            # Counts stay whole. It is the running total that is rounded, to lose none.
            total = np.where(self.weights % 1, total, total.round())
            yield self.weights - (total - dealt), total - dealt
            dealt = total


def _count_observations(distinct: FloatArray, totals: FloatArray) -> FloatArray:
    """Return how many independent observations each distinct row stands for."""
    if totals.max() <= 1:
        return np.ones(len(totals))
    known = np.where(distinct < np.inf, distinct, np.nan)
    unit, recurs = weigh_evidence(distinct, totals, Schema(known, totals).resolution)
    return np.where(recurs, np.maximum((totals / unit).round(), 1), 1)


def _workers_of(density: Any) -> Workers:
    """Return as many threads as a density asks for; by default, all."""
    n_threads = getattr(Chain(density).model, "n_threads", None)
    is_limited = isinstance(n_threads, Integral) and int(n_threads) > 0
    return Workers(n_threads if is_limited else None)


def _group(distinct: FloatArray, totals: FloatArray, workers: Workers) -> IndexArray:
    """Number sorted rows, with one number for near copies."""
    rows = np.where(distinct < np.inf, distinct, 0)
    scales = standard_deviation(rows, totals)
    standard = np.divide(rows, scales, out=np.zeros(rows.shape), where=scales > 0)
    groups = group_near_copies(standard, workers)
    return np.arange(len(rows)) if groups is None else groups


def _as_numbers(X: Any) -> FloatArray:
    """Return numbers that are equal where the entries are, labels included."""
    columns = []
    for x in columns_of(X):
        if x.dtype.kind == "f":
            columns.append(np.nan_to_num(x, nan=np.inf))
        else:
            labels = x if x.dtype.kind in "biu" else x.astype(str)
            columns.append(np.unique(labels, return_inverse=True)[1])
    return np.column_stack(columns).astype(np.float64, copy=False)
