"""Turn the `bins` and `range` of a histogram into edges."""

import operator
from collections.abc import Iterable
from numbers import Number
from typing import Any

import numpy as np

from .._checks import check_integer, check_number, check_option
from .._data.resolution import CELL_DEVIATION
from .._data.schema import Schema, is_auto
from .._native.histogram import column_extremes
from .._native.threads import Workers
from .._typing import FloatArray
from .edges import MAX_MAGNITUDE, constant_edges, equal_edges, rule_edges
from .rules import RULES, Column

MAX_BINS = 10_000_000  # in one column
_THREADED_ROWS = 20_000  # on shorter columns a rule mostly holds the GIL


def choose_edges(
    bins: list[Any],
    ranges: list[Any],
    X: FloatArray,
    weights: FloatArray | None,
    schema: Schema,
    evidence: float,
    workers: Workers,
) -> tuple[list[FloatArray], list[bool]]:
    """Return each column's edges, and whether the user has fixed their ends.

    Only "auto" minds the `evidence`; the published rules keep N as the total weight.
    """
    n_features = X.shape[1]
    given = [isinstance(entry, np.ndarray) for entry in bins]
    fixed = [given[j] or ranges[j] is not None for j in range(n_features)]
    lows, highs = coverable_extremes(X, fixed, workers)
    has_rule = any(isinstance(entry, str) for entry in bins)
    automatic = list(map(is_auto, bins))
    minds_steps = any(automatic) or any(map(operator.eq, lows, highs))
    steps = schema.resolution if minds_steps else np.zeros(n_features)

    def edges_of(j: int) -> FloatArray:
        if given[j]:
            return bins[j]
        low, high = ranges[j] or (lows[j], highs[j])
        if low == high:
            return constant_edges(
                low, steps[j] * CELL_DEVIATION or schema.constant_scale[j]
            )
        if not isinstance(bins[j], str):
            return equal_edges(low, high, bins[j])
        values, kept_weights = X[:, j], weights
        if lows[j] < low or highs[j] > high:
            kept = (low <= values) & (values <= high)
            values = values[kept]
            kept_weights = None if weights is None else weights[kept]
        if not np.any(values != values[:1]):
            return equal_edges(low, high, 1)
        column = Column(
            values, kept_weights, n_features, evidence if automatic[j] else 1
        )
        step = steps[j] if automatic[j] and not fixed[j] else 0.0
        return rule_edges(bins[j], column, low, high, step)

    if not has_rule or len(X) <= _THREADED_ROWS:
        return list(map(edges_of, range(n_features))), fixed
    parts = workers.map(
        lambda columns: [edges_of(j) for j in range(n_features)[columns]],
        n_features,
        10.0 * len(X),
    )
    return [edges for part in parts for edges in part], fixed


def coverable_extremes(
    X: FloatArray, fixed: list[bool], workers: Workers
) -> tuple[list[float], list[float]]:
    """Return the columns' extremes; refuse those that bins must reach and cannot."""
    lows, highs = column_extremes(X, workers)
    size = np.where(fixed, 0, np.maximum(-lows, highs)).max()
    if size > MAX_MAGNITUDE:
        raise ValueError(
            f"X must hold values of size at most {MAX_MAGNITUDE:g} for bins to be laid "
            f"over them, got {size:g}."
        )
    return lows.tolist(), highs.tolist()


def _is_sequence(value: Any) -> bool:
    if isinstance(value, np.ndarray):
        return value.ndim > 0
    return isinstance(value, Iterable) and not isinstance(value, str)


def check_bins(bins: Any, n_features: int) -> list[Any]:
    """Return a rule, a count or an array of edges for each column."""
    if not _is_sequence(bins):
        return [_check_column_bins(bins)] * n_features
    flat = all(isinstance(entry, Number) for entry in bins)
    if flat and not (len(bins) == n_features and np.asarray(bins).dtype.kind in "iu"):
        edges = _check_column_bins(bins)
        return [edges.copy() for _ in range(n_features)]
    if len(bins) != n_features:
        raise ValueError(
            f"bins must have one entry for each of the {n_features} columns, "
            f"got {len(bins)}."
        )
    return [_check_column_bins(entry) for entry in bins]


def _check_column_bins(bins: Any) -> Any:
    if isinstance(bins, str):
        return check_option("bins", bins, RULES)
    if not _is_sequence(bins):
        return check_integer("bins, unless a rule or edges,", bins, 1, MAX_BINS)
    if all(isinstance(edge, Number) for edge in bins):
        edges = np.array(bins, dtype=np.float64)
        if (
            2 <= len(edges) <= MAX_BINS + 1
            and np.all(np.abs(edges) <= MAX_MAGNITUDE)
            and np.all(edges[:-1] < edges[1:])
        ):
            return edges
    raise ValueError(
        f"The edges in bins must be 2 to {MAX_BINS + 1} increasing numbers of size at "
        f"most {MAX_MAGNITUDE:g}, got {bins!r}."
    )


def check_range(ranges: Any, n_features: int) -> list[tuple[float, float] | None]:
    """Return a pair or None for each column."""
    message = (
        "range must be (low, high) with low < high, or one such pair or None for each "
        f"of the {n_features} columns, got {ranges!r}."
    )

    def check_pair(pair: Any) -> tuple[float, float] | None:
        if pair is None:
            return None
        if not (_is_sequence(pair) and len(pair) == 2):
            raise ValueError(message)
        low, high = (
            check_number("Each end of range", end, -MAX_MAGNITUDE, MAX_MAGNITUDE)
            for end in pair
        )
        if low >= high:
            raise ValueError(message)
        return low, high

    if not _is_sequence(ranges) or any(isinstance(end, Number) for end in ranges):
        return [check_pair(ranges)] * n_features
    if len(ranges) != n_features:
        raise ValueError(message)
    return [check_pair(pair) for pair in ranges]
