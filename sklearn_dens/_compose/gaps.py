"""Put the scores of rows with gaps on the scale of whole rows.

The density of some columns is in other units than that of all, so it needs its own
threshold. Seeded draws from the model give a low quantile for any set of columns. A
model fits its own draws better than it fits fresh rows, and a row's shortfall from
that quantile is therefore scaled up by the share of the columns that it lacks.
"""

from __future__ import annotations

import numpy as np

from .._data.frames import Table, columns_of
from .._data.labels import missing_labels
from .._data.weights import merge_duplicates
from .._native.threads import blocks
from .._typing import FloatArray
from ..distributions import Distribution

# Every pattern of gaps scores this many draws. They are picked from more, at even steps
# of their density, which takes most of the noise out of a quantile.
_N_DRAWS, _N_CANDIDATES = 80, 2000
_LOWEST_LEVEL = 4 / _N_DRAWS  # a lower quantile would be mostly noise
_BLOCK_VALUES = 2**18  # of the draws' copies; those of a table are Python objects


def missing_cells(table: Table) -> np.ndarray:
    """Return where a table has gaps."""
    return np.column_stack(list(map(missing_labels, columns_of(table.values))))


class GapScale:
    """The low quantiles of a distribution's log density, for each set of columns."""

    def __init__(self, distribution: Distribution, rate: float) -> None:
        self._distribution, self._level = distribution, max(rate, _LOWEST_LEVEL)
        draws = distribution.sample(_N_CANDIDATES, random_state=0)
        logs, step = distribution.logpdf(draws), _N_CANDIDATES // _N_DRAWS
        picked = logs.argsort()[step // 2 :: step]
        self._draws = draws[picked]
        self._whole = np.quantile(logs[picked], self._level)

    def as_whole(self, scores: FloatArray, missing: np.ndarray) -> FloatArray:
        """Return the scores of whole rows that are as unusual; inf for an empty row."""
        rows, scores = np.flatnonzero(missing.any(axis=1)), scores.copy()
        patterns, _, places = merge_duplicates(missing[rows], None)
        shares = 1 - patterns.mean(axis=1)
        quantiles = np.full(len(patterns), -np.inf)
        quantiles[shares > 0] = self._quantiles(patterns[shares > 0])
        with np.errstate(divide="ignore"):
            shortfalls = (scores[rows] - quantiles[places]) / shares[places]
        scores[rows] = self._whole + shortfalls
        return scores

    def _quantiles(self, patterns: np.ndarray) -> FloatArray:
        quantiles = np.empty(len(patterns))
        for block in blocks(len(patterns), self._draws.size, _BLOCK_VALUES):
            hidden = np.where(patterns[block, None], np.nan, self._draws)
            logs = self._distribution.marginal_logpdf(np.concatenate(hidden))
            quantiles[block] = np.quantile(logs.reshape(-1, _N_DRAWS), self._level, 1)
        return quantiles
