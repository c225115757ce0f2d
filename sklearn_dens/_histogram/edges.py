"""Lay out the edges of one column's bins, and extend them to reach new values."""

import math

import numpy as np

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
    rule: str, column: Column, low: float, high: float, *, exact_ends: bool
) -> FloatArray:
    """Return edges that cover `low` to `high`, and stop there if `exact_ends`."""
    width = RULES[rule](column) or high - low
    if rule == "auto" and not exact_ends and (step := _lattice_step(column, width)):
        # Bins of whole steps, with edges between the values, leave no comb.
        width = step * max(1, round(width / step))
        low -= step / 2
        high = low + width * math.ceil((high - low) / width)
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


def _lattice_step(column: Column, width: float) -> float:
    """Return the spacing of values that repeat on a lattice near `width`, or 0.

    This is stricter than `rounding_step`: edges can only fall between the values
    if every one of them is on the lattice.
    """
    values = column.ascending[0]
    rises = values[1:] > values[:-1]
    n_distinct = np.count_nonzero(rises) + 1
    if n_distinct > min(column.total / 2, _MOST_STEPS_PER_BIN * column.span / width):
        return 0.0
    gaps = np.diff(values[1:][rises], prepend=values[0])
    if not width / _MOST_STEPS_PER_BIN <= gaps.min() >= column.span * 1e-15:
        return 0.0
    multiples = gaps / gaps.min()
    if np.abs(multiples - multiples.round()).max() > 0.01:
        return 0.0
    return column.span / float(multiples.round().sum())
