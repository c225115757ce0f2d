"""One column of a table, given the other cells of each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import vonmises

from .._native.bessel import bessel_functions
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray
from ._batches import Batch, MappedBatch, NormalBatch, choose, hermite_rule, normalise
from ._roots import find_quantiles
from ._table_columns import NumberMap, cell_of
from ._table_view import FULL_TURN, ViewMixture

# The quadrature rule for a component, by the least and the most share that it has of a
# row. Few nodes will do, as their errors cancel over the many components.
_RULES = (1e-6, 1e-3, ([-1, 1], [0.5, 0.5])), (1e-3, np.inf, hermite_rule(0))
_TABLE_SIZE = 8192
_CLOSE = 1e-9  # to a quantile's level; the last digits of a steep cdf take long to find


class TableBatch(Batch):
    """The shares of the components in each row."""

    def __init__(
        self,
        parts: Sequence[ViewMixture],
        has_tail: bool,
        X: FloatArray,
        j: int,
        workers: Workers,
    ) -> None:
        self._parts, self._j, self._workers = parts, j, workers
        self._column = parts[0].view.columns[j]
        logs, self._shares, self._means, self._variances = zip(
            *(part.condition(X, j, workers) for part in parts), strict=True
        )
        self.log_marginal, weights = normalise(np.column_stack(logs))
        self._weights = weights.T
        # The weights of the parts in a moment, which leaves the tail out.
        self._typical = normalise(np.column_stack(logs[: len(logs) - has_tail]))[1].T

    def _levels(self, i: int) -> FloatArray:
        """Return each row's probabilities of the column's levels, in one part."""
        part = self._parts[i]
        return self._shares[i] @ part.parameters["tables"][:, part.view.levels[self._j]]


class LabelBatch(TableBatch):
    """A category, whose labels are in the order of their codes."""

    has_atoms = True

    @cached_property
    def _masses(self) -> FloatArray:
        parts = enumerate(self._weights)
        return np.sum(
            [weight[:, None] * self._levels(i) for i, weight in parts], axis=0
        )

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        is_above = np.arange(self._masses.shape[1]) > y[:, None]
        return np.sum(self._masses[rows], axis=1, where=is_above == upper)

    def mean(self) -> FloatArray:
        return self._masses.argmax(axis=1).astype(np.float64)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        return self.mean(), np.ones(len(self._masses))

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        below = self._masses[:, :-1].cumsum(axis=1)[rows] < q[:, None]
        return below.sum(axis=1, dtype=np.float64)

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        return choose(self._masses, rows, rng).astype(np.float64)

    def tail_probability(self, y: FloatArray) -> FloatArray:
        """Return the mass of the labels that are no likelier than each row's."""
        masses = self._masses
        unseen = masses.min(axis=1, initial=math.exp(self._column.log_novelty))
        own = np.column_stack([masses, unseen])[np.arange(len(y)), y.astype(np.intp)]
        return np.maximum(np.sum(masses, axis=1, where=masses <= own[:, None]), own)


