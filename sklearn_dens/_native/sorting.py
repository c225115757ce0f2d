"""Sorts of values and of rows, in steps short enough for Ctrl-C."""

import numpy as np

from .._typing import IndexArray

_MOST_AT_ONCE = 2**21


def sorting_order(values: np.ndarray) -> IndexArray:
    """Return the indices that sort `values`, with ties in no particular order."""
    if len(values) <= _MOST_AT_ONCE:
        return values.argsort()
    half = len(values) // 2
    order = values.argpartition(half)
    for part in order[:half], order[half:]:
        part[:] = part[sorting_order(values[part])]
    return order


def lexicographic_runs(X: np.ndarray) -> tuple[IndexArray, np.ndarray]:
    """Return the order that sorts rows, and where in it a new row starts."""
    order, is_first = _runs(X[:, 0])
    for column in X.T[1:]:
        # A column is only read where those before it tie.
        tied = np.flatnonzero(~(is_first & np.append(is_first[1:], True)))
        if not len(tied):
            break
        rows = order[tied]
        values = column[rows]
        if np.any((values[1:] != values[:-1]) & ~is_first[tied[1:]]):
            keys = is_first[tied].cumsum() * len(tied) + run_numbers(*_runs(values))
            within, is_first[tied] = _runs(keys)
            order[tied] = rows[within]
    return order, is_first


def _runs(values: np.ndarray) -> tuple[IndexArray, np.ndarray]:
    """Return the order that sorts values, and where in it a new value starts."""
    order = sorting_order(values)
    ascending, is_first = values[order], np.ones(len(values), dtype=bool)
    np.not_equal(ascending[1:], ascending[:-1], out=is_first[1:])
    return order, is_first


def run_numbers(order: IndexArray, is_first: np.ndarray) -> IndexArray:
    """Return the number of the run that each item is in."""
    runs, ranks = is_first.astype(np.intp), np.empty_like(order)
    runs[:1] = 0
    ranks[order] = runs.cumsum(out=runs)
    return ranks
