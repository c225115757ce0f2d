"""One column of a table, given the other cells of each row."""

from __future__ import annotations

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import vonmises

from .._data.sphere import TURN
from .._native.bessel import bessel_functions
from .._native.threads import Workers, blocks
from .._typing import FloatArray, Function, IndexArray
from ._batches import (
    Batch,
    MappedBatch,
    NormalBatch,
    choose,
    hermite_rule,
    normalise,
)
from ._maps import EVERYWHERE
from ._roots import find_quantiles
from ._table_columns import NumberMap, broken_line, cell_of, snap
from ._table_view import Moments, ViewMixture, from_radians

# The quadrature rule for a component, by the least and the most share that it has of a
# row. Few nodes will do, as their errors cancel over the many components.
_RULES = (1e-6, 1e-3, ([-1, 1], [0.5, 0.5])), (1e-3, np.inf, hermite_rule(0))
_NEGLIGIBLE = 1e-14  # a share of a row, for which no von Mises cdf is worth its time
_TABLE_SIZE = 8192  # steps, at which a function of the mapped values is known
_FEW_VALUES = 32  # a mean over so few is summed, as their cells may be wide and uneven
_MASS_ROOM = 0.25  # in deviations: about what a tenth of the rows take up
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
        logs, self._shares, self._moments = zip(
            *(part.condition(X, j, workers) for part in parts), strict=True
        )
        self.log_marginal, weights = normalise(np.column_stack(logs))
        self._weights = weights.T
        # The weights of the parts in a moment, which leaves the tail out.
        self._typical = normalise(np.column_stack(logs[: len(logs) - has_tail]))[1].T


