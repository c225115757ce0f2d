"""The distribution of a table: mixtures that each see its numbers through own maps."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy.special import logsumexp

from .._data.domain import Domain, check_domain
from .._native.threads import Workers, blocks
from .._typing import FloatArray
from ._arrays import check_indices
from ._base import Distribution
from ._table_columns import Column, NumberMap
from ._table_view import View, ViewMixture, draw_levels


class TableMixture(Distribution):
    """The distribution that `TableDensity` fits."""

    def __init__(
        self,
        *,
        columns: Sequence[Mapping[str, Any]],
        parts: Sequence[Mapping[str, Any]],
    ) -> None:
        self._described = tuple(Column(**column) for column in columns)
        self.n_features = len(columns)
        self._parts = tuple(
            ViewMixture(
                View(
                    self._described,
                    [each and NumberMap(**each) for each in part["maps"]],
                ),
                part,
            )
            for part in parts
        )

    @classmethod
    def _from_parts(cls, parts: Sequence[ViewMixture]) -> TableMixture:
        return cls(**_plain(parts))

    def _arguments(self) -> dict[str, Any]:
        return _plain(self._parts)

    @property
    def domain(self) -> Domain:
        """Where the columns lie."""
        bounds = [column.bounds for column in self._described]
        periods = [column.period or None for column in self._described]
        return check_domain(bounds, periods, self.n_features)

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        result, quiet = np.empty(len(X)), workers.silent()
        with workers.progress("Scoring", len(X)) as bar:
            for rows in blocks(len(X), self.n_features + 8, 2**20):
                logs = [part.log_density(X[rows], quiet) for part in self._parts]
                result[rows] = np.logaddexp.reduce(logs)
                bar.update(rows.stop - rows.start)
        result[np.isnan(X).all(axis=1)] = 0
        return result

    def _name_of(self, j: int) -> str:
        return repr(self.feature_names[j]) if self.feature_names else str(j)

    def _condition_row(self, indices: Any, values: Sequence[Any]) -> FloatArray:
        """Return a row that holds these values, and gaps elsewhere."""
        row = np.full(self.n_features, np.nan)
        if not len(values):
            return row
        columns = check_indices(indices, self.n_features, self.feature_names)
        for j, value in zip(columns, values, strict=True):
            column, name = self._described[j], self._name_of(j)
            row[j] = column.read(np.array([value], dtype=object), name)[0]
            low, high = column.bounds
            if column.levels is not None and row[j] == len(column.levels):
                raise ValueError(f"Column {name} has no label {value!r}.")
            if row[j] < low or row[j] > high or np.isinf(row[j]):
                raise ValueError(f"Column {name} has zero density at {value!r}.")
        return row

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        row = np.full(self.n_features, np.nan)
        return self._draw_given(row, n_samples, rng, Workers())

    def _responsibilities(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return each row's chance of each component, through all the parts."""
        shares = [np.empty((len(X), part.n_components)) for part in self._parts]
        logs = np.array(
            [
                p.log_density(X, workers, s)
                for p, s in zip(self._parts, shares, strict=True)
            ]
        )
        weights = np.exp(logs - logsumexp(logs, axis=0))
        return np.hstack([s * w[:, None] for s, w in zip(shares, weights, strict=True)])

    def _draw_given(
        self,
        row: FloatArray,
        n_samples: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> FloatArray:
        """Draw the gaps of one row many times."""
        chances = self._responsibilities(row[None], workers)
        draws = np.tile(row, (n_samples, 1))
        for rows in blocks(n_samples, self.n_features + 8, 2**20):
            chosen = draw_levels(chances, np.zeros(len(draws[rows]), np.intp), rng)
            self._fill(draws[rows], chosen, rng)
        return draws

    def _fill(self, X: FloatArray, chosen: Any, rng: np.random.Generator) -> None:
        for part in self._parts:
            own = (chosen >= 0) & (chosen < part.n_components)
            if own.any():
                X[own] = part.fill(X[own], chosen[own], rng)
            chosen = chosen - part.n_components


def _plain(parts: Sequence[ViewMixture]) -> dict[str, Any]:
    """Return the constructor's arguments."""
    columns = parts[0].view.columns

    def maps(view: View) -> list[Any]:
        each = map(view.maps.get, range(len(columns)))
        return [mapping and mapping._asdict() for mapping in each]

    return {
        "columns": [column._asdict() for column in columns],
        "parts": [{"maps": maps(part.view), **part.parameters} for part in parts],
    }
