"""Put the scores of rows with gaps on the scale of whole rows.

The density of some columns is in other units than that of all, so it needs its own
threshold. Seeded draws from the model give a low quantile for any set of columns. A
model fits its own draws better than it fits fresh rows, and a row's shortfall from
that quantile is therefore scaled up by the share of the columns that it lacks.
"""

from __future__ import annotations

import numpy as np

from .._data.frames import Table, columns_of, select_columns
from .._data.labels import missing_labels
from .._data.weights import merge_duplicates
from .._typing import FloatArray
from ..distributions import Distribution

_N_DRAWS = 400
_LOWEST_LEVEL = 8 / _N_DRAWS  # a lower quantile would be mostly noise


def missing_cells(table: Table) -> np.ndarray:
    """Return where a table has gaps."""
    return np.column_stack(list(map(missing_labels, columns_of(table.values))))


class GapScale:
    """The low quantiles of a distribution's log density, for each set of columns."""

    def __init__(self, distribution: Distribution, rate: float) -> None:
        self._distribution, self._level = distribution, max(rate, _LOWEST_LEVEL)
        self._draws = distribution.sample(_N_DRAWS, random_state=0)
        self._whole = self._quantile(np.arange(distribution.n_features))

    def as_whole(self, scores: FloatArray, missing: np.ndarray) -> FloatArray:
        """Return the scores of whole rows that are as unusual; inf for an empty row."""
        rows, scores = np.flatnonzero(missing.any(axis=1)), scores.copy()
        patterns, _, places = merge_duplicates(missing[rows], None)
        shares = 1 - patterns.mean(axis=1)
        quantiles = np.full(len(patterns), -np.inf)
        for i in np.flatnonzero(shares):
            quantiles[i] = self._quantile(np.flatnonzero(~patterns[i]))
        with np.errstate(divide="ignore"):
            shortfalls = (scores[rows] - quantiles[places]) / shares[places]
        scores[rows] = self._whole + shortfalls
        return scores

    def _quantile(self, columns: np.ndarray) -> float:
        marginal = self._distribution.marginal(columns)
        log_density = marginal.logpdf(select_columns(self._draws, columns))
        return float(np.quantile(log_density, self._level))