class AngleBatch(TableBatch):
    """An angle, whose distribution is a mixture of von Mises densities."""

    def _parameter(self, name: str) -> FloatArray:
        place = self._parts[0].view.angles.index(self._j)
        return np.concatenate([p.parameters[name][:, place] for p in self._parts])

    @cached_property
    def _chances(self) -> FloatArray:
        pairs = zip(self._weights, self._shares, strict=True)
        return np.hstack([weight[:, None] * shares for weight, shares in pairs])

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        directions, kappa = map(self._parameter, ("directions", "concentrations"))
        angles, kappa = y * (FULL_TURN / self._column.period), np.maximum(kappa, 1e-300)
        at_zero, below = vonmises.cdf(-directions, kappa), np.zeros(len(y))
        for block in blocks(len(y), len(kappa), 2**18):
            chances = self._chances[rows[block]]
            i, k = np.nonzero(chances > 1e-14)
            masses = (
                vonmises.cdf(angles[block][i] - directions[k], kappa[k]) - at_zero[k]
            )
            below[block] = np.bincount(i, chances[i, k] * masses, len(chances))
        return (1 - below if upper else below).clip(0, 1)

    def mean(self) -> FloatArray:
        lengths = bessel_functions(self._parameter("concentrations")).length
        resultants = self._chances @ (
            lengths * np.exp(1j * self._parameter("directions"))
        )
        return self._in_units(np.angle(resultants))

    def guess(self) -> tuple[FloatArray, FloatArray]:
        half = np.full(len(self.log_marginal), self._column.period / 2)
        return half, half / 4

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        chosen = choose(self._chances, rows, rng)
        directions, kappa = map(self._parameter, ("directions", "concentrations"))
        return self._in_units(rng.vonmises(directions[chosen], kappa[chosen]))

    def _in_units(self, radians: Any) -> FloatArray:
        return radians / FULL_TURN % 1 * self._column.period % self._column.period


class _Piece(NamedTuple):
    """One part's probabilities of its point masses, and its Gaussians for the rest."""

    mapping: NumberMap
    masses: FloatArray
    normals: NormalBatch | None


