"""NumPy's rules for the width of a bin, for weighted rows in any dimension.

The best width shrinks as N^(-1/(d+2)), so each rule sees N^(3/(d+2)) observations
in place of N. In one dimension that changes nothing.
"""

import math
from collections.abc import Callable
from functools import cached_property

import numpy as np

from .._data.robust import sort_column, sorted_quantiles, standard_deviation
from .._data.weights import total_weight
from .._typing import FloatArray

_MOST_STONE_BINS = 2048


class Column:
    """The values of one column, not all equal, and what the rules ask of them.

    `evidence` is the share of the weight that counts as observations.
    """

    def __init__(
        self,
        values: FloatArray,
        weights: FloatArray | None,
        n_features: int,
        evidence: float = 1.0,
    ) -> None:
        self.values, self.weights = values, weights
        self.total = total_weight(weights, len(values))
        self.size = max(self.total * evidence, 1.0) ** (3 / (n_features + 2))
        self.span = float(values.max() - values.min())

    @cached_property
    def ascending(self) -> tuple[FloatArray, FloatArray | None]:
        """The sorted values and their weights."""
        return sort_column(self.values, self.weights)

    @cached_property
    def quartiles(self) -> list[float]:
        """The lower quartile, the median and the upper quartile."""
        return sorted_quantiles(*self.ascending, (0.25, 0.5, 0.75)).tolist()

    @cached_property
    def deviation(self) -> float:
        """The standard deviation, with ddof=0."""
        unbiased = float(standard_deviation(self.values[:, None], self.weights)[0])
        return unbiased * math.sqrt(1 - 1 / max(self.total, 2))


def _sqrt(column: Column) -> float:
    return column.span / math.sqrt(column.size)


def _sturges(column: Column) -> float:
    return column.span / (math.log2(column.size) + 1)


def _rice(column: Column) -> float:
    return column.span / (2 * column.size ** (1 / 3))


def _scott(column: Column) -> float:
    return (24 * math.sqrt(math.pi) / column.size) ** (1 / 3) * column.deviation


def _freedman_diaconis(column: Column) -> float:
    lower, _, upper = column.quartiles
    return 2 * (upper - lower) / column.size ** (1 / 3)


def _auto(column: Column) -> float:
    return min(_freedman_diaconis(column) or math.inf, _sturges(column))


def _doane(column: Column) -> float:
    n = column.total
    if n <= 2 or column.deviation == 0:
        return 0.0
    shares = None if column.weights is None else column.weights / n
    z = (column.values - np.average(column.values, weights=shares)) / column.deviation
    skewness = np.mean(z * z * z) if shares is None else np.sum(shares * z * z * z)
    noise = math.sqrt(6 * (n - 2) / (n + 1) / (n + 3))
    extra_bins = math.log2(1 + abs(float(skewness)) / noise)
    return column.span / (1 + math.log2(column.size) + extra_bins)


def _stone(column: Column) -> float:
    """Minimise the leave-one-out estimate of the integrated squared error."""
    values, weights = column.ascending
    ends = np.arange(1, len(values) + 1) if weights is None else np.cumsum(weights)
    share_before = np.append(0, ends) / column.total

    def risk(n_bins: int) -> float:
        edges = np.linspace(values[0], values[-1], n_bins + 1)
        places = np.append(np.searchsorted(values, edges[:-1]), len(values))
        shares = np.diff(share_before[places])
        return n_bins * (2 - (column.size + 1) * float(np.sum(shares * shares)))

    most = min(max(100, int(math.sqrt(column.size))), _MOST_STONE_BINS)
    return column.span / min(range(1, most + 1), key=risk)


# Each returns a width, or 0 if the data give it none.
RULES: dict[str, Callable[[Column], float]] = {
    "auto": _auto,
    "fd": _freedman_diaconis,
    "doane": _doane,
    "scott": _scott,
    "stone": _stone,
    "rice": _rice,
    "sturges": _sturges,
    "sqrt": _sqrt,
}
