"""The rows as the search for a kernel sees them: each piece of evidence once.

A row that is held out must take its copies with it, or the narrowest kernel wins.
That goes for near copies too, but not for rows that tie because they were rounded.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._data.effective_size import lines_of, weigh_evidence
from .._data.heaps import find_point_masses
from .._typing import FloatArray, IndexArray

_HEAP_RATIO = 2  # to the weight beside a row, which chance seldom exceeds
_STEP_SLACK = math.sqrt(2)  # reaches the next value, and ties with no finer grid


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
    order, steps = lines_of(rows, resolution)
    # Lay the lines of rows end to end, with every gap that is out of reach cut short.
    gaps = np.fmin(steps, 2)
    places, totals = np.append(0, gaps.cumsum()), np.append(0, weights[order].cumsum())
    first, last = places.searchsorted([places - _STEP_SLACK, places + _STEP_SLACK])
    beside = np.empty(len(rows))
    beside[order] = np.maximum(totals[:-1] - totals[first], totals[last] - totals[1:])
    return beside
