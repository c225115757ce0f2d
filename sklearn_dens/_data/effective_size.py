"""Tell the copies of a row that are evidence from those that are not.

Independent rows tie on a coarse grid and at a point mass, and there each copy is an
observation. Other copies come from duplication or weighting, and add nothing.
"""

import math
from typing import NamedTuple

import numpy as np

from .._typing import FloatArray, IndexArray

_CROWDED = 0.05  # the share of a grid's points that distinct rows must take up
_MASS_GAP = 10  # times the usual weight of the lighter rows
_ENOUGH_ISOLATED = 20  # rows, for their weights to show the unit


class Evidence(NamedTuple):
    """What the weights of distinct rows are worth.

    Attributes
    ----------
    unit : float
        The weight that stands for one independent observation; at least 1.
    recurs : ndarray of shape (n_distinct,)
        Whether a row's copies are independent, so that fresh rows will equal it too.
    """

    unit: float
    recurs: np.ndarray


def weigh_evidence(
    rows: FloatArray, counts: FloatArray, resolution: FloatArray
) -> Evidence:
    """Judge distinct rows by their total frequencies and the columns' steps."""
    if counts.max() <= 1:
        return Evidence(1.0, np.zeros(len(rows), dtype=bool))
    sizes = np.array([len(np.unique(column)) for column in rows.T])
    is_grid = (resolution[sizes > 1] > 0).all()
    if not is_grid or np.log(sizes).sum() > math.log(len(rows) / _CROWDED):
        # A sparse grid may still be crowded in places, as around a pile of ratings.
        telling = counts
        if is_grid and (rare := _chances(rows, counts) < _CROWDED / len(rows)).any():
            telling = counts[rare]
        unit, heaviest = kish_unit(telling)
        return Evidence(max(unit, 1.0), counts > heaviest)
    order, steps = lines_of(rows, resolution)
    touches = steps < 1.5  # one step, with room for rounding
    isolated = order[~(np.append(touches, False) | np.append(False, touches))]
    # Chance seldom repeats a row that has no neighbour, so such rows show the unit.
    # If many of them weigh the least, that is one observation and the rest are heaps.
    weights, unit = counts[isolated], 1.0
    if len(weights):
        singles = min(2 * np.mean(weights == weights.min()), 1)
        unit = weights.min() ** singles * kish_unit(weights)[0] ** (1 - singles)
        unit **= min(len(weights) / _ENOUGH_ISOLATED, 1)
    return Evidence(max(unit, 1.0), counts > 1.5 * max(unit, 1.0))


def kish_unit(counts: FloatArray) -> tuple[float, float]:
    """Return sum(w^2) / sum(w), and the greatest w, both without the point masses."""
    ascending = np.sort(counts)
    shares = np.maximum(ascending / ascending[-1], 1e-150)
    units = np.cumsum(shares * shares) / np.cumsum(shares)
    # Point masses are few, and stand far above the many other rows.
    sizes = np.cumsum(shares) / units
    stands_out = shares[1:] > _MASS_GAP * units[:-1]
    stands_out &= sizes[:-1] > 3 * np.arange(len(counts) - 1.0, 0, -1) ** 2
    last = stands_out.argmax() if stands_out.any() else -1
    return float(units[last] * ascending[-1]), float(ascending[last])


def _chances(rows: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the probability of each row, were its columns independent."""
    shares, chances = counts / counts.sum(), np.ones(len(counts))
    for column in rows.T:
        places = np.unique(column, return_inverse=True)[1]
        chances *= np.bincount(places, shares)[places]
    return chances


def lines_of(rows: FloatArray, resolution: FloatArray) -> tuple[IndexArray, FloatArray]:
    """Order distinct rows in lines along the column that has the most values.

    Also return the steps from each row to the next; infinite at the end of a line.
    """
    finest = np.argmax([len(np.unique(column)) for column in rows.T])
    others = np.delete(rows, finest, axis=1)
    order = np.lexsort([rows[:, finest], *others.T])
    with np.errstate(over="ignore", divide="ignore", invalid="ignore"):
        steps = np.diff(rows[order, finest]) / resolution[finest]
    steps[(others[order[1:]] != others[order[:-1]]).any(axis=1)] = np.inf
    return order, steps
