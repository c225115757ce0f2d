"""Describe a table's columns from a sample of its rows, before anything is fitted."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from .._data.effective_size import weigh_evidence
from .._data.resolution import distinct_values
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._data.weights import merge_duplicates
from .._typing import FloatArray
from ..distributions._table_columns import Column, into_turn
from .kinds import (
    LABELS,
    Declared,
    Rounding,
    cell_width,
    describe_numbers,
    refuse_identifiers,
    unsmoothed_values,
)
from .maps import Maps, Values, fit_maps

MAX_LEVELS = 10_000  # of all the categories together
MAX_MAGNITUDE = 1e300
_MOST_EVIDENCE = 1e9  # observations; the priors must stay above rounding

Codes = dict[int, FloatArray]


class Given(NamedTuple):
    """What is known of a column before its values are counted.

    Attributes
    ----------
    name : str
        For messages.
    declared : Declared
    resolution : float or None
        None if it is to be found.
    labels : ndarray or None
        What the codes of a category stand for; None if its numbers are its labels.
    is_suspect : bool
        Whether it is text that may turn out to be identifiers.
    """

    name: str
    declared: Declared
    resolution: float | None
    labels: np.ndarray | None
    is_suspect: bool

    @property
    def known(self) -> FloatArray:
        """The declared values, as distinct numbers or codes."""
        if self.declared.values is None:
            return np.empty(0)
        return np.unique(Column(self.labels).read(self.declared.values, self.name))


class Found(NamedTuple):
    """What a column turned out to be.

    Its `examples` are all its labels, or some typical numbers. Its `cell` is the width
    that a value stands for.
    """

    column: Column
    declared: Declared
    rounding: Rounding
    examples: np.ndarray
    cell: float = 0.0
    maps: Maps = Maps()


class Description:
    """The distinct rows of a source's sample, and what they tell of the columns.

    Attributes
    ----------
    codes : dict of int to ndarray
        The codes that occur in each category; `recode` numbers them from 0.
    X : ndarray
        The recoded rows, sorted, so that their order in the source cannot matter.
    weights : ndarray
        The independent observations that each row is worth.
    recurs : ndarray
        Whether those are independent copies of it.
    is_whole : bool
        Whether the sample is all of the source.
    n_observations : float
        What the whole source is worth.
    columns : list of Found
    """

    def __init__(self, source: Source, given: Sequence[Given]) -> None:
        self.codes = _find_codes(source, given)
        sample = source.sample()
        X = recode(self.codes, sample.X.copy())
        X[np.isnan(X)] = np.inf
        X, counts, _ = merge_duplicates(X, sample.weights.frequencies)
        X[np.isinf(X)] = np.nan
        roundings = [
            Rounding(1.0) if j in self.codes else _rounding(X[:, j], counts, each)
            for j, each in enumerate(given)
        ]
        steps = np.array([each.step for each in roundings])
        size, self.recurs = _evidence(X, counts, sample, steps)
        self.X, self.weights = X, counts * (size / counts.sum())
        self.is_whole = sample.weights.n_rows == source.weights.n_rows
        self.n_observations = size * source.weights.n_rows / sample.weights.n_rows
        self.columns = [
            _describe(X[:, j], self.weights, each, roundings[j], self.codes.get(j))
            for j, each in enumerate(given)
        ]


def recode(codes: Codes, X: FloatArray) -> FloatArray:
    """Number the labels that occur from 0, in place."""
    for j, known in codes.items():
        X[:, j] = np.where(np.isnan(X[:, j]), np.nan, known.searchsorted(X[:, j]))
    return X


def _find_codes(source: Source, given: Sequence[Given]) -> Codes:
    categories = [j for j, each in enumerate(given) if each.declared.kind in LABELS]
    if not categories:
        return {}
    codes = source.reduce(partial(_codes, categories), _merge_codes)
    codes = _merge_codes(codes, {j: given[j].known for j in codes})
    largest = given[max(codes, key=lambda j: len(codes[j]))]
    check_levels(sum(map(len, codes.values())), largest.name)
    return codes


def check_levels(n_levels: int, name: str) -> None:
    """Raise if there are too many labels, of which column `name` has the most."""
    if n_levels > MAX_LEVELS:
        raise ValueError(
            f"Column {name} of X has too many labels: a table may have at most "
            f"{MAX_LEVELS} labels in all. Drop it if it holds identifiers or free "
            "text, or merge its rare labels."
        )


def _codes(categories: list[int], batch: Batch) -> Codes:
    """Return the codes that occur, or enough of them to show that they are too many."""
    columns = {j: batch.X[:, j] for j in categories}
    return {j: np.unique(x[~np.isnan(x)])[: MAX_LEVELS + 1] for j, x in columns.items()}


def _merge_codes(first: Codes, second: Codes) -> Codes:
    return {j: np.union1d(first[j], second[j])[: MAX_LEVELS + 1] for j in first}


def _evidence(
    X: FloatArray, counts: FloatArray, sample: Batch, steps: FloatArray
) -> tuple[float, np.ndarray]:
    """Return the effective size, and which distinct rows have independent copies."""
    if counts.max() <= 1:
        return float(len(X)), np.zeros(len(X), dtype=bool)
    size = Schema(sample.X, sample.weights.frequencies, resolution=steps).effective_size
    recurs = weigh_evidence(np.nan_to_num(X, nan=np.inf), counts, steps).recurs
    return min(size, _MOST_EVIDENCE), recurs


def _values(x: FloatArray, weights: FloatArray, given: Given) -> Values:
    seen, period = ~np.isnan(x), given.declared.period
    if not seen.any():
        if not (known := given.known).size:
            raise ValueError(
                f"Column {given.name} of X has only missing values. Drop it."
            )
        return _values(known, np.ones(len(known)), given)
    x = x[seen] % period if period else x[seen]
    is_even = weights.min() == weights.max()  # then a plain sort will do
    values, counts = distinct_values(x, None if is_even else weights[seen])
    if np.abs(values[[0, -1]]).max() > MAX_MAGNITUDE:
        raise ValueError(
            f"Column {given.name} of X must stay within {MAX_MAGNITUDE:g}: rescale it."
        )
    return Values(values, counts * weights[0] if is_even else counts)


def _rounding(x: FloatArray, counts: FloatArray, given: Given) -> Rounding:
    step = given.resolution
    if step is None and given.declared.kind == "count":
        step = 1.0
    return Rounding.find(_values(x, counts, given), step)


def _turn(x: FloatArray, period: float) -> float:
    """Return the start of the turn that holds the angles, or else of their first."""
    low, high = np.fmin.reduce(x), np.fmax.reduce(x)
    usual = (s for s in (0.0, -period / 2) if s <= low and high < s + period)
    return next(usual, float(np.nan_to_num(low)))


def _describe_angle(
    values: Values, period: float, cell: float, masses: FloatArray
) -> tuple[Column, Maps]:
    """Return an angle, with a map in the views that give some of its values a mass."""
    if not cell:
        return Column(period=period), Maps()
    first = float(values.values[0] % cell)
    ends = first, first + period - cell
    column = Column(period=period, extent=ends, reach=ends)
    start = first - cell / 2
    values = Values(*distinct_values(into_turn(values[0], start, period), values[1]))
    maps = fit_maps(values, cell, np.unique(into_turn(masses, start, period)), column)
    useful = (m if m and (m.masses.size or m.heaps.size) else None for m in maps[:-1])
    return column, Maps(*useful)


def _describe(
    x: FloatArray,
    weights: FloatArray,
    given: Given,
    rounding: Rounding,
    codes: FloatArray | None,
) -> Found:
    values, declared = _values(x, weights, given), given.declared
    if codes is not None:
        if given.is_suspect:
            refuse_identifiers(values.counts, given.name)
        levels = codes if given.labels is None else given.labels[codes.astype(np.intp)]
        return Found(Column(levels), declared, Rounding(), levels)
    masses = unsmoothed_values(values)
    needs_cell = (
        masses.size > 0
        or len(values.values) < np.count_nonzero(~np.isnan(x))
        or values.values[0] == declared.bounds[0]
        or values.values[-1] == declared.bounds[1]
    )
    cell = cell_width(values, rounding, masses, bool(needs_cell))
    examples = values.quantiles(np.linspace(0.05, 0.95, 10))
    if declared.period:
        cell = min(cell, declared.period / 2)
        column, maps = _describe_angle(values, declared.period, cell, masses)
        rounding = rounding._replace(turn=_turn(x, declared.period))
        return Found(column, declared, rounding, examples, cell, maps)
    column, kind = describe_numbers(values, declared, rounding, cell, given.name)
    maps = fit_maps(values, cell, masses, column)
    return Found(column, declared._replace(kind=kind), rounding, examples, cell, maps)
