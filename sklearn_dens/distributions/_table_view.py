"""One way to see a table's rows, and a mixture of components that see them so.

A component is a product: a Gaussian over the mapped numbers, a von Mises density for
each angle, and a table of probabilities for each category. A point mass is a level of
such a table, and its cell is a gap in the Gaussian. An angle that piles up on some
values may be seen as a number within its turn.

The Gaussian describes the numbers as they were recorded, and so includes the "noise"
that rounding to counts or heaps adds. A draw comes from the Gaussian without that
noise. It is reflected into the column's reach, mapped back, and rounded.
"""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from .._native.bessel import bessel_functions
from .._native.gaps import MixtureLoops
from .._native.gaussian import cholesky_and_inverse
from .._native.threads import Workers, blocks
from .._typing import FloatArray, IndexArray
from ._batches import choose
from ._maps import EVERYWHERE
from ._table_columns import Column, NumberMap, into_turn, snap

FULL_TURN = 2 * math.pi
LOG_ROOT_TURN = math.log(FULL_TURN) / 2
PARAMETERS = (
    "log_weights",
    "means",
    "root",
    "noise",
    "directions",
    "concentrations",
    "tables",
)
BLOCK_VALUES = 2**20  # are encoded at once; fewer would spend the time in Python
_FAR = 8.0  # deviations; what lies beyond so far a limit is clipped, and not reflected

Moments = tuple[FloatArray, FloatArray]  # means and deviations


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

    @cached_property
    def limits(self) -> dict[int, FloatArray]:
        """The mapped reach of each Gaussian column."""
        return {j: self.mapped(j, self.columns[j].reach) for j in self.numbers}

    def mapped(self, j: int, ends: tuple[float, float]) -> FloatArray:
        """Map the outer edges of two values' cells; far ones become infinite."""
        half = 0.5 if self.columns[j].is_count else self.maps[j].cell / 2
        edges = self.maps[j].forward(np.add(ends, [-half, half]))[0]
        return np.where(np.abs(edges) < _FAR, edges, EVERYWHERE)

    def has_atoms(self, j: int) -> bool:
        """Return whether a Gaussian column's draws are rounded."""
        return self.columns[j].is_count or self.maps[j].heaps.size > 0

    def unmap(self, j: int, y: FloatArray) -> FloatArray:
        """Reflect a Gaussian column's values into its limits, and map them back."""
        nearest = y.clip(*self.limits[j])
        return self.maps[j].inverse((2 * nearest - y).clip(*self.limits[j]))

    def record(self, j: int, y: FloatArray) -> FloatArray:
        """Return the cells that a Gaussian column's values stand for."""
        column, mapping, x = self.columns[j], self.maps[j], self.unmap(j, y)
        x = x.round() if column.is_count else snap(x, mapping.heaps, mapping.cell)
        return x.clip(*column.reach) + 0.0  # never -0

    def encode(
        self, X: FloatArray, widths: Sequence[int] = ()
    ) -> tuple[FloatArray, FloatArray]:
        """Return rows for `loops`, and what to add to their log densities.

        A row holds the mapped numbers; a cosine, a sine and a 1 for each angle; the
        squared width of the mapped cell in each column of `widths`; and the levels.
        """
        numbers, features, squares, indices = [], [], [], []
        n_features, offset = 3 * len(self.angles) + len(widths), np.zeros(len(X))
        for j, column in enumerate(self.columns):
            x = np.ascontiguousarray(X[:, j])
            level, seen = x, ~np.isnan(x)
            if j in self.angles:
                angle = np.fmod(x, column.period) * (FULL_TURN / column.period)
                features += [*np.nan_to_num([np.cos(angle), np.sin(angle)]), seen]
            elif column.levels is not None:
                offset += column.log_novelty * (x == len(column.levels))
            else:
                y, level, log_slope = _encode_numbers(x, column, self.maps[j])
                offset += np.where(seen, log_slope, 0)
                numbers += [] if self.maps[j].is_discrete else [y]
                if j in widths:
                    width = np.exp(log_slope + math.log(self.maps[j].cell))
                    usual = np.isfinite(y)
                    typical = width[usual].mean() if usual.any() else 0
                    squares.append(np.where(usual, width, typical) ** 2)
            if place := self.levels.get(j):
                known = seen & (level >= 0) & (level < place.stop - place.start)
                level = np.where(known, level + place.start, self.n_levels)
                indices.append(level + n_features)
        rows = np.array(numbers + features + squares + indices, dtype=np.float64)
        return np.ascontiguousarray(rows.T), offset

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
    return radians / FULL_TURN % 1 * period % period


