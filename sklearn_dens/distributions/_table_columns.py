"""The columns of a table, and the maps that take its numbers to a Gaussian's scale."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from .._data.frames import column_numbers
from .._data.labels import find_labels, label_places, missing_labels
from .._typing import FloatArray, IndexArray
from ._maps import EVERYWHERE, ColumnMap

_FARTHEST = 1e100  # in standard deviations, so that squares stay finite


class Column(NamedTuple):
    """What one column holds. In a row of numbers, a label is its place in `levels`.

    Attributes
    ----------
    levels : ndarray or None
        The labels of a category. The place after the last stands for any other.
    period : float
        That of an angle, and otherwise 0.
    is_count : bool
        Whether draws and quantiles are whole numbers.
    bounds : (float, float)
        The density is 0 outside these.
    extent : (float, float)
        Where the data show the column to end. Beyond it lies one row's mass at most.
        For an angle, the first and the last value of a turn that can be recorded.
    reach : (float, float)
        Draws and quantiles stay within this part of the extent. It may end at 0 or 1,
        of which scores know nothing, since they must not change if a column is shifted.
    log_novelty : float
        The log probability that an unseen label scores.
    """

    levels: np.ndarray | None = None
    period: float = 0.0
    is_count: bool = False
    bounds: tuple[float, float] = EVERYWHERE
    extent: tuple[float, float] = EVERYWHERE
    reach: tuple[float, float] = EVERYWHERE
    log_novelty: float = 0.0

    def read(self, cells: np.ndarray, name: str) -> FloatArray:
        """Return a column of `cells_of` as numbers, with NaN for its gaps."""
        if self.levels is None:
            return column_numbers(cells, name)[0]
        codes, seen = np.full(len(cells), np.nan), ~missing_labels(cells)
        if cells.dtype.kind in "fO":  # an open end of a box is no label
            for end in EVERYWHERE:
                is_end = np.equal(cells, end, where=seen, out=np.zeros_like(seen))
                codes[is_end], seen[is_end] = end, False
        if seen.any():
            codes[seen] = find_labels(cells[seen], label_places(self.levels))
        return codes

    def write(self, x: FloatArray) -> np.ndarray:
        """Return the cells for which numbers stand; an unseen label is lost."""
        if self.levels is None:
            return x
        if (known := x < len(self.levels)).all():
            return self.levels[x.astype(np.intp)]
        cells = np.full(len(x), None)
        cells[known] = self.write(x[known])
        return cells

    @property
    def support(self) -> tuple[float, float]:
        """The least and the greatest number that a draw can be."""
        if self.levels is not None:
            return 0, len(self.levels) - 1
        return (0, self.period) if self.period else self.reach


class NumberMap(NamedTuple):
    """Point masses, and an increasing map of the other values of a column.

    The map has four steps. It cuts out the cell of each mass, so that no value is
    counted twice. It opens `ends` to infinity, bending only what is within a few
    `softness` of them. It applies `link`, and then `centre` and `spread`. Last, a
    broken line from `knots` to `targets` gives common values more room.

    Attributes
    ----------
    cell : float
        The width that a recorded value stands for.
    masses : ndarray
        Ascending, and at least a cell apart.
    is_discrete : bool
        Whether the masses are all the values that were seen.
    curve : (float, float)
        The link goes on straight beyond these, the ends of the data. Were it to stay
        curved, a broad component would have a mean and draws of absurd size.
    heaps : ndarray
        Values that the broken line gives a block of their own. A draw in the cell
        of one is that value.
    nodes, corrections : ndarray
        Mapped values, and what to add to the log density there, so that the column
        scores what it draws.
    beyond : float
        What to add beyond the column's extent.
    """

    cell: float = 0.0
    masses: FloatArray = np.empty(0)
    is_discrete: bool = False
    ends: tuple[float, float] = EVERYWHERE
    softness: float = 0.0
    link: tuple[str, float, float] = ("identity", 0.0, 1.0)
    curve: tuple[float, float] = EVERYWHERE
    centre: float = 0.0
    spread: float = 1.0
    knots: FloatArray = np.empty(0)
    targets: FloatArray = np.empty(0)
    heaps: FloatArray = np.empty(0)
    nodes: FloatArray = np.empty(0)
    corrections: FloatArray = np.empty(0)
    beyond: float = 0.0

    @property
    def n_levels(self) -> int:
        """The number of masses, with one more for all other values, if both occur."""
        return len(self.masses) + bool(self.masses.size and not self.is_discrete)

    def level_of(self, x: FloatArray) -> IndexArray:
        """Return the mass in whose cell each value is, or ``len(masses)``."""
        return cell_of(x, self.masses, self.cell)

    def cut(self, x: FloatArray) -> FloatArray:
        """Take the first step of the map."""
        if not self.masses.size:
            return x
        ends = self.masses + self.cell / 2
        n_below = ends.searchsorted(x)
        start = np.append(ends - self.cell, np.inf)[n_below]
        return np.minimum(x, start) - self.cell * n_below

    def smooth(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Take the second and third steps; return the values and the log slopes."""
        link, log_slope = (
            ColumnMap(*self.link, self.curve),
            np.full(x.shape, -math.log(self.spread)),
        )
        with np.errstate(all="ignore"):
            if self.softness:
                x, of_ends = self._open_ends(x)
                log_slope += of_ends
            limit = _FARTHEST * link.scale
            x = x.clip(link.shift - limit, link.shift + limit)
            y, of_link = link.forward(x).clip(-_FARTHEST, _FARTHEST), link.log_slope(x)
        return (y - self.centre) / self.spread, log_slope + of_link

    def _open_ends(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        low, high = self.ends
        above, below = np.maximum(np.array([x - low, high - x]) / self.softness, 1e-300)
        bend = np.log(np.expm1(-above) / np.expm1(-below))
        log_slope = np.log1p(1 / np.expm1(above) + 1 / np.expm1(below))
        return x.clip(low, high) + self.softness * bend, log_slope

    def forward(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mapped values, and the log of the slope outside the masses."""
        y, log_slope = self.smooth(self.cut(x))
        if self.knots.size:
            slopes = np.log(np.diff(self.targets) / np.diff(self.knots))
            log_slope += np.concatenate([[0], slopes, [0]])[self.knots.searchsorted(y)]
            y = broken_line(y, self.knots, self.targets)
        return y, log_slope

    def inverse(self, y: FloatArray) -> FloatArray:
        """Map values back."""
        if self.knots.size:
            y = broken_line(y, self.targets, self.knots)
        x = ColumnMap(*self.link, self.curve).inverse(y * self.spread + self.centre)
        if self.softness:
            (low, high), s = self.ends, self.softness
            bend = np.logaddexp(0, -abs(x - low) / s)
            bend -= np.logaddexp(0, -abs(x - high) / s)
            x = np.clip(np.clip(x, low, high) + s * bend, low, high)
        if self.masses.size:
            x = x + self.cell * self.cut(self.masses).searchsorted(x)
        return x


def broken_line(x: FloatArray, knots: FloatArray, values: FloatArray) -> FloatArray:
    """Interpolate, and go on with slope 1 beyond the ends."""
    return np.interp(x, knots, values) + (x - x.clip(knots[0], knots[-1]))


def snap(x: FloatArray, centres: FloatArray, width: float) -> FloatArray:
    """Move the values that are within half a width of a centre to it."""
    if not centres.size:
        return x
    cell = cell_of(x, centres, width)
    return np.where(cell < len(centres), centres.take(cell, mode="clip"), x)


def into_turn(x: FloatArray, start: float, period: float) -> FloatArray:
    """Move angles by whole turns to the one from `start`; those in it stay exact."""
    x = np.fmod(x, period)
    return x - period * np.floor((x - start) / period)


def cell_of(x: FloatArray, centres: FloatArray, width: float) -> IndexArray:
    """Return the centre within half a width of each value, or ``len(centres)``."""
    nearest = (centres[:-1] / 2 + centres[1:] / 2).searchsorted(x)
    with np.errstate(over="ignore"):
        return np.where(np.abs(x - centres[nearest]) < width / 2, nearest, len(centres))
