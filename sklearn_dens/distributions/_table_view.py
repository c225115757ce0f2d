"""One way to see a table's rows, and a mixture of components that see them so.

A component is a product: a Gaussian over the mapped numbers, a von Mises density for
each angle, and a table of probabilities for each category. A point mass is a level of
such a table, and its cell is a gap in the Gaussian. An angle that piles up on some
values may be seen as a number within its turn.

A map takes the whole extent of its column to the whole line, so no mass is lost at an
end. A draw comes from the Gaussian, and is mapped back and rounded. So a count or a
rating scores the Gaussian's mass in its cell.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._data.sphere import TURN
from .._native.bessel import bessel_functions
from .._native.gaps import Cells, MixtureLoops
from .._native.gaussian import cholesky_and_inverse
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray
from ._batches import choose
from ._maps import EVERYWHERE
from ._table_columns import Column, NumberMap, into_turn, snap

LOG_ROOT_TURN = math.log(TURN) / 2
PARAMETERS = (
    "log_weights",
    "means",
    "root",
    "directions",
    "concentrations",
    "tables",
)
BLOCK_VALUES = 2**20  # are encoded at once; fewer would spend the time in Python
# In deviations. The edges of a narrower cell lose its mass, and its density will do.
_NARROWEST_CELL = 1e-7

Moments = tuple[FloatArray, FloatArray]  # means and deviations


class Encoded(NamedTuple):
    """Rows for `MixtureLoops`, their cells, and what to add to their log densities."""

    rows: FloatArray
    cells: Cells
    offset: FloatArray

    def take(self, chosen: IndexArray) -> Encoded:
        """Return some of the rows."""
        cells = Cells(self.cells.columns, self.cells.edges[chosen])
        return Encoded(self.rows[chosen], cells, self.offset[chosen])


class View:
    """Columns, with a map for each that holds numbers and None for the others.

    Attributes
    ----------
    numbers, angles : list of int
        The columns of the Gaussian, and of the von Mises densities.
    levels : dict of int to slice
        The columns that have a table, and where it is among all the tables.
    """

    def __init__(
        self, columns: Sequence[Column], maps: Sequence[NumberMap | None]
    ) -> None:
        self.columns = tuple(columns)
        self.maps = {j: each for j, each in enumerate(maps) if each is not None}
        self.numbers = [j for j, each in self.maps.items() if not each.is_discrete]
        self.angles = [j for j, c in enumerate(columns) if c.period and not maps[j]]
        self.periods = np.array([columns[j].period for j in self.angles])
        self.levels: dict[int, slice] = {}
        self.n_levels = 0
        for j, column in enumerate(columns):
            labels = () if column.levels is None else column.levels
            if size := self.maps[j].n_levels if j in self.maps else len(labels):
                self.levels[j] = slice(self.n_levels, self.n_levels + size)
                self.n_levels += size

    def has_atoms(self, j: int) -> bool:
        """Return whether a Gaussian column's draws are rounded."""
        return self.columns[j].is_count or self.maps[j].heaps.size > 0

    def record(self, j: int, y: FloatArray) -> FloatArray:
        """Return the cells that a Gaussian column's values stand for."""
        column, mapping = self.columns[j], self.maps[j]
        x = mapping.inverse(y)
        x = x.round() if column.is_count else snap(x, mapping.heaps, mapping.cell)
        return x.clip(*column.reach) + 0.0  # never -0

    def encode(self, X: FloatArray, widths: Sequence[int] = ()) -> Encoded:
        """Return rows as the components see them.

        A row holds the mapped numbers; a cosine, a sine and a 1 for each angle; the
        squared width of the mapped cell in each column of `widths`; and the levels.
        """
        features, squares, indices = [], [], []
        numbers: list[FloatArray] = []
        edges: dict[int, FloatArray] = {}
        n_features, offset = 3 * len(self.angles) + len(widths), np.zeros(len(X))
        for j, column in enumerate(self.columns):
            x = np.ascontiguousarray(X[:, j])
            level: Any = x
            seen = ~np.isnan(x)
            if j in self.angles:
                angle = np.fmod(x, column.period) * (TURN / column.period)
                features += [*np.nan_to_num([np.cos(angle), np.sin(angle)]), seen]
            elif column.levels is not None:
                offset += column.log_novelty * (x == len(column.levels))
            else:
                mapped = _encode_numbers(x, column, self.maps[j])
                offset += np.where(seen, mapped.offset, 0)
                level = mapped.level
                if mapped.edges is not None:
                    edges[len(numbers)] = mapped.edges
                if j in self.numbers:
                    numbers.append(mapped.y)
                if j in widths:
                    width = np.exp(mapped.log_slope + math.log(self.maps[j].cell))
                    usual = np.isfinite(mapped.y)
                    typical = width[usual].mean() if usual.any() else 0
                    squares.append(np.where(usual, width, typical) ** 2)
            if place := self.levels.get(j):
                known = seen & (level >= 0) & (level < place.stop - place.start)
                level = np.where(known, level + place.start, self.n_levels)
                indices.append(level + n_features)
        rows = np.array(numbers + features + squares + indices, dtype=np.float64)
        stacked = np.reshape([*edges.values()], (len(edges), len(X), 2)).swapaxes(0, 1)
        cells = Cells(np.array([*edges], np.intp), np.ascontiguousarray(stacked))
        return Encoded(np.ascontiguousarray(rows.T), cells, offset)

    def loops(self, parameters: dict[str, Any], n_widths: int = 0) -> MixtureLoops:
        """Prepare components, whose "whitening" is the inverse of their "root"."""
        whitening, kappa = parameters["whitening"], parameters["concentrations"]
        constants = np.log(whitening.diagonal(axis1=1, axis2=2)).sum(axis=1)
        constants += parameters["log_weights"] - len(self.numbers) * LOG_ROOT_TURN
        first, n_features = 3 * len(self.angles), 3 * len(self.angles) + n_widths
        terms = np.zeros((len(constants), n_features + self.n_levels + 1))
        np.log(parameters["tables"], out=terms[:, n_features:-1])
        if self.angles:
            log_scaled = bessel_functions(kappa).log_scaled
            terms[:, 0:first:3] = kappa * np.cos(parameters["directions"])
            terms[:, 1:first:3] = kappa * np.sin(parameters["directions"])
            terms[:, 2:first:3] = -kappa - log_scaled - np.log(self.periods)
        return MixtureLoops(
            constants, parameters["means"], whitening, terms, n_features
        )


