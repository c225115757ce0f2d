"""Sample weights as frequencies. Throughout, None means a weight of 1 a row."""

import numpy as np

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
    n_rows = len(X)
    places = np.unique(X[:, 0], return_inverse=True)[1]
    for column in X.T[1:]:
        if places.max() == n_rows - 1:
            break
        ranks = np.unique(column, return_inverse=True)[1]
        places = np.unique(places * n_rows + ranks, return_inverse=True)[1]
    totals = np.bincount(places, weights).astype(np.float64, copy=False)
    representatives = np.empty(len(totals), dtype=np.intp)
    representatives[places] = np.arange(n_rows)
    return X.take(representatives, axis=0), totals, places
