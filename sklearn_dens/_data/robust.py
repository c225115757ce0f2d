"""Quantiles and scales of columns, with weights as frequencies."""

import numpy as np
from numpy.typing import ArrayLike

from .._native.sorting import sorting_order
from .._native.threads import blocks
from .._typing import FloatArray
from .weights import as_frequencies, drop_weightless, total_weight

NORMAL_IQR = 1.349  # in standard deviations
_VALUES_PER_BLOCK = 2**15  # transposed at once, within the cache


def quantiles(
    X: FloatArray, weights: FloatArray | None, probabilities: ArrayLike
) -> FloatArray:
    """Return the columns' `sorted_quantiles`, one row for each probability."""
    X, weights = drop_weightless(X, as_frequencies(weights))
    return np.column_stack(
        [sorted_quantiles(*sort_column(x, weights), probabilities) for x in X.T]
    )


def sort_column(
    column: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray | None]:
    """Return the values in ascending order, and their weights."""
    if weights is None:
        return np.sort(column), None  # vectorised, so faster than several selections
    order = sorting_order(column)
    return column[order], weights[order]


def sorted_quantiles(
    values: FloatArray, weights: FloatArray | None, probabilities: ArrayLike
) -> FloatArray:
    """Return quantiles of ascending values.

    Lay the values along ``[0, N]``, each as wide as its weight. The quantile at
    p is their mean over the unit window that starts at p (N - 1). That is
    continuous in the weights, and is NumPy's default for repeated rows.
    """
    levels = np.asarray(probabilities, dtype=np.float64)
    span = float(values[-1]) - float(values[0])
    if span == np.inf and np.isfinite(values[[0, -1]]).all():
        return 2 * sorted_quantiles(values / 2, weights, levels)
    if weights is None:
        fractions, below = np.modf(levels * (len(values) - 1))
        lower = below.astype(np.intp)
        upper = np.minimum(lower + 1, len(values) - 1)
        return values[lower] + fractions * (values[upper] - values[lower])
    ends = np.cumsum(weights)
    result = np.empty(len(levels))
    for i, start in enumerate(levels * max(ends[-1] - 1, 0)):
        first = int(np.searchsorted(ends[:-1], start, side="right"))
        last = max(first, int(np.searchsorted(ends[:-1], start + 1)))
        shares = 1 - (ends[first:last] - start)
        result[i] = values[first] + np.sum(np.diff(values[first : last + 1]) * shares)
    return result


def standard_deviation(X: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return each column's standard deviation (ddof=1); exactly 0 if constant."""
    X, weights = drop_weightless(X, as_frequencies(weights))
    total = total_weight(weights, len(X))
    shares = None if weights is None else weights / total

    def mean(values: FloatArray) -> FloatArray:
        if shares is None:
            return values.mean(axis=1)
        return np.einsum("ji,i->j", values, shares)

    columns = np.empty(X.shape[::-1])
    for rows in blocks(len(X), X.shape[1], _VALUES_PER_BLOCK):
        columns[:, rows] = X[rows].T
    low, high = columns.min(axis=1), columns.max(axis=1)
    # A power of two divides exactly, and keeps the squares within range.
    unit = np.ldexp(0.5, np.frexp(np.maximum(-low, high))[1])
    columns /= unit[:, None]
    for _ in range(2):  # the second pass removes the rounding of the first
        columns -= mean(columns)[:, None]
    variance = mean(np.square(columns, out=columns)) * (total / max(total - 1, 1))
    with np.errstate(over="ignore"):
        return np.where(low < high, unit * np.sqrt(variance), 0.0)


def robust_scale(X: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return min(sd, IQR / 1.349) of each column, or sd where the IQR is 0."""
    return median_and_scale(X, weights)[1]


def median_and_scale(
    X: FloatArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return each column's median and `robust_scale`, from one sort."""
    lower, median, upper = quantiles(X, weights, (0.25, 0.5, 0.75))
    deviation = standard_deviation(X, weights)
    with np.errstate(over="ignore"):
        from_quartiles = np.where(upper > lower, (upper - lower) / NORMAL_IQR, np.inf)
    return median, np.minimum(deviation, from_quartiles)