class LabelBatch(TableBatch):
    """A category, whose labels are in the order of their codes."""

    has_atoms = True

    @cached_property
    def _masses(self) -> FloatArray:
        found = zip(self._parts, self._weights, self._shares, strict=True)
        return np.sum(
            [
                weight[:, None] * (shares @ part.table_of(self._j))
                for part, weight, shares in found
            ],
            axis=0,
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


class _Directions:
    """One part's von Mises densities of an angle."""

    def __init__(self, part: ViewMixture, j: int, shares: FloatArray) -> None:
        place, self._period = part.view.angles.index(j), part.view.columns[j].period
        self._shares, self._directions = shares, part.parameters["directions"][:, place]
        self._kappa = np.maximum(part.parameters["concentrations"][:, place], 1e-300)

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        angles = TURN * (y / self._period).clip(0, 1)
        at_zero, below = vonmises.cdf(-self._directions, self._kappa), np.zeros(len(y))
        for block in blocks(len(y), len(self._kappa), 2**18):
            shares = self._shares[rows[block]]
            i, k = np.nonzero(shares > _NEGLIGIBLE)
            arcs = angles[block][i] - self._directions[k]
            masses = vonmises.cdf(arcs, self._kappa[k]) - at_zero[k]
            below[block] = np.bincount(i, shares[i, k] * masses, len(shares))
        return (1 - below if upper else below).clip(0, 1)

    def resultant(self) -> np.ndarray:
        lengths = bessel_functions(self._kappa).length
        return self._shares @ (lengths * np.exp(1j * self._directions))

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        chosen = choose(self._shares, rows, rng)
        radians = rng.vonmises(self._directions[chosen], self._kappa[chosen])
        return from_radians(radians, self._period)


class _Numbers:
    """One part's point masses of a number, and its Gaussians for the other values."""

    def __init__(
        self,
        part: ViewMixture,
        j: int,
        shares: FloatArray,
        moments: Moments | None,
        workers: Workers,
    ) -> None:
        self._view, self._j, self._map = part.view, j, part.view.maps[j]
        self._masses, self._normals = np.empty((len(shares), 0)), None
        if self._map.masses.size:
            tables = part.table_of(j)
            self._masses = shares @ tables[:, : len(self._map.masses)]
            shares = shares * tables[:, -1]
        if moments is not None:
            self._rest = shares.sum(axis=1)
            self._normals = NormalBatch(self._rest, shares, *moments, workers)

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        """Return the tail before any rounding, in which a mass fills its cell."""
        total = np.zeros(len(y))
        if self._normals:
            total += self._normals.tail(self._map.edges(y), upper, rows)
        if self._masses.size:
            with np.errstate(over="ignore"):
                depths = (y[:, None] - self._map.masses) / self._map.cell
            shares = np.clip(0.5 - depths if upper else 0.5 + depths, 0, 1)
            total += np.einsum("ij,ij->i", shares, self._masses[rows])
        return total

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        rest = [self._rest] if self._normals else []
        levels = choose(np.column_stack([self._masses, *rest]), rows, rng)
        draws = np.append(self._map.masses, np.nan)[levels]
        if self._normals:
            others = np.isnan(draws)
            y = self._normals.draw(rows[others], rng)
            draws[others] = self._view.record(self._j, y)
        return draws

    def guess(self, rows: np.ndarray) -> tuple[FloatArray, Any]:
        """Return a rough centre and width of some rows."""
        if not (normals := self._normals):
            return self._masses[rows] @ self._map.masses, self._map.cell
        shares = normals.shares[rows] + 1e-300
        shares /= shares.sum(axis=1, keepdims=True)
        moments = normals.means[rows], normals.deviations[rows]
        unit = NormalBatch(self._rest[rows], shares, *moments)
        return MappedBatch(unit, np.positive, self._map.inverse).guess()

    def resultant(self) -> np.ndarray:
        unit, ones = TURN / self._view.columns[self._j].period, np.ones(1)
        cos = self.expect(lambda x: np.cos(unit * x), ones)
        return cos + 1j * self.expect(lambda x: np.sin(unit * x), ones)

    def expect(self, function: Function, weights: FloatArray) -> FloatArray:
        """Return each row's mean of a function; its part has these `weights` in it."""
        total = self._masses @ function(self._map.masses)
        if not self._normals:
            return total
        grid = np.linspace(*_span(self._map), _TABLE_SIZE + 1)
        if self._view.has_atoms(self._j):
            values = np.unique(self._view.record(self._j, grid))
            if len(values) <= _FEW_VALUES:
                return total + self._sum(self._normals, function, values)
        return total + self._integrate(self._normals, function, grid, weights)

    def _sum(
        self, normals: NormalBatch, function: Function, values: FloatArray
    ) -> FloatArray:
        """Return the exact sum over the few `values` that the Gaussians round to."""
        rows, edges = np.meshgrid(
            np.arange(len(self._rest)), values[:-1] + self._map.cell / 2
        )
        above = normals.tail(self._map.edges(edges.ravel()), True, rows.ravel())
        heights = function(values)
        return heights[0] * self._rest + np.diff(heights) @ above.reshape(rows.shape)

    def _integrate(
        self,
        normals: NormalBatch,
        function: Function,
        grid: FloatArray,
        weights: FloatArray,
    ) -> FloatArray:
        """Integrate, with the inverse map as a broken line through an even `grid`."""
        table = self._map.inverse(grid)
        scale, slopes = _TABLE_SIZE / (grid[-1] - grid[0]), np.diff(table)
        shares = weights[:, None] * normals.shares
        total, counted = np.zeros((2, len(shares)))
        for least, most, rule in _RULES:
            used = np.flatnonzero((shares > least) & (shares <= most))
            centres = (normals.means.take(used) - grid[0]) * scale
            deviations, terms = normals.deviations.take(used) * scale, 0
            for node, mass in zip(*rule, strict=True):
                places = centres + node * deviations
                cells = places.clip(0, _TABLE_SIZE - 1).astype(np.intp)
                x = table.take(cells) + (places - cells) * slopes.take(cells)
                terms += mass * function(x)
            rows, own = used // shares.shape[1], normals.shares.take(used)
            total += np.bincount(rows, own * terms, len(total))
            counted += np.bincount(rows, own, len(total))
        # Those left out are taken to be like the rest, or like the middle of the data.
        middle = function(np.interp([0], grid, table))
        return self._rest * (total + 1e-300 * middle) / (counted + 1e-300)


def _span(mapping: NumberMap) -> tuple[float, float]:
    """Return the mapped values beyond which the map is straight."""
    marks = [-8, 8, *mapping.targets[:1], *mapping.targets[-1:]]
    if mapping.curve != EVERYWHERE:
        marks += [*mapping.forward(np.array(mapping.curve))[0].clip(-99, 99)]
    return min(marks) - 1, max(marks) + 1


def _evening(parts: Sequence[ViewMixture], j: int) -> tuple[FloatArray, FloatArray]:
    """Return the knots and heights of a broken line that evens out a column's heaps.

    Along it the cdf has few steep steps, which would slow the search for a quantile.
    """
    maps = [part.view.maps.get(j, NumberMap()) for part in parts]
    mapping = max(maps, key=lambda each: len(each.heaps) + len(each.masses))
    ends = mapping.masses - mapping.cell / 2, mapping.masses + mapping.cell / 2
    values = np.unique(np.hstack([mapping.inverse(mapping.targets), *ends]))
    if len(values) < 3:
        return np.zeros(1), np.zeros(1)
    n_below = (ends[0].searchsorted(values) + ends[1].searchsorted(values, "right")) / 2
    places = mapping.forward(values)[0] + _MASS_ROOM * n_below
    return values, np.interp(places, places[[0, -1]], values[[0, -1]])


class NumberBatch(TableBatch):
    """A number. All the mass in the cell of a count or a heap belongs to its value."""

    def __init__(self, *arguments: Any) -> None:
        super().__init__(*arguments)
        j, found = self._j, zip(self._parts, self._shares, self._moments, strict=True)
        self._pieces: list[Any] = [
            _Numbers(part, j, shares, moments, self._workers)
            if j in part.view.maps
            else _Directions(part, j, shares)
            for part, shares, moments in found
        ]
        self._atoms = Atoms.of(self._parts, j)
        self.has_atoms = self._column.is_count or self._atoms.values.size > 0

    def _smooth_tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        pairs = zip(self._weights, self._pieces, strict=True)
        tails = [weight[rows] * piece.tail(y, upper, rows) for weight, piece in pairs]
        return np.sum(tails, axis=0)

    def tail(self, y: FloatArray, upper: bool, rows: IndexArray) -> FloatArray:
        edges, (low, high) = y, self._column.support
        if self._column.is_count:
            edges = np.floor(y) + 0.5
        elif self.has_atoms:
            edges = self._atoms.edges(y)
        masses = self._smooth_tail(edges, upper, rows)
        return np.where(y >= high, 1.0 - upper, np.where(y < low, upper, masses))

    def _snap(self, y: FloatArray) -> FloatArray:
        if self._column.is_count:
            return np.ceil(y - 0.5) + 0.0
        return self._atoms.snap(y)

    def quantile(self, q: FloatArray, rows: IndexArray) -> FloatArray:
        values, places = _evening(self._parts, self._j)

        def tail(u: FloatArray, upper: bool, i: IndexArray) -> FloatArray:
            masses = self._smooth_tail(broken_line(u, places, values), upper, rows[i])
            wanted = abs(upper - q[i])
            return np.where(abs(masses - wanted) < _CLOSE * wanted, wanted, masses)

        centre, width = self.guess()
        around = centre + np.multiply.outer([-1, 0, 1], width)
        low, middle, high = broken_line(around, values, places)[:, rows]
        found = find_quantiles(tail, q, middle, high / 2 - low / 2, False)
        found = broken_line(found, places, values)
        return self._snap(found).clip(*self._column.support)

    def draw(self, rows: IndexArray, rng: np.random.Generator) -> FloatArray:
        draws, chosen = np.empty(len(rows)), choose(self._weights.T, rows, rng)
        for i, piece in enumerate(self._pieces):
            draws[chosen == i] = piece.draw(rows[chosen == i], rng)
        return self._snap(draws)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        leaders = self._weights.argmax(axis=0)
        centre, width = np.empty((2, len(leaders)))
        for i in np.unique(leaders):
            own = leaders == i
            centre[own], width[own] = self._pieces[i].guess(own)
        return centre, width

    def expect(self, function: Function) -> FloatArray:
        pairs = zip(self._typical, self._pieces, strict=False)
        return np.sum([w * piece.expect(function, w) for w, piece in pairs], axis=0)

    def mean(self) -> FloatArray:
        return self.expect(np.positive).clip(*self._column.reach)


class AngleBatch(NumberBatch):
    """An angle, which each part sees as a direction or as a number."""

    def mean(self) -> FloatArray:
        pairs = zip(self._weights, self._pieces, strict=True)
        resultants = sum(weight * piece.resultant() for weight, piece in pairs)
        return from_radians(np.angle(resultants), self._column.period)

    def guess(self) -> tuple[FloatArray, FloatArray]:
        half = np.full(len(self.log_marginal), self._column.period / 2)
        return half, half / 4


class Atoms(NamedTuple):
    """The values of a column that any part draws exactly, and the width of a cell."""

    values: FloatArray
    cell: float

    @classmethod
    def of(cls, parts: Sequence[ViewMixture], j: int) -> Atoms:
        """Collect the point masses and the heaps of a column."""
        maps = [part.view.maps[j] for part in parts if j in part.view.maps]
        values = [x for each in maps for x in (each.masses, each.heaps)]
        return cls(np.unique(np.hstack([[], *values])), maps[0].cell if maps else 0.0)

    def snap(self, x: FloatArray) -> FloatArray:
        """Move the values that are in the cell of an atom to it."""
        return snap(x, *self)

    def edges(self, x: FloatArray) -> FloatArray:
        """Move such values to the edge of the cell, on their side of the atom."""
        atoms, is_inside = self.snap(x), cell_of(x, *self) < len(self.values)
        return atoms + is_inside * np.where(x >= atoms, 0.5, -0.5) * self.cell
