"""Cross-validation folds that depend on the observations, and not on their rows.

Reordering rows, or writing a weight as repeats, leaves the folds as they were.
"""

import math
from collections.abc import Iterator

import numpy as np

from .._data.weights import merge_duplicates
from .._typing import FloatArray, IndexArray

N_FOLDS = 10
_CROWDED_LATTICE = 0.05  # the share of its points that distinct rows take up


class Folds:
    """The distinct rows of a table in a fixed, shuffled order, dealt into folds.

    Where the columns take few values, rows coincide by chance, and so will fresh
    rows: each copy is an observation of its own. Elsewhere, copies come from
    duplication or weighting. They are held out together, since one left behind
    would vouch for the others.

    Attributes
    ----------
    rows : ndarray of shape (n_distinct,)
        The index of one copy of each distinct row.
    weights : ndarray of shape (n_distinct,)
        The total weight of its copies.
    n_parts : ndarray of shape (n_distinct,)
        The number of independent observations that this weight stands for.
    """

    def __init__(self, table: np.ndarray, weights: FloatArray | None) -> None:
        distinct, totals, places = merge_duplicates(_as_numbers(table), weights)
        rows = np.empty(len(totals), dtype=np.intp)
        rows[places] = np.arange(len(places))
        order = np.random.default_rng(0).permutation(len(rows))
        self.rows: IndexArray = rows[order]
        self.weights = totals[order]
        self.n_parts = np.ones(len(rows))
        if totals.max() > 1 and _is_crowded(distinct):
            self.n_parts = np.maximum(self.weights.round(), 1)

    def deal(self, n_folds: int = N_FOLDS) -> Iterator[tuple[FloatArray, FloatArray]]:
        """Yield each fold's training weights and held-out weights."""
        n_folds = int(min(n_folds, self.n_parts.sum()))
        rounds, extra = np.divmod(self.n_parts, n_folds)
        first_fold = np.cumsum(extra) - extra
        part_weight = self.weights / self.n_parts
        for fold in range(n_folds):
            held_out = rounds + ((fold - first_fold) % n_folds < extra)
            yield (self.n_parts - held_out) * part_weight, held_out * part_weight


def _as_numbers(table: np.ndarray) -> FloatArray:
    """Return numbers that are equal where the entries are, labels included."""
    if table.dtype.kind in "biuf":
        return table
    codes = [np.unique(x.astype(str), return_inverse=True)[1] for x in table.T]
    return np.column_stack(codes).astype(np.float64)


def _is_crowded(distinct: FloatArray) -> bool:
    """Return whether rows fill much of the lattice of their columns' values."""
    log_points = sum(math.log(len(np.unique(column))) for column in distinct.T)
    return math.log(len(distinct) / _CROWDED_LATTICE) >= log_points