def from_radians(radians: Any, period: Any) -> FloatArray:
    """Return angles in their own units, from 0 up to but not at the `period`."""
    return radians / TURN % 1 * period % period


class _Mapped(NamedTuple):
    """One column's part of `Encoded`; `y` is NaN at a point mass."""

    y: FloatArray
    log_slope: FloatArray
    level: IndexArray | None
    edges: FloatArray | None
    offset: FloatArray


def _encode_numbers(given: FloatArray, column: Column, mapping: NumberMap) -> _Mapped:
    x, level, edges, half = given, None, None, mapping.cell / 2
    low, high = column.extent[0] - half, column.extent[1] + half
    if column.period:
        x = into_turn(x, low, column.period)
    below, above = x < low, x > high
    if any_beyond := not column.period and np.any(below | above):
        x = np.select([below, above], column.extremes, x)
    y, log_slope = mapping.forward(x)
    offset = log_slope.copy()
    log_cell = math.log(mapping.cell) if mapping.cell else 0.0
    if mapping.is_discrete:  # any other value is as new as an unseen label
        offset += column.log_novelty - y * y / 2 - LOG_ROOT_TURN
    if mapping.masses.size:
        level = mapping.level_of(x)
        is_mass = level < len(mapping.masses)
        y[is_mass], offset[is_mass] = np.nan, -log_cell
    if mapping.is_coarse or any_beyond:
        edges = mapping.edges(x[:, None] + [-half, half])
        edges[below, 0], edges[above, 1] = -np.inf, np.inf
        is_wide = edges[:, 0] + _NARROWEST_CELL < edges[:, 1]
        has_cell = is_wide & ~np.isnan(y) & (mapping.is_coarse | below | above)
        edges[~has_cell], offset[has_cell] = np.nan, -log_cell
    if mapping.is_discrete:  # the masses give up what the other values get
        offset -= math.log1p(math.exp(column.log_novelty))
    if column.extent != EVERYWHERE and not column.period:
        offset += _loans(given, x, column, mapping.cell)
    if column.bounds != EVERYWHERE:
        offset[(given < column.bounds[0]) | (given > column.bounds[1])] = -np.inf
    return _Mapped(y, log_slope, level, edges, offset)


