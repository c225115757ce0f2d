"""The step that a column has in effect, where people report round numbers.

Wages in cents may pile up on whole dollars. Such a heap stands for the interval that
would hold its weight at the density around it, and a narrower ball would owe its
density to the ties. The heaps need not lie on a grid: those of deflated wages do not.
"""

import numpy as np

from .._data.resolution import distinct_values, find_point_masses
from .._data.robust import quantiles
from .._data.schema import Schema, check_resolution
from .._typing import FloatArray

_HEAP_RATIO = 3  # to the weight of each next value; a smooth peak has less
_REACH = 2  # to each side, in the heap's own weight; so most of that window is others'
_COVERED = 0.9  # of the weight, which is then in no heap wider than the step


def effective_steps(
    schema: Schema, X: FloatArray, weights: FloatArray | None, resolution: object
) -> FloatArray:
    """Return the schema's steps; one that is not given is widened to span its heaps."""
    steps = schema.resolution
    for j, given in enumerate(check_resolution(resolution, len(steps))):
        if given is None and (weights is not None or schema.n_values[j] < len(X)):
            steps[j] = max(steps[j], _heap_width(*distinct_values(X[:, j], weights)))
    return steps


def _heap_width(values: FloatArray, counts: FloatArray) -> float:
    """Return the interval that a wide heap stands for, or 0 if few rows are heaped."""
    beside = np.maximum(counts[:-2], counts[2:])
    heaps = 1 + np.flatnonzero(counts[1:-1] >= _HEAP_RATIO * beside)
    heaps = heaps[~np.isin(values[heaps], find_point_masses(values, counts))]
    if counts[heaps].sum() < (1 - _COVERED) * counts.sum():
        return 0.0
    ranks = counts.cumsum() - counts / 2
    window = ranks[heaps] + np.outer([-_REACH, _REACH], counts[heaps])
    low, high = window = window.clip(ranks[0], ranks[-1])
    left, right = np.interp(window, ranks, values)
    widths = np.zeros(len(values))
    shares = counts[heaps] / np.maximum(high - low, counts[heaps])
    widths[heaps] = shares * (right - left)
    return quantiles(widths[:, None], counts, [_COVERED]).item()