class NumberBatch(TableBatch):
    """A number. All the mass in the cell of a count or a heap belongs to its value."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        self._pieces = list(map(self._piece, range(len(self._parts))))
        self._cell = self._pieces[0].mapping.cell
        self._atoms = atoms_of(self._parts, self._j)
        self.has_atoms = self._column.is_count or self._atoms.size > 0

    def _piece(self, i: int) -> _Piece:
        part, shares = self._parts[i], self._shares[i]
        mapping, masses = part.view.maps[self._j], np.empty((len(shares), 0))
        if mapping.masses.size:
            masses = self._levels(i)[:, : len(mapping.masses)]
            shares = (
                shares * part.parameters["tables"][:, part.view.levels[self._j]][:, -1]
            )
        if mapping.is_discrete:
            return _Piece(mapping, masses, None)
        moments = self._means[i], np.sqrt(self._variances[i])
        normals = NormalBatch(self.log_marginal, shares, *moments, self._workers)
        return _Piece(mapping, masses, normals)

    def _smooth_tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        """Return the tail of the density, in which each mass fills its cell."""
        total = np.zeros(len(y))
        for weight, (mapping, masses, normals) in zip(
            self._weights, self._pieces, strict=True
        ):
            if normals is not None:
                total += weight[rows] * normals.tail(mapping.forward(y)[0], upper, rows)
            if masses.size:
                with np.errstate(over="ignore"):
                    depths = (y[:, None] - mapping.masses) / self._cell
                shares = np.clip(0.5 - depths if upper else 0.5 + depths, 0, 1)
                total += weight[rows] * np.einsum("ij,ij->i", shares, masses[rows])
        return total

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        edges, (low, high) = y, self._column.reach
        if self._column.is_count:
            edges = np.floor(y) + 0.5
        elif self._atoms.size:
            atoms = self._snap(y)
            in_cell = cell_of(y, self._atoms, self._cell) < len(self._atoms)
            edges = atoms + in_cell * np.where(y >= atoms, 0.5, -0.5) * self._cell
        masses = self._smooth_tail(edges, upper, rows)
        return np.where(y >= high, 1.0 - upper, np.where(y < low, upper, masses))

    def _snap(self, y: FloatArray) -> FloatArray:
        if self._column.is_count:
            return np.ceil(y - 0.5) + 0.0
        return NumberMap(self._cell, heaps=self._atoms).snap(y)

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        def tail(y: FloatArray, upper: bool, i: IndexArray) -> FloatArray:
            masses, wanted = self._smooth_tail(y, upper, rows[i]), abs(upper - q[i])
            return np.where(abs(masses - wanted) < _CLOSE * wanted, wanted, masses)

        centre, width = self.guess()
        found = find_quantiles(tail, q, centre[rows], width[rows], False)
        return self._snap(found).clip(*self._column.reach)

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        draws, chosen = np.empty(len(rows)), choose(self._weights.T, rows, rng)
        for i, (mapping, masses, normals) in enumerate(self._pieces):
            own = np.flatnonzero(chosen == i)
            rest = [] if normals is None else [normals.shares.sum(axis=1)]
            levels = choose(np.column_stack([masses, *rest]), rows[own], rng)
            is_mass = levels < len(mapping.masses)
            draws[own[is_mass]] = mapping.masses[levels[is_mass]]
            if normals is not None:
                x = mapping.inverse(normals.draw(rows[own[~is_mass]], rng))
                draws[own[~is_mass]] = self._column.confine(mapping.snap(x))
        return draws

    def guess(self) -> tuple[FloatArray, FloatArray]:
        n_rows, leaders = len(self.log_marginal), self._weights.argmax(axis=0)
        centre, width = np.empty(n_rows), np.full(n_rows, self._cell)
        for i, (mapping, masses, normals) in enumerate(self._pieces):
            own = leaders == i
            if normals is None:
                centre[own] = (masses @ mapping.masses)[own]
            elif own.any():
                shares = normals.shares[own] + 1e-300
                shares /= shares.sum(axis=1, keepdims=True)
                moments = normals.means[own], normals.deviations[own]
                unit = NormalBatch(self.log_marginal[own], shares, *moments)
                mapped = MappedBatch(unit, np.positive, mapping.inverse)
                centre[own], width[own] = mapped.guess()
        return centre, width

    def moment(self, power: int, origin: float = 0.0) -> FloatArray:
        """Return each row's mean of a power of the distance from `origin`."""
        total, pruned = np.zeros((2, len(self.log_marginal)))
        for weight, (mapping, masses, normals) in zip(
            self._typical, self._pieces, strict=False
        ):
            total += weight * (masses @ (mapping.masses - origin) ** power)
            if normals is None:
                continue
            shares = weight[:, None] * normals.shares
            pruned += shares.sum(axis=1, where=shares <= _RULES[0][0])
            inverse = _Tabulated(mapping)
            for least, most, rule in _RULES:
                used = np.flatnonzero((shares > least) & (shares <= most))
                means, deviations = (
                    normals.means.take(used),
                    normals.deviations.take(used),
                )
                terms = np.zeros(len(used))
                for node, mass in zip(*rule, strict=True):
                    x = inverse(means + node * deviations).clip(*self._column.reach)
                    terms += mass * (x - origin) ** power
                terms *= shares.take(used)
                total += np.bincount(used // shares.shape[1], terms, len(total))
        return total / (1 - pruned)

    def mean(self) -> FloatArray:
        return self.moment(1).clip(*self._column.reach)


class _Tabulated:
    """The inverse of a map that is straight far out, read from an even table."""

    def __init__(self, mapping: NumberMap) -> None:
        ends: Any = (
            mapping.forward(np.array(mapping.curve))[0]
            if mapping.link[0] == "asinh"
            else []
        )
        marks = np.concatenate([[-8, 8], mapping.targets, np.clip(ends, -99, 99)])
        self._start, stop = marks.min() - 1, marks.max() + 1
        self._scale = _TABLE_SIZE / (stop - self._start)
        self._values = mapping.inverse(np.linspace(self._start, stop, _TABLE_SIZE + 1))
        self._slopes = np.diff(self._values)

    def __call__(self, y: FloatArray) -> FloatArray:
        places = (y - self._start) * self._scale
        cells = places.clip(0, _TABLE_SIZE - 1).astype(np.intp)
        return self._values.take(cells) + (places - cells) * self._slopes.take(cells)


def atoms_of(parts: Sequence[ViewMixture], j: int) -> FloatArray:
    """Return the values of a numeric column that any part draws exactly."""
    maps = [part.view.maps[j] for part in parts]
    return np.unique(np.concatenate([x for m in maps for x in (m.masses, m.heaps)]))
