"""Sample weights as frequencies. Throughout, None means a weight of 1 a row."""

import numpy as np

from .._native.sorting import lexicographic_runs, run_numbers
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray


def total_weight(weights: FloatArray | None, n_rows: int) -> float:
    """Return the sum of the weights."""
    return float(n_rows if weights is None else weights.sum())


def as_frequencies(weights: FloatArray | None) -> FloatArray | None:
    """Scale weights up to a total of one for each row of positive weight."""
    if weights is None:
        return None
    total, n_rows = weights.sum(), np.count_nonzero(weights)
    return weights if total >= n_rows else weights / total * n_rows


def drop_weightless(
    X: np.ndarray, weights: FloatArray | None
) -> tuple[np.ndarray, FloatArray | None]:
    """Return the rows of positive weight, and their weights."""
    if weights is None or weights.all():
        return X, weights
    kept = weights > 0
    return X[kept], weights[kept]


def merge_duplicates(
    X: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray, IndexArray]:
    """Return the distinct rows, their total weights, and each row's place in them.

    The rows come in lexicographic order. So what is computed from them does not
    depend on the order of the rows, on whether a row was repeated or weighted,
    or on the columns' units.
    """
    order, is_first = lexicographic_runs(X)
    places = run_numbers(order, is_first)
    firsts = order[is_first]
    del order
    distinct = np.empty((len(firsts), X.shape[1]), X.dtype)
    Workers(1).map(  # in parts, so that Ctrl-C need not wait
        lambda part: X.take(firsts[part], 0, distinct[part], "clip"),
        len(firsts),
        10 + X.shape[1],
    )
    return distinct, np.bincount(places, weights).astype(np.float64, copy=False), places


def thin_out(weights: FloatArray, limit: int) -> tuple[IndexArray, FloatArray]:
    """Return at most `limit` rows, evenly spaced by weight, and their shares of it."""
    if len(weights) <= limit:
        return np.arange(len(weights)), weights / weights.sum()
    ends = np.cumsum(weights)
    marks = (np.arange(limit) + 0.5) * (ends[-1] / limit)
    rows, hits = np.unique(np.searchsorted(ends, marks), return_counts=True)
    return rows, hits / limit