def _encode_numbers(
    x: FloatArray, column: Column, mapping: NumberMap
) -> tuple[FloatArray, Any, FloatArray]:
    """Return the mapped values, their levels, and the log of the Jacobian."""
    low, high = column.extent[0] - mapping.cell / 2, column.extent[1] + mapping.cell / 2
    if column.period:
        x = into_turn(x, low, column.period)
    y, log_slope = mapping.forward(x)
    level = None
    if mapping.nodes.size:
        corrections = np.interp(y, mapping.nodes, mapping.corrections)
        log_slope += np.where((x < low) | (x > high), mapping.beyond, corrections)
    if mapping.is_discrete:  # any other value is as new as an unseen label
        log_slope += column.log_novelty - y * y / 2 - LOG_ROOT_TURN
    if mapping.masses.size:
        level = mapping.level_of(x)
        is_mass = level < len(mapping.masses)
        y[is_mass], log_slope[is_mass] = np.nan, -math.log(mapping.cell)
    if mapping.is_discrete:  # the masses give up what the other values get
        log_slope -= math.log1p(math.exp(column.log_novelty))
    if column.bounds != EVERYWHERE:
        log_slope[(x < column.bounds[0]) | (x > column.bounds[1])] = -np.inf
    return y, level, log_slope


class ViewMixture:
    """Components of one `View`. Their weights may add up to less than 1."""

    def __init__(self, view: View, parameters: Mapping[str, Any]) -> None:
        self.view = view
        self.parameters = {name: parameters[name] for name in PARAMETERS}
        self.n_components = len(parameters["log_weights"])
        d, n_angles = len(view.numbers), len(view.angles)
        shapes = (), (d,), (d, d), (d,), (n_angles,), (n_angles,), (view.n_levels,)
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
    def _drawn_root(self) -> FloatArray:
        """The factor of each covariance without its noise."""
        root, noise = self.parameters["root"], self.parameters["noise"]
        if not noise.any():
            return root
        # Whitened first, so that a thin direction keeps its digits.
        scaled = np.linalg.inv(root) * np.sqrt(noise)[:, None]
        kept = np.eye(noise.shape[1]) - scaled @ scaled.swapaxes(1, 2)
        return root @ cholesky_and_inverse(kept)[0]

    @cached_property
    def _loops(self) -> MixtureLoops:
        whitening = np.tril(np.linalg.inv(self.parameters["root"]))
        return self.view.loops({**self.parameters, "whitening": whitening})

    def log_density(
        self, X: FloatArray, workers: Workers, shares: FloatArray | None = None
    ) -> FloatArray:
        """Score each row's observed cells; fill `shares` with responsibilities."""
        rows, offset = self.view.encode(X)
        return self._loops.log_density(rows, workers, shares) + offset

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
        (rows, offset), i = self.view.encode(X), self.view.numbers.index(j)
        logs, shares, means, variances = self._loops.conditional(rows, i, workers)
        means.clip(*self.view.limits[j], out=means)  # as in `_fill_gaussian`
        variances -= self.parameters["noise"][:, i]
        return logs + offset, shares, (means, np.sqrt(variances, out=variances))

    def table_of(self, j: int) -> FloatArray:
        """Return each component's probabilities of a column's levels."""
        return self.parameters["tables"][:, self.view.levels[j]]

    def _regress(self, y: FloatArray, chosen: Any, targets: FloatArray) -> FloatArray:
        """Return ``C[:, seen] inv(C[seen, seen]) targets[seen]``, a component a row."""
        seen = ~np.isnan(y)[..., None]
        across = self._covariances[chosen] * seen.swapaxes(-1, -2)
        block = across * seen + np.eye(y.shape[-1]) * ~seen
        whitening = cholesky_and_inverse(block)[1]
        whitened = whitening @ np.where(seen, targets, 0)
        return across @ (whitening.swapaxes(1, 2) @ whitened)

    def given(self, row: FloatArray, workers: Workers) -> dict[str, Any]:
        """Return the parameters given a row's cells, with the log joint as weights."""
        shares = np.empty((1, self.n_components))
        log_density = self.log_density(row[None], workers, shares)
        means, root = self.parameters["means"], self.parameters["root"]
        y = self.view.encode(row[None])[0][:, : means.shape[1]]
        targets = np.concatenate([root, (means - y)[..., None]], axis=2)
        explained = self._regress(y, slice(None), targets)
        with np.errstate(divide="ignore"):
            log_joint = np.log(shares[0]) + log_density
        return {
            **self.parameters,
            "log_weights": log_joint,
            "means": means - explained[..., -1],
            "root": root - explained[..., :-1],
        }

    def restrict(self, parameters: dict[str, Any], kept: list[int]) -> dict[str, Any]:
        """Return the parameters of some columns; "root" need only be a factor."""
        view = self.view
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
            "noise": parameters["noise"][:, numbers],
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
        d = len(self.view.numbers)
        low, high = np.reshape([*self.view.limits.values()], (d, 2)).T
        known = None if np.isnan(X).all() else self.view.encode(X)[0][:, :d]
        y = rng.standard_normal((len(X), d))
        for rows in blocks(len(X), 8 * d * d + 1):
            each = chosen[rows]
            means = self.parameters["means"][each]
            errors = (self._drawn_root[each] @ y[rows, :, None])[..., 0]
            if known is not None:  # a free draw, less its regression on the known cells
                noise = rng.normal(0, np.sqrt(self.parameters["noise"][each]))
                targets = np.stack([means - known[rows], errors + noise], axis=2)
                explained = self._regress(known[rows], each, targets)
                means, errors = means - explained[..., 0], errors - explained[..., 1]
            # Were a mean beyond a limit reflected too, predictions would turn back.
            y[rows] = means.clip(low, high) + errors
        return y
