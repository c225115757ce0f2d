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
_RIM = (
    1e-6  # of the softness; a value nearer to an end is mapped as if it lay so far in
)
_FLAT = 40.0  # softnesses from an end, where the bend is lost in rounding
_ROUNDING = 1e-3  # of a cell; an edge so near an end is that end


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
        Where the column ends: at its bounds, or where the data show it to. For an
        angle, the first and the last value of a turn that can be recorded.
    reach : (float, float)
        Draws and quantiles stay within this part of the extent. It may end at 0 or 1,
        of which scores know nothing, since they must not change if a column is shifted.
    extremes : (float, float)
        The least and the greatest number that was seen. A value beyond the extent is
        taken for the nearer of them, and borrows a little of its mass.
    scale : float
        The distance over which that loan is spread, at least a cell.
    log_novelty : float
        The log probability that an unseen label scores, and the log share of a loan.
    """

    levels: np.ndarray | None = None
    period: float = 0.0
    is_count: bool = False
    bounds: tuple[float, float] = EVERYWHERE
    extent: tuple[float, float] = EVERYWHERE
    reach: tuple[float, float] = EVERYWHERE
    extremes: tuple[float, float] = EVERYWHERE
    scale: float = 1.0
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
    counted twice. It applies `link`, and then `centre` and `spread`. It opens `ends` to
    infinity, bending only what is within a few `softness` of them. Last, a broken line
    from `knots` to `targets` gives common values more room.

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
    is_coarse : bool
        Whether a value scores the mass of its cell, and not the density at its middle.
    is_graded : bool
        Whether each value's cell has its share of a standard normal, as in a probit.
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
    is_coarse: bool = False
    is_graded: bool = False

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
        y, log_slope = self.linked(x)
        if not self.softness:
            return y, log_slope
        low, high = self.linked(np.array(self.ends))[0]
        above, below = (np.array([y - low, high - y]) / self.softness).clip(_RIM, _FLAT)
        above, below = np.expm1(-above), np.expm1(-below)
        y = y.clip(low, high) + self.softness * np.log(above / below)
        return y, log_slope + np.log(-1 / above - 1 / below - 1)

    def linked(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Take the second step; return the values and the log slopes."""
        link = ColumnMap(*self.link, self.curve)
        with np.errstate(all="ignore"):
            limit = _FARTHEST * link.scale
            x = x.clip(link.shift - limit, link.shift + limit)
            y = link.forward(x).clip(-_FARTHEST, _FARTHEST)
            log_slope = link.log_slope(x) - math.log(self.spread)
        return (y - self.centre) / self.spread, log_slope

    def forward(self, x: FloatArray) -> tuple[FloatArray, FloatArray]:
        """Return the mapped values, and the log of the slope outside the masses."""
        y, log_slope = self.smooth(self.cut(x))
        if self.knots.size:
            slopes = np.log(np.diff(self.targets) / np.diff(self.knots))
            log_slope += np.concatenate([[0], slopes, [0]])[self.knots.searchsorted(y)]
            y = broken_line(y, self.knots, self.targets)
        return y, log_slope

    def edges(self, x: FloatArray) -> FloatArray:
        """Map the edges of cells or of tails; those at the `ends` are infinite."""
        y = self.forward(x)[0]
        if self.softness:
            cut, slack = self.cut(x), _ROUNDING * self.cell
            y[cut <= self.ends[0] + slack] = -np.inf
            y[cut >= self.ends[1] - slack] = np.inf
        return y

    def inverse(self, y: FloatArray) -> FloatArray:
        """Map values back."""
        if self.knots.size:
            y = broken_line(y, self.targets, self.knots)
        if s := self.softness:
            low, high = self.linked(np.array(self.ends))[0]
            bend = np.log1p(np.exp(-abs(y - low) / s))
            bend -= np.log1p(np.exp(-abs(y - high) / s))
            y = np.clip(y.clip(low, high) + s * bend, low + s * _RIM, high - s * _RIM)
        x = ColumnMap(*self.link, self.curve).inverse(y * self.spread + self.centre)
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
