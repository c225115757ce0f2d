"""A sample of bounded size, for the choices that need to see rows side by side.

This is priority sampling: a row's priority is its weight over a uniform number,
and the highest are kept. Samples merge, heavy rows are kept for certain, and sums
over the sample estimate those over all rows. The uniform number follows from the
row's position, so the chunks do not matter. Each column's least and greatest rows
are always kept, which makes ranges and constant columns exact.
"""

from __future__ import annotations

from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.source import Batch, Source
from .._typing import FloatArray, Function

MAX_ROWS = 2**17  # a quantile's rank is then right to 0.1%
_MIN_ROWS = 2**12  # however many columns there are
_MAX_VALUES = 2**22  # 32 MB, which merge quickly


def sample_size(n_features: int) -> int:
    """Return how many rows may meet in one process."""
    return min(MAX_ROWS, max(_MIN_ROWS, _MAX_VALUES // n_features))


class _Draw(NamedTuple):
    rows: FloatArray
    weights: FloatArray
    importance: FloatArray
    log_priorities: FloatArray


def draw_sample(data: Source, size: int, importance: Function | None) -> Batch:
    """Return about `size` rows, as `Source.sample` describes."""
    draw = data.reduce(
        partial(_draw, size, importance), partial(_merge, size), ordered=True
    )
    rows, weights = draw.rows, draw.weights
    if data.weights.n_rows <= size:
        return Batch(rows, weights)
    # A row stands for at least the weight that would have been sure of a place.
    least = np.exp(np.sort(draw.log_priorities)[-size] - np.log(draw.importance))
    weights = np.where(_is_extreme(rows), weights, np.maximum(weights, least))
    return Batch(rows, weights * (data.weights.total / weights.sum()))


def _draw(size: int, importance: Function | None, batch: Batch) -> _Draw:
    rows, weights = batch.X, batch.weights.each
    factors = np.ones(len(rows)) if importance is None else importance(rows)
    # Each number takes one step of the stream.
    rng = np.random.Generator(np.random.PCG64(0).advance(batch.before.n_rows))
    log_priorities = np.log(weights) + np.log(factors / (1 - rng.random(len(rows))))
    return _thin(size, _Draw(rows, weights, factors, log_priorities))


def _merge(size: int, earlier: _Draw, later: _Draw) -> _Draw:
    return _thin(size, _Draw(*map(np.concatenate, zip(earlier, later, strict=True))))


def _thin(size: int, draw: _Draw) -> _Draw:
    if len(draw.rows) <= size:
        return draw
    kept = _is_extreme(draw.rows)
    kept[np.argpartition(draw.log_priorities, -size)[-size:]] = True
    return _Draw(*(field[kept] for field in draw))


def _is_extreme(rows: FloatArray) -> np.ndarray:
    """Mark the first row with the least value of each column, and the greatest."""
    extreme = np.zeros(len(rows), dtype=bool)
    for farther in np.fmin, np.fmax:  # which pass over NaN
        extreme[np.argmax(rows == farther.reduce(rows, axis=0), axis=0)] = True
    return extreme
