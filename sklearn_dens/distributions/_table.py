"""The distribution of a table of mixed columns."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.domain import Domain, check_domain
from .._data.frames import split_rows
from .._native.threads import Workers, blocks
from .._persistence import derived
from .._typing import FloatArray, IndexArray, RandomStateLike
from ._batches import Batch, choose, normalise
from ._density import match_names
from ._labels import Labelled
from ._quadrature import Nodes, count_nodes
from ._table_batches import AngleBatch, Atoms, LabelBatch, NumberBatch
from ._table_columns import Column, NumberMap
from ._table_view import BLOCK_VALUES, View, ViewMixture

_NO_MASS = 1e-12  # a tail so slight counts for no region or mode


class TableMixture(Labelled):
    """A mixture over rows of numbers, angles and labels, as `TableDensity` fits it.

    Its methods take and return labels for a category, and take missing values. Rows
    with labels come back as arrays of objects, and dates as seconds. Labels are in
    sorted order for `cdf` and `ppf`. A category's conditional mean is its likeliest
    label, and its `mean` and `variance` are NaN.

    Parameters
    ----------
    columns : sequence of dict
        What each column holds: its labels, period or bounds.
    parts : sequence of dict
        Each has "maps" for the numeric columns, and the parameters of components that
        see the numbers through them.
    has_tail : bool, default=True
        Whether the last part is a tail, which moments leave out.
    given : array-like, default=None
        For a conditional distribution, a number for each of the `columns`: its value,
        or NaN if it is one of the distribution's own.

    Examples
    --------
    >>> from sklearn_dens import TableDensity
    >>> rows = [["cat", 4 + i / 50] for i in range(50)]
    >>> rows += [["dog", 20 + i / 5] for i in range(50)]
    >>> pets = TableDensity(random_state=0).fit(rows).distribution_
    >>> pets.conditional([0], ["dog"]).mean.round()
    array([25.])
    >>> pets.conditional_mean([1], [4.5, 22])
    array([['cat'],
           ['dog']], dtype=object)
    """

    _takes_gaps = True

    def __init__(
        self,
        *,
        columns: Sequence[Mapping[str, Any]],
        parts: Sequence[Mapping[str, Any]],
        has_tail: bool = True,
        given: ArrayLike | None = None,
    ) -> None:
        self.has_tail = has_tail
        described = [Column(**column) for column in columns]
        self._given = np.full(len(columns), np.nan if given is None else given, float)
        self._free = np.flatnonzero(np.isnan(self._given)).tolist()
        self._described = tuple(described[j] for j in self._free)
        self.n_features = len(self._free)
        views = (
            View(described, [each and NumberMap(**each) for each in part["maps"]])
            for part in parts
        )
        self._parts = tuple(map(ViewMixture, views, parts))

    @classmethod
    def _from_parts(cls, parts: Sequence[ViewMixture], **others: Any) -> TableMixture:
        return cls(**_plain(parts, range(len(parts[0].view.columns))), **others)

    def _arguments(self) -> dict[str, Any]:
        plain = _plain(self._parts, range(len(self._given)))
        return {**plain, "has_tail": self.has_tail, "given": self._given}

    def _with_given(self, X: FloatArray) -> FloatArray:
        """Return rows as the parts take them, with the given values among them."""
        if self.n_features == len(self._given):
            return X
        rows = np.tile(self._given, (len(X), 1))
        rows[:, self._free] = X
        return rows

    @derived
    def _log_evidence(self) -> float:
        """The log density of the given values."""
        if self.n_features == len(self._given):
            return 0.0
        return float(self._log_joint(self._given[None], Workers())[0])

    @property
    def domain(self) -> Domain:
        """Where the columns lie."""
        bounds = [column.bounds for column in self._described]
        periods = [column.period or None for column in self._described]
        return check_domain(bounds, periods, self.n_features)

    @property
    def is_discrete(self) -> bool:
        """Whether `logpdf` is a log probability: of one category, or of counts."""
        if self.n_features == 1 and self._is_label[0]:
            return True
        return all(column.is_count for column in self._described)

    @property
    def _is_label(self) -> np.ndarray:
        return np.array([column.levels is not None for column in self._described])

    @property
    def _support(self) -> FloatArray:
        return np.array([column.support for column in self._described], np.float64).T

    @derived
    def _heaped(self) -> list[Atoms]:
        return [Atoms.of(self._parts, j) for j in self._free]

    @property
    def _atoms(self) -> np.ndarray:
        return self._is_label | [
            column.is_count or atoms.values.size > 0
            for column, atoms in zip(self._described, self._heaped, strict=True)
        ]

    @property
    def _n_terms(self) -> int:
        return sum(part.n_components + part.view.n_levels for part in self._parts)

    def impute(
        self, X: Any, strategy: str = "mean", random_state: RandomStateLike = None
    ) -> Any:
        filled = super().impute(X, strategy, random_state)
        if filled.dtype == object:  # an unseen label has no code to come back from
            if names := self.feature_names:
                X = match_names("X", X, names, names)
            given = split_rows(X, self.n_features)
            for column, cells in zip(filled.T, given, strict=True):
                is_lost = np.array([cell is None for cell in column], dtype=bool)
                column[is_lost] = cells[is_lost]
        return filled

    def _log_density(self, X: FloatArray, workers: Workers) -> FloatArray:
        result, quiet = np.empty(len(X)), workers.silent()
        with workers.progress("Scoring", len(X)) as bar:
            for rows in blocks(len(X), len(self._given) + 8, BLOCK_VALUES):
                result[rows] = self._log_joint(self._with_given(X[rows]), quiet)
                bar.update(rows.stop - rows.start)
        result -= self._log_evidence
        result[np.isnan(X).all(axis=1)] = 0
        return result

    def _log_joint(self, rows: FloatArray, workers: Workers) -> FloatArray:
        logs = [part.log_density(rows, workers) for part in self._parts]
        return np.logaddexp.reduce(logs)

    def _marginal(self, kept: IndexArray) -> TableMixture:
        columns = [self._free[j] for j in kept]
        columns += np.flatnonzero(~np.isnan(self._given)).tolist()
        arguments = _plain(self._parts, columns)
        for plain, part in zip(arguments["parts"], self._parts, strict=True):
            plain.update(part.restrict(columns))
        given = self._given[columns]
        return TableMixture(**arguments, has_tail=self.has_tail, given=given)

    def _conditional(
        self, given: IndexArray, rest: IndexArray, values: FloatArray
    ) -> TableMixture | None:
        row = np.full(self.n_features, np.nan)
        row[given] = values
        self._check_condition(row)
        whole = self._with_given(row[None])[0]
        return self._from_parts(self._parts, has_tail=self.has_tail, given=whole)

    def _check_condition(self, row: FloatArray) -> None:
        """Raise unless the row's values are within bounds, and its labels known."""
        for j, (x, column) in enumerate(zip(row, self._described, strict=True)):
            if column.levels is not None and x == len(column.levels):
                raise ValueError(
                    f"Column {self._name_of(j)} has no such label, so nothing can be "
                    f"conditioned on it. Its labels are {column.levels}."
                )
            if x < column.bounds[0] or x > column.bounds[1]:
                raise ValueError(
                    f"Column {self._name_of(j)} has zero density at {x}, so nothing "
                    "can be conditioned on it."
                )

    def _batch(self, X: FloatArray, column: int, workers: Workers) -> Batch:
        described = self._described[column]
        kind = AngleBatch if described.period else NumberBatch
        make = kind if described.levels is None else LabelBatch
        rows, j = self._with_given(X), self._free[column]
        batch = make(self._parts, self.has_tail, rows, j, workers.silent())
        batch.log_marginal -= self._log_evidence
        return batch

    def _unconditional(self, column: int) -> Any:
        return self._batch(np.full((1, self.n_features), np.nan), column, Workers())

    @derived
    def _only_column(self) -> Any:
        return self._unconditional(0)

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        return self._only_column.tail(x, upper, np.zeros(len(x), np.intp))

    def _quantiles(self, q: FloatArray, workers: Workers) -> FloatArray:
        return self._only_column.quantile(q, np.zeros(len(q), np.intp))

    @derived
    def _nodes(self) -> Nodes:
        if not self.is_discrete:
            return super()._nodes
        # The tail takes a million counts to vanish, and each costs every component.
        ends = self._quantiles(np.array([_NO_MASS, 1 - _NO_MASS]), Workers())
        return count_nodes(self._log_density_at, self._knots(), *ends)

    def _column_moments(self, j: int) -> tuple[float, float]:
        if self._is_label[j]:
            return np.nan, np.nan
        if self._described[j].period:
            return super()._column_moments(j)
        batch = self._unconditional(j)
        mean = batch.mean()[0]
        return mean, batch.expect(lambda x: (x - mean) ** 2)[0]

    @derived
    def _typical(self) -> TableMixture:
        if not self.has_tail:
            return self
        return self._from_parts(self._parts[:-1], has_tail=False, given=self._given)

    def _starts(self) -> tuple[FloatArray, FloatArray]:
        points = super()._starts()[0]
        spread = np.median(np.abs(self._seeded_draws - points[0]), axis=0)
        is_free = np.tile(~self._is_label, (len(points), 1))
        for j, atoms in enumerate(self._heaped):  # a step off one is always down
            is_free[:, j] &= ~np.isin(points[:, j], atoms.values)
        return points, (0.1 * spread * is_free)[..., None] * np.eye(self.n_features)

    def _modes(self) -> FloatArray:
        """Return the local maxima at which no other label is likelier."""
        points = super()._modes().clip(*self._support)
        for j, column in enumerate(self._described):
            x = points[:, j]
            points[:, j] = x.round() if column.is_count else self._heaped[j].snap(x)
        points = np.unique(points, axis=0)
        for j in np.flatnonzero(self._is_label).tolist():
            others = np.where(np.arange(self.n_features) == j, np.nan, points)
            points = points[self._batch(others, j, Workers()).mean() == points[:, j]]
        return points

    def _draw(self, n_samples: int, rng: np.random.Generator) -> np.ndarray:
        row = np.full(self.n_features, np.nan)
        return self._draw_given(row, n_samples, rng, Workers())

    def _draw_given(
        self,
        row: FloatArray,
        n_samples: int,
        rng: np.random.Generator,
        workers: Workers,
    ) -> FloatArray:
        """Draw the gaps of one row many times."""
        chances, draws = self._chances(row[None], workers), np.tile(row, (n_samples, 1))
        for rows in blocks(n_samples, len(self._given) + 8, BLOCK_VALUES):
            chosen = choose(chances, np.zeros(len(draws[rows]), np.intp), rng)
            self._fill_from(draws[rows], chosen, rng)
        return draws

    def _fill(
        self, X: FloatArray, rng: np.random.Generator, workers: Workers
    ) -> FloatArray:
        X, gappy = X.copy(), np.flatnonzero(np.isnan(X).any(axis=1))
        for block in blocks(len(gappy), self._n_terms, BLOCK_VALUES):
            rows = X[gappy[block]]
            chosen = choose(self._chances(rows, workers), np.arange(len(rows)), rng)
            self._fill_from(rows, chosen, rng)
            X[gappy[block]] = rows
        return X

    def _chances(self, X: FloatArray, workers: Workers) -> FloatArray:
        """Return each row's responsibilities, through all the parts."""
        shares = [np.empty((len(X), part.n_components)) for part in self._parts]
        pairs = zip(self._parts, shares, strict=True)
        rows, quiet = self._with_given(X), workers.silent()
        logs = [part.log_density(rows, quiet, each) for part, each in pairs]
        total, weights = normalise(np.column_stack(logs))
        for row in X[total == -np.inf]:
            self._check_condition(row)
        return np.hstack(
            [s * w[:, None] for s, w in zip(shares, weights.T, strict=True)]
        )

    def _fill_from(
        self, X: FloatArray, chosen: IndexArray, rng: np.random.Generator
    ) -> None:
        """Draw the gaps in place; `chosen` counts components through all the parts."""
        gaps, rows = np.isnan(X), self._with_given(X)
        for part in self._parts:
            if (own := (chosen >= 0) & (chosen < part.n_components)).any():
                X[own] = part.fill(rows[own], chosen[own], rng)[:, self._free]
            chosen = chosen - part.n_components
        for j, atoms in enumerate(self._heaped):  # also those of the other parts
            if atoms.values.size and not self._described[j].is_count:
                X[gaps[:, j], j] = atoms.snap(X[gaps[:, j], j])


def _plain(parts: Sequence[ViewMixture], kept: Any) -> dict[str, Any]:
    """Return the constructor's arguments, with the columns and maps that are `kept`."""

    def maps(view: View) -> list[Any]:
        return [each and each._asdict() for each in map(view.maps.get, kept)]

    return {
        "columns": [parts[0].view.columns[j]._asdict() for j in kept],
        "parts": [{"maps": maps(part.view), **part.parameters} for part in parts],
    }
