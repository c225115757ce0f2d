"""The rows as the search for a kernel sees them: each piece of evidence once.

A row that is held out must take its copies with it, or the narrowest kernel wins.
That goes for near copies too, but not for rows that tie because they were rounded.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from .._data.effective_size import weigh_evidence
from .._data.resolution import find_point_masses
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .nearest import nearest

_MOST_COPIES = 7  # of one row; a larger group is a cluster, which deserves a peak
_ROWS_PER_COPY = 10  # nor is a group of more than a tenth of the rows
_FALSE_DISCOVERIES = 0.45  # a row that is wrongly taken for a copy costs little
_LEAST_GAP = 0.65  # as a ratio of distances; a lattice has gaps of 0.71
_FAR = 16  # the neighbour that is well beyond any copies
_HARMLESS_SHARE = 0.1  # of the rows; so few near copies do not narrow the kernel
_HEAP_RATIO = 2  # to the weight beside a row, which chance seldom exceeds
_STEP_SLACK = math.sqrt(2)  # reaches the next value, and ties with no finer grid
_SCREENED_ROWS = 1024  # enough to measure that share


class Observations(NamedTuple):
    """Some of the distinct rows, which stand for them all.

    Attributes
    ----------
    places : ndarray of shape (n_rows,)
        Which of the distinct rows they are, ascending.
    weights : ndarray of shape (n_rows,)
    counts : ndarray of shape (n_rows,)
        The number of independent observations in each.
    kept : ndarray of shape (n_rows,)
        The weight that each has left while one of them is held out. A heap, which
        stands far above the values beside it, leaves only what chance would put there.
    """

    places: IndexArray
    weights: FloatArray
    counts: FloatArray
    kept: FloatArray

    @classmethod
    def of(
        cls, rows: FloatArray, weights: FloatArray, resolution: FloatArray
    ) -> Observations:
        """Judge distinct rows by their total weights and the columns' steps."""
        unit, recurs = weigh_evidence(rows, weights, resolution)
        counts, kept = np.broadcast_to(1.0, len(rows)), np.broadcast_to(0.0, len(rows))
        if recurs.any():
            counts = np.where(recurs, weights / unit, 1).clip(1)
            most = _HEAP_RATIO * _weights_beside(rows, weights, resolution)
            kept = np.minimum(weights - weights / counts, most)
        return cls(np.arange(len(rows)), weights, counts, kept)

    @property
    def size(self) -> float:
        """Kish's effective number of observations."""
        shares = self.weights / self.weights.sum()
        return max(1 / float(np.einsum("i,i", shares, shares / self.counts)), 1.0)

    def take(self, chosen: np.ndarray) -> Observations:
        """Return some of the rows."""
        return Observations._make(field[chosen] for field in self)

    def without_point_masses(self) -> Observations:
        """Drop the rows that hold much of the weight, and so need no smoothing."""
        if self.counts.max() == 1:
            return self
        others = ~np.isin(self.counts, find_point_masses(self.counts, self.counts))
        return self.take(others) if others.sum() > 1 else self

    def sample(self, size: int) -> Observations:
        """Return a fixed priority sample (Duffield, Lund and Thorup 2007)."""
        rng, n_rows = np.random.default_rng(0), len(self.places)
        if n_rows <= size:
            return self
        if self.weights.min() == self.weights.max():
            chosen = np.sort(rng.choice(n_rows, size, replace=False))
            threshold = self.weights[0] * (n_rows / size)
        else:
            priorities = self.weights / (1 - rng.random(n_rows))
            last, *others = np.argpartition(priorities, -size - 1)[-size - 1 :]
            chosen, threshold = np.sort(others), priorities[last]
        places, weights, counts, kept = self.take(chosen)
        raised = np.maximum(weights, threshold)
        return Observations(
            places, raised, np.maximum(counts * weights / raised, 1), kept
        )


def _weights_beside(
    rows: FloatArray, weights: FloatArray, resolution: FloatArray
) -> FloatArray:
    """Return the weight within a step, on a row's heavier side in the finest column."""
    finest = np.argmax([len(np.unique(column)) for column in rows.T])
    others = np.delete(rows, finest, axis=1)
    order = np.lexsort([rows[:, finest], *others.T])
    # Lay the lines of rows end to end, with every gap that is out of reach cut short.
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        gaps = np.fmin(np.diff(rows[order, finest]) / resolution[finest], 2)
    gaps[(others[order[1:]] != others[order[:-1]]).any(axis=1)] = 2
    places, totals = np.append(0, gaps.cumsum()), np.append(0, weights[order].cumsum())
    first, last = places.searchsorted([places - _STEP_SLACK, places + _STEP_SLACK])
    beside = np.empty(len(rows))
    beside[order] = np.maximum(totals[:-1] - totals[first], totals[last] - totals[1:])
    return beside


def group_near_copies(rows: FloatArray, workers: Workers) -> IndexArray | None:
    """Number the groups of near copies among sorted rows; None if they are rare."""
    if len(rows) < _ROWS_PER_COPY:
        return None
    # A run of sorted rows holds their near copies too, so it shows if there are any.
    start = max(len(rows) - _SCREENED_ROWS, 0) // 2
    screened = rows[start : start + _SCREENED_ROWS]
    is_copy, places = _near_copies(screened, workers)
    if is_copy[:, 0].mean() < _HARMLESS_SHARE:
        return None
    if len(screened) < len(rows):
        is_copy, places = _near_copies(rows, workers)
    pairs = np.nonzero(is_copy)[0], places[is_copy]
    links = coo_array((np.ones(len(pairs[0])), pairs), shape=(len(rows), len(rows)))
    n_groups, groups = connected_components(links, directed=False)
    return groups.astype(np.intp) if n_groups > 1 else None


def _near_copies(rows: FloatArray, workers: Workers) -> tuple[np.ndarray, IndexArray]:
    """Return which of each row's nearest neighbours are near copies, and those.

    Among independent rows, the ball out to one neighbour fills a uniform share of that
    out to the next, or a larger one for later neighbours. So this share is a p-value
    for a gap, which the rule of Benjamini and Hochberg (1995) judges. The dimension of
    the balls is the one that the data show further out.
    """
    most, far = min(_MOST_COPIES, len(rows) // _ROWS_PER_COPY), min(_FAR, len(rows) - 1)
    places, distances = nearest(rows, rows, far + 1, workers)
    distances = np.maximum(distances, np.finfo(float).tiny)
    growth = -np.log(np.median(distances[:, far // 2] / distances[:, far]))
    dimension = np.clip(np.log(2) / max(growth, 1e-9), 1, rows.shape[1])
    ratios = distances[:, 1 : most + 1] / distances[:, 2 : most + 2]
    p_values = np.where(ratios < _LEAST_GAP, ratios**dimension, 1)
    ascending = np.sort(p_values, axis=0)
    allowed = _FALSE_DISCOVERIES * np.arange(1, len(rows) + 1)[:, None] / len(rows)
    is_gap = p_values <= np.where(ascending <= allowed, ascending, -1).max(axis=0)
    is_copy = np.logical_or.accumulate(is_gap[:, ::-1], axis=1)[:, ::-1]
    return is_copy, places[:, 1 : most + 1]