def _loans(
    x: FloatArray, taken_for: FloatArray, column: Column, cell: float
) -> FloatArray:
    """Return the log share of an extreme's mass that it keeps, or lends to each x.

    The loan is spread as in a Lomax distribution. An extreme that is not at the end of
    the extent has too little mass to miss it.
    """
    logs, lent = np.zeros(len(x)), column.log_novelty
    for end, bound in zip(column.extent, column.bounds, strict=True):
        if end != bound and end in column.extremes:
            logs[np.abs(taken_for - end) < cell / 2] = -math.log1p(math.exp(lent))
    beyond = np.flatnonzero(np.abs(x - taken_for) > 0)
    distances = np.abs(x[beyond] - taken_for[beyond]) + column.scale
    lent += math.log(column.scale) + math.log(cell or 1)
    logs[beyond] += lent - np.log(distances) - np.log(distances - cell)
    return logs


class ViewMixture:
    """Components of one `View`. Their weights may add up to less than 1."""

    def __init__(self, view: View, parameters: Mapping[str, Any]) -> None:
        self.view = view
        self.parameters = {name: parameters[name] for name in PARAMETERS}
        self.n_components = len(parameters["log_weights"])
        d, n_angles = len(view.numbers), len(view.angles)
        shapes = (), (d,), (d, d), (n_angles,), (n_angles,), (view.n_levels,)
        for name, shape in zip(PARAMETERS, shapes, strict=True):
            if np.shape(parameters[name]) != (self.n_components, *shape):
                raise ValueError(
                    f"A part's {name!r} must have shape {(self.n_components, *shape)}, "
                    f"got {np.shape(parameters[name])}."
                )

    @cached_property
    def _covariances(self) -> FloatArray:
        root = self.parameters["root"]
        return root @ root.swapaxes(1, 2)

    @cached_property
    def _loops(self) -> MixtureLoops:
        whitening = np.tril(np.linalg.inv(self.parameters["root"]))
        return self.view.loops({**self.parameters, "whitening": whitening})

    def log_density(
        self, X: FloatArray, workers: Workers, shares: FloatArray | None = None
    ) -> FloatArray:
        """Score each row's observed cells; fill `shares` with responsibilities."""
        rows, cells, offset = self.view.encode(X)
        return self._loops.log_density(rows, workers, shares, cells) + offset

    def condition(
        self, X: FloatArray, j: int, workers: Workers
    ) -> tuple[FloatArray, FloatArray, Moments | None]:
        """Condition a column of gaps on the other cells of each row.

        Return their log density and the responsibilities. For a Gaussian column, also
        the mean and the deviation of each component's draws.
        """
        if j not in self.view.numbers:
            shares = np.empty((len(X), self.n_components))
            return self.log_density(X, workers, shares), shares, None
        (rows, cells, offset), i = self.view.encode(X), self.view.numbers.index(j)
        found = self._loops.conditional(rows, i, workers, cells)
        logs, shares, means, variances = found
        return logs + offset, shares, (means, np.sqrt(variances, out=variances))

    def table_of(self, j: int) -> FloatArray:
        """Return each component's probabilities of a column's levels."""
        return self.parameters["tables"][:, self.view.levels[j]]

    def restrict(self, kept: list[int]) -> dict[str, Any]:
        """Return the parameters of some columns."""
        view, parameters = self.view, self.parameters
        numbers = [view.numbers.index(j) for j in kept if j in view.numbers]
        angles = [view.angles.index(j) for j in kept if j in view.angles]
        levels = np.r_[(slice(0), *(view.levels[j] for j in kept if j in view.levels))]
        # Going through a factor keeps the digits that the matrix would round away.
        upper: Any = np.linalg.qr(
            parameters["root"][:, numbers].swapaxes(1, 2), mode="r"
        )
        signs = np.sign(upper.diagonal(axis1=1, axis2=2))
        return {
            "log_weights": parameters["log_weights"],
            "means": parameters["means"][:, numbers],
            "root": upper.swapaxes(1, 2) * signs[:, None],
            "directions": parameters["directions"][:, angles],
            "concentrations": parameters["concentrations"][:, angles],
            "tables": parameters["tables"][:, levels],
        }

    def fill(
        self, X: FloatArray, chosen: IndexArray, rng: np.random.Generator
    ) -> FloatArray:
        """Draw each row's gaps from its `chosen` component, given its other cells."""
        view, parameters = self.view, self.parameters
        draws, mapped = np.empty(X.shape), self._fill_gaussian(X, chosen, rng)
        for j, y in zip(view.numbers, mapped.T, strict=True):
            draws[:, j] = view.record(j, y)
        if view.angles:
            angles = rng.vonmises(
                parameters["directions"][chosen], parameters["concentrations"][chosen]
            )
            draws[:, view.angles] = from_radians(angles, view.periods)
        for j in view.levels:
            level = choose(self.table_of(j), chosen, rng)
            if j not in view.maps:
                draws[:, j] = level
                continue
            masses = view.maps[j].masses
            is_mass = level < len(masses)
            draws[is_mass, j] = masses[level[is_mass]]
        return np.where(np.isnan(X), draws, X)

    def _fill_gaussian(
        self, X: FloatArray, chosen: IndexArray, rng: np.random.Generator
    ) -> FloatArray:
        d, parameters = len(self.view.numbers), self.parameters
        y = rng.standard_normal((len(X), d))
        encoded = None if np.isnan(X).all() else self.view.encode(X)
        order = np.argsort(chosen, kind="stable")
        for block in blocks(len(X), 8 * d * d + 1):
            own = order[block]
            errors = parameters["root"][chosen[own]] @ y[own, :, None]
            y[own] = parameters["means"][chosen[own]] + errors[..., 0]
            if encoded:  # a free draw, plus its regression on what it misses
                rows, cells, _ = encoded.take(own)
                known, variances = self._loops.locate(rows, cells, chosen[own])
                known += np.sqrt(variances) * rng.standard_normal(known.shape)
                y[own] += self._regress(known - y[own], chosen[own])
        return y

    def _regress(self, offsets: FloatArray, chosen: IndexArray) -> FloatArray:
        """Return ``C[:, seen] inv(C[seen, seen]) offsets[seen]``, a component a row."""
        gaps = np.isnan(offsets)
        # A run of rows with the same component and the same gaps shares the factor.
        is_new = np.diff(np.column_stack([chosen, gaps]), axis=0, prepend=-1).any(
            axis=1
        )
        seen, runs = ~gaps[is_new, :, None], is_new.cumsum() - 1
        across = self._covariances[chosen[is_new]] * seen.swapaxes(1, 2)
        block = across * seen + np.eye(offsets.shape[1]) * ~seen
        whitening = cholesky_and_inverse(block)[1]
        whitened = whitening[runs] @ np.where(gaps, 0, offsets)[..., None]
        return ((across @ whitening.swapaxes(1, 2))[runs] @ whitened)[..., 0]
