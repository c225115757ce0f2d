"""Lay out the edges of one column's bins, and extend them to reach new values."""

import math

import numpy as np

from .._data.resolution import distinct_values
from .._typing import FloatArray
from .rules import RULES, Column

MAX_MAGNITUDE = 1e300
_MOST_EQUAL_BINS = 4096  # from a rule, or from one extension
_MOST_GROWN_BINS = 65536  # past this, an extension only adds bins that double
_CORE_IQRS = 16  # the least that a capped rule's equal bins cover
_MOST_STEPS_PER_BIN = 8  # with more, rounding barely shows in a histogram


def equal_edges(low: float, high: float, n_bins: int) -> FloatArray:
    """Return the edges of equal bins; fewer if float64 cannot tell them apart."""
    edges = np.linspace(low, high, n_bins + 1)
    return edges if np.all(edges[:-1] < edges[1:]) else np.unique(edges)


def constant_edges(value: float, scale: float) -> FloatArray:
    """Return one bin around `value` whose standard deviation is `scale`."""
    half_width = max(math.sqrt(3) * min(scale, MAX_MAGNITUDE), math.ulp(value))
    return np.array([value - half_width, value + half_width])


def rule_edges(
    rule: str, column: Column, low: float, high: float, step: float
) -> FloatArray:
    """Return edges that cover `low` to `high`, in whole steps if those are coarse."""
    width = RULES[rule](column) or high - low
    if step >= max(width / _MOST_STEPS_PER_BIN, (high - low) * 1e-15):
        # Edges between the values keep some bins from holding more values than others.
        width = step * max(1, round(width / step + 1e-6))
        values, counts = distinct_values(*column.ascending)
        common = values[counts.argmax()]  # on the grid, where a stray value is not
        low = common - step * (round((common - low) / step) + 0.5)
        if (count := math.ceil((high - low) / width)) <= _MOST_EQUAL_BINS:
            return equal_edges(low, low + count * width, count)
    n_bins = (high - low) / width * (1 - 1e-12)  # not one more for a rounding error
    if n_bins <= _MOST_EQUAL_BINS:
        return equal_edges(low, high, max(1, math.ceil(n_bins)))

    # Far outliers or heavy tails: keep the rule's width where the data are.
    lower, median, upper = column.quartiles
    least_core = min(_CORE_IQRS * (upper - lower) or column.span, column.span)
    width = max(width, least_core / _MOST_EQUAL_BINS, math.ulp(median))
    core = width * _MOST_EQUAL_BINS
    start = max(low, min(median - core / 2, high - core))
    edges = equal_edges(start, min(high, start + core), _MOST_EQUAL_BINS)
    below = -_onward(-edges[1::-1], -low, 0)[::-1]
    edges = np.concatenate([below, edges, _onward(edges[-2:], high, 0)])
    edges[0], edges[-1] = low, high
    return edges


def extend_edges(edges: FloatArray, low: float, high: float) -> FloatArray:
    """Return `edges` with bins added to cover `low` and `high`.

    Whatever was in a bin stays in it.
    """
    n_equal = _MOST_EQUAL_BINS // 2 if len(edges) < _MOST_GROWN_BINS else 0
    below = -_onward(-edges[1::-1], -low, n_equal)[::-1]
    above = _onward(edges[-2:], high, n_equal)
    # The last bin was closed, and must keep the values on its edge.
    end = math.nextafter(edges[-1], math.inf) if above.size else edges[-1]
    return np.concatenate([below, edges[:-1], [end], above])


def _onward(last_bin: FloatArray, target: float, n_equal: int) -> FloatArray:
    """Return edges that reach `target`: `n_equal` bins like the last, then doubling."""
    start, end = last_bin.tolist()
    width = end - start
    edges: list[float] = []
    while end < target:
        if len(edges) >= n_equal:
            width *= 2
        end += max(width, 4 * math.ulp(end))
        edges.append(end)
    return np.array(edges)
