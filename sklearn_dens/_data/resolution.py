"""Find the step to which a column was recorded."""

import math

import numpy as np

from .._typing import FloatArray
from .heaps import heap_width
from .robust import sort_column

CELL_DEVIATION = 1 / math.sqrt(12)  # of a uniform error, in steps
STEP_FLOOR = 0.7  # in steps; narrower kernels would show a peak on each rounded value

# Of the weight. Rarer values, such as imputed ones, may be off the grid.
_STRAY_SHARE = 0.01
_FEW_VALUES = 20
_MOST_GAPS = 2**14  # more would not change which of them is common
_LEAST_HEAP = 1.5  # in steps; heaps that are narrower show no coarser grid
_LARGEST_HEAP = 0.2  # of the weight; a commoner value is a norm, as 12 years of school


def distinct_values(
    column: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return a column's distinct values, ascending, and the weight of each."""
    values, weights = sort_column(column, weights)
    is_first = np.append(True, values[1:] != values[:-1])
    if is_first.all():
        return values, np.ones(len(values)) if weights is None else weights
    firsts = np.flatnonzero(is_first)
    if weights is None:
        return values[firsts], np.diff(firsts, append=len(values)).astype(np.float64)
    return values[firsts], np.add.reduceat(weights, firsts)


def usual_gap(values: FloatArray) -> float:
    """Return the median gap between ascending values, or 0 if there is no gap.

    It is the lower median, and so whole steps if the values are rounded.
    """
    gaps = np.sort(np.diff(values))
    return float(gaps[(len(gaps) - 1) // 2]) if len(gaps) else 0.0


def without_strays(
    values: FloatArray, counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Drop the rarest `distinct_values`, if they are few in weight and leave two."""
    if counts.min() == counts.max():
        return values, counts
    ascending = np.sort(counts)
    ends = ascending.cumsum()
    kept = counts >= ascending[ends.searchsorted(_STRAY_SHARE * ends[-1], "right")]
    return (values[kept], counts[kept]) if kept.sum() > 1 else (values, counts)


def _without_noise(
    values: FloatArray, counts: FloatArray
) -> tuple[FloatArray, FloatArray]:
    """Join the `distinct_values` that arithmetic has parted, as 0.1 + 0.2 from 0.3."""
    quartiles = values[[len(values) // 4, 3 * len(values) // 4]]
    is_first = np.append(
        True, values[1:] > values[:-1] + 16 * np.spacing(abs(quartiles).max())
    )
    if is_first.all() or is_first.sum() < 3:
        return values, counts
    return values[is_first], np.add.reduceat(counts, np.flatnonzero(is_first))


def find_resolution(values: FloatArray, counts: FloatArray) -> float:
    """Return the step between `distinct_values`; 0 if they were not rounded."""
    recorded = _without_noise(values, counts)
    values, counts = without_strays(*recorded)
    if len(values) == 1:
        return 0.0
    values = values / 16  # so that sums of gaps stay finite
    stride = len(values) // _MOST_GAPS + 1
    gaps = np.sort(values[1::stride] - values[:-1:stride])
    # A gap that recurs is the step, even if some values are off the grid.
    common = gaps[len(gaps) // 4]
    first, last = gaps.searchsorted([0.999 * common, 1.001 * common], "right")
    if last - first >= max(2, len(gaps) / 5):
        step = float(gaps[first:last].mean())
        return 16 * _step_of_most(recorded[0] / 16, recorded[1], step)
    # Values that are few for their grid show it by their smallest gaps, or by ties.
    with np.errstate(all="ignore"):
        multiples = gaps[:_FEW_VALUES] / gaps[0]
        on_grid = len(gaps) > 2 and np.abs(multiples - multiples.round()).max() < 0.01
    is_tied = len(values) <= _FEW_VALUES and counts.sum() >= 1.5 * len(values)
    is_distinct = gaps[0] > 64 * np.spacing(np.abs(values[[0, -1]]).max())
    return 16 * float(gaps[0]) if (on_grid and is_distinct) or is_tied else 0.0


def _step_of_most(values: FloatArray, counts: FloatArray, step: float) -> float:
    """Return the width of the heaps if they hold most of the weight, or `step`."""
    if counts.max() >= _LARGEST_HEAP * counts.sum():
        return step
    width = heap_width(values, counts, covered=0.5)
    return width if width > _LEAST_HEAP * step else step
