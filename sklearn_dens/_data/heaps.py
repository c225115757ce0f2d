"""Values on which a column piles up. Each function takes its `distinct_values`.

A point mass, such as the zeros of a zero-inflated column, is real, and a density should
keep it. A heap comes from people who report round numbers, and a density should smooth
it away: a ball must be as wide as the heap, and a kernel must reach the next one.
"""

import numpy as np

from .._typing import FloatArray
from .robust import quantiles

# A point mass has this share of the weight, and so many times that of a common value.
_MASS_SHARE, _MASS_RATIO = 0.05, 3
_HEAP_RATIO = 3  # to the weight of each next value; a smooth peak has less
_REACH = 2  # to each side, in the heap's own weight; so most of that window is others'
_HEAP_DEVIATIONS = (
    2.5  # by which a count exceeds both of its neighbours', not by chance
)
_GRID_SLACK = 0.22  # of the step; a grid that was converted and rounded again is uneven
_FEWEST_GAPS = 3  # between heaps, that must be alike; two often are by chance


def find_point_masses(values: FloatArray, counts: FloatArray) -> FloatArray:
    """Return the values that hold much of the weight, and far more than the others."""
    is_mass = counts > _MASS_SHARE * counts.sum()
    if is_mass.any():
        is_mass &= counts > _MASS_RATIO * np.quantile(counts, 0.9, method="lower")
    return values[is_mass]


def heap_width(values: FloatArray, counts: FloatArray, covered: float) -> float:
    """Return a width that the heaps of this `covered` share of the weight are within.

    A heap stands for the interval that would hold its weight at the density around it.
    Any other value has a width of 0. The heaps need not lie on a grid: those of
    deflated wages do not.
    """
    beside = np.maximum(counts[:-2], counts[2:])
    heaps = 1 + np.flatnonzero(counts[1:-1] >= _HEAP_RATIO * beside)
    if counts[heaps].sum() < (1 - covered) * counts.sum():
        return 0.0
    ranks = counts.cumsum() - counts / 2
    # The window stops halfway to each end, or it would take in the sparse tails.
    own, reach = ranks[heaps], _REACH * counts[heaps]
    low = np.maximum(own - reach, (own + ranks[0]) / 2)
    high = np.minimum(own + reach, (own + ranks[-1]) / 2)
    left, right = np.interp([low, high], ranks, values)
    widths = np.zeros(len(values))
    shares = counts[heaps] / np.maximum(high - low, counts[heaps])
    widths[heaps] = shares * (right - left)
    return quantiles(widths[:, None], counts, [covered]).item()


def heap_spacing(values: FloatArray, counts: FloatArray) -> float:
    """Return the step of a grid on which heaps recur, however slight they are; or 0."""
    inner, beside = counts[1:-1], np.maximum(counts[:-2], counts[2:])
    is_heap = inner - beside > _HEAP_DEVIATIONS * np.sqrt(inner + beside)
    gaps = np.sort(np.diff(values[1:-1][is_heap] / 2))  # halves cannot overflow
    if len(gaps) < _FEWEST_GAPS:
        return 0.0
    usual = gaps[len(gaps) // 2]
    n_regular = np.sum(np.abs(gaps - usual) < _GRID_SLACK * usual)
    is_grid = n_regular >= _FEWEST_GAPS and n_regular > len(gaps) / 2
    return 2 * float(usual) if is_grid else 0.0
