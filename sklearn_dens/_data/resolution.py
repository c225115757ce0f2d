"""Find the step to which a column was rounded."""

import math

import numpy as np

from .._typing import FloatArray
from .robust import quantiles
from .weights import merge_duplicates

STEP_FLOOR = 0.7  # in steps; narrower kernels would show the comb of rounded values
CELL_DEVIATION = 1 / math.sqrt(12)  # of a uniform error, in steps
# A column of two values is an indicator, and has no comb to hide.
INDICATOR_WIDTH = CELL_DEVIATION
_ROWS_FOR_A_STEP = 4096


def narrowest_bandwidth(column: FloatArray, weights: FloatArray | None) -> float:
    """Return the bandwidth that hides a column's rounding; 0 if no value repeats."""
    distinct, counts, _ = merge_duplicates(column[:, None], weights)
    if len(distinct) == 1 or counts.max() < 2:
        return 0.0
    values = distinct[:, 0] / 16  # so that sums of gaps stay finite
    in_steps = INDICATOR_WIDTH if len(values) == 2 else STEP_FLOOR
    return 16 * in_steps * float(rounding_step(values, values, counts))


def column_steps(X: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return each column's `rounding_step`, from some of the rows; 0 if it has none."""
    rows = slice(None, None, len(X) // _ROWS_FOR_A_STEP + 1)
    counts = np.ones(len(X[rows])) if weights is None else weights[rows]
    steps = np.zeros(X.shape[1])
    for j, column in enumerate(X[rows].T):
        if len(values := np.unique(column)) > 1:
            steps[j] = rounding_step(values, column, counts)
            gaps = np.diff(values)
            off_grid = np.abs((gaps / gaps.min() + 0.5) % 1 - 0.5) > 1e-3
            if steps[j] == gaps.min() and off_grid.mean() > 0.5:
                steps[j] = 0
    return steps


def rounding_step(values: FloatArray, column: FloatArray, counts: FloatArray) -> float:
    """Return the width that a value stands for; next to 0 if it was not rounded.

    `values` are the two or more distinct values of `column`, ascending, and `counts`
    are the weights of its rows.
    """
    gaps = np.diff(values)
    # A common gap is the step, even if a few values, such as imputed ones, are off it.
    gaps.partition(len(gaps) // 4)
    common = gaps[len(gaps) // 4]
    matches = np.count_nonzero((0.999 * common <= gaps) & (gaps <= 1.001 * common))
    if matches < max(2, len(gaps) / 5):
        return gaps.min()
    # Most rows may lie on a coarser grid than the rest, as after a change of unit. A
    # value then stands for its share of the weight around it, if that is well known.
    totals = np.bincount(np.searchsorted(values, column), counts).astype(np.float64)
    ends, places = np.append(0, totals.cumsum()), np.arange(len(values))
    first, last = np.maximum(places - 5, 0), np.minimum(places + 5, places[-1])
    around = np.maximum(ends[last + 1] - ends[first], totals)
    widths = totals / around * (values[last] - values[first] + common)
    # The tooth of a comb towers over a value next to it; a smooth peak does not.
    beside = np.minimum(np.roll(totals, 1), np.roll(totals, -1))
    widths[totals < np.maximum(10 * counts.min(), 2 * beside)] = common
    typical = quantiles(widths[:, None], totals, [0.5]).item()
    is_comb = typical > 1.5 * common and totals.max() < ends[-1] / 5
    return typical if is_comb else common
