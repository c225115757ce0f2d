"""One way to see a table's rows, and a mixture of components that see them so.

A component is a product: a Gaussian over the mapped numbers, a von Mises density for
each angle, and a table of probabilities for each category. A point mass is a level of
such a table, and its cell is a gap in the Gaussian.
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
from ._table_columns import Column, NumberMap

FULL_TURN = 2 * math.pi
LOG_ROOT_TURN = math.log(FULL_TURN) / 2
PARAMETERS = "log_weights", "means", "root", "directions", "concentrations", "tables"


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
        self.angles = [j for j, column in enumerate(columns) if column.period]
        self.periods = np.array([columns[j].period for j in self.angles])
        self.levels: dict[int, slice] = {}
        self.n_levels = 0
        for j, column in enumerate(columns):
            labels = () if column.levels is None else column.levels
            if size := self.maps[j].n_levels if j in self.maps else len(labels):
                self.levels[j] = slice(self.n_levels, self.n_levels + size)
                self.n_levels += size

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
            if column.period:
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


def _encode_numbers(
    x: FloatArray, column: Column, mapping: NumberMap
) -> tuple[FloatArray, Any, FloatArray]:
    """Return the mapped values, their levels, and the log of the Jacobian."""
    y, log_slope = mapping.forward(x)
    level = None
    if mapping.is_discrete:  # any other value is as new as an unseen label
        log_slope += column.log_novelty - y * y / 2 - LOG_ROOT_TURN
    if mapping.masses.size:
        level = mapping.level_of(x)
        is_mass = level < len(mapping.masses)
        y[is_mass], log_slope[is_mass] = np.nan, -math.log(mapping.cell)
    if mapping.softness:
        log_slope[(x < column.bounds[0]) | (x > column.bounds[1])] = -np.inf
    return y, level, log_slope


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
        rows, offset = self.view.encode(X)
        return self._loops.log_density(rows, workers, shares) + offset

    def condition(
        self, X: FloatArray, j: int, workers: Workers
    ) -> tuple[FloatArray, FloatArray, Any, Any]:
        """Return `MixtureLoops.conditional` for a column of gaps, Gaussian or not."""
        if j not in self.view.numbers:
            shares = np.empty((len(X), self.n_components))
            return self.log_density(X, workers, shares), shares, None, None
        rows, offset = self.view.encode(X)
        found = self._loops.conditional(rows, self.view.numbers.index(j), workers)
        return found[0] + offset, *found[1:]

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
            "directions": parameters["directions"][:, angles],
            "concentrations": parameters["concentrations"][:, angles],
            "tables": parameters["tables"][:, levels],
        }

    def fill(
        self, X: FloatArray, chosen: IndexArray, rng: np.random.Generator
    ) -> FloatArray:
        """Draw each row's gaps from its `chosen` component, given its other cells."""
        view, parameters = self.view, self.parameters
        draws, d = np.empty(X.shape), len(view.numbers)
        y = rng.standard_normal((len(X), d))
        known = None if np.isnan(X).all() else view.encode(X)[0][:, :d]
        for rows in blocks(len(X), 8 * d * d + 1):
            each = chosen[rows]
            free = parameters["root"][each] @ y[rows, :, None]
            free += parameters["means"][each, :, None]
            if known is not None:  # a free draw, less its regression on the misses
                free -= self._regress(known[rows], each, free - known[rows, :, None])
            y[rows] = free[..., 0]
        for j, mapped in zip(view.numbers, y.T, strict=True):
            x = view.maps[j].snap(view.maps[j].inverse(mapped))
            draws[:, j] = view.columns[j].confine(x)
        if view.angles:
            angles = rng.vonmises(
                parameters["directions"][chosen], parameters["concentrations"][chosen]
            )
            draws[:, view.angles] = angles / FULL_TURN % 1 * view.periods % view.periods
        for j, place in view.levels.items():
            level = choose(parameters["tables"][:, place], chosen, rng)
            if j not in view.maps:
                draws[:, j] = level
                continue
            masses = view.maps[j].masses
            is_mass = level < len(masses)
            draws[is_mass, j] = masses[level[is_mass]]
        return np.where(np.isnan(X), draws, X)
