"""Fit the maps of one numeric column: plain, smooth, fine, and that of the tail.

No one map suits every table. A curved map tames skew and a broken line follows heaps,
but both bend the linear relations between columns. So each gives a view of the table,
and held-out rows weigh the views.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.special import gammainc, ndtri

from .._data.robust import NORMAL_IQR
from .._native.blocks import best_edges
from .._typing import FloatArray, IndexArray
from ..distributions._maps import EVERYWHERE, ColumnMap
from ..distributions._table_columns import Column, NumberMap

# In the fine view, a value with this share of the rows, and this many, is a mass.
_COMMON_SHARE = 0.03
_COMMON_ROWS = 5
_FALSE_HEAPS = 0.05  # the chance of one, if a value is twice as likely as those near it
# If the masses leave less than this share, on a few repeated values, those are masses
# too. A Gaussian column that is nearly all gaps would cost much, and tell little.
_SCRAP_SHARE = 0.2

# Where asinh((x - a) / b) is tried: a at quantiles, and beyond the ends by these
# distances. Those and b are in interquartile ranges.
_QUANTILES = np.array([0, 0.02, 0.1, 0.2, 0.35, 0.5, 0.65, 0.8, 0.9, 0.98, 1])
_BEYOND = np.array([0.03, 0.1, 0.25, 0.5, 1, 2, 4])
_WIDTHS = 2.0 ** np.arange(-5, 3)
_N_GROUPS = 64  # of rows, which stand for them in that search

# The broken line evens out what is finer than this, in standard deviations, and
# leaves coarser shapes to the mixture. 0.6 scored worse on the quality tables.
_FINEST_SHAPE = 0.3
_KNOT_PENALTY = 4.0  # nats, at the least; 6 loses the slighter heaps of real tables
# Heaps that are worth this many nats a row are followed in the smooth view too.
_HEAPED = 0.25
# An end is abrupt if the blur spills this many rows over it, as it seldom does over a
# tail. It gets knots at these distances, in standard deviations.
_LEAST_SPILL, _SPILL_KNOTS = 8.0, np.array([0.015, 0.05, 0.15, 0.4])
_LEAST_VALUES = 4  # to bend a map
# Of half a cell. The end of a block stays off a bound, and off the next cell.
_INSET = 0.9
# How far from an end the map bends, in interquartile ranges. A slight bend keeps linear
# relations, but piles up at the end what a Gaussian has beyond it. That suits an end
# which the data show by repeating it, and not a declared bound.
_SOFT_END, _SOFT_BOUND = 0.2, 0.5
_MARGIN = 1e-6  # likewise; between an end and an exact value that lies on it
_COARSE = 0.03  # likewise; the density at the middle of a finer cell tells its mass
REPEATS = 1.5  # a value with more rows than this was seen twice
_MOST_GRADES = 12  # values of a rating scale
_MOST_EDGES = 4096  # the search for knots is quadratic in them
_BLUR_STEPS, _MOST_STEPS = 8, 2**14  # of a grid: within the blur's width, and in all
_EMPTY_BLOCK = 0.5  # the rows that are added to each block


class Values(NamedTuple):
    """The distinct values of a column, ascending, and the rows that each stands for."""

    values: FloatArray
    counts: FloatArray

    def quantiles(self, levels: FloatArray | list[float]) -> FloatArray:
        """Return values of the column, without interpolating."""
        ends = self.counts.cumsum()
        # Rounding must not decide a level that falls just between two values.
        marks = np.multiply(levels, ends[-1] * (1 - 1e-9))
        return self.values[ends[:-1].searchsorted(marks)]

    def scale(self, cell: float) -> float:
        """Return the interquartile range, or a stand-in if that is 0."""
        low, first, third, high = self.quantiles([0, 0.25, 0.75, 1])
        return max(third - first or high - low, cell) or 1.0


class Maps(NamedTuple):
    """A column's map in each view, if any. Views that agree hold the same object."""

    plain: NumberMap | None = None
    smooth: NumberMap | None = None
    fine: NumberMap | None = None
    tail: NumberMap | None = None


def fit_maps(
    column: Values, cell: float, masses: FloatArray, described: Column
) -> Maps:
    """Return the maps of a column; only a rating's may give `masses` a Gaussian."""
    base, rest = _cut(column, cell, masses, described)
    tail = base._replace(link=("asinh", *_centre(rest, cell)))
    if base.is_discrete:
        plain = smooth = fine = tail
    else:
        plain = _straight(base, rest)
        smooth = _curved(plain, rest, base.softness)
        fine = _evened(smooth, column, rest)
    if _is_rating(column, cell):
        smooth = _graded(column, cell, described)
    elif fine is not smooth:
        x = column.values[_others(base, column)]
        gains = fine.forward(x)[1] - smooth.forward(x)[1]
        smooth = fine if np.average(gains, weights=rest.counts) > _HEAPED else smooth
    common = np.union1d(masses, _common_values(column))
    if cell and not base.is_discrete and len(common) > len(masses):
        base, rest = _cut(column, cell, common, described)
        if base.is_discrete:
            fine = base._replace(link=tail.link)
        else:
            curved = _curved(_straight(base, rest), rest, base.softness)
            fine = _evened(curved, column, rest)
    return Maps(plain, smooth, fine, tail)


def best_map(values: FloatArray, counts: FloatArray, resolution: float) -> ColumnMap:
    """Return the map under which distinct values are most nearly Gaussian."""
    column = Values(values, counts)
    link = "identity", column.quantiles([0.5])[0], column.scale(resolution)
    best = _curved(NumberMap(resolution, link=link), column)
    return ColumnMap(*best.link, best.curve) if best.link[0] == "asinh" else ColumnMap()


def _common_values(column: Values) -> FloatArray:
    """Return the values that the fine view takes for point masses."""
    values, counts = column
    common = counts > max(_COMMON_SHARE * counts.sum(), _COMMON_ROWS) * (1 - 1e-9)
    if len(values) > min(1 / _COMMON_SHARE, counts.sum() / (2 * _COMMON_ROWS)):
        # Then a smooth peak or chance may make a value common, so it must stand out.
        around = np.convolve(counts, [1, 1, 0, 1, 1])[2:-2]
        around /= np.maximum(np.convolve(counts > 0, [1, 1, 0, 1, 1])[2:-2], 1)
        common &= gammainc(counts, 2 * around) < _FALSE_HEAPS / len(values)
    return values[common]


def _cut(
    column: Values, cell: float, masses: FloatArray, described: Column
) -> tuple[NumberMap, Values]:
    """Return a map without a link, and the other values after its first step."""
    values, counts = column
    rare = counts[_others(NumberMap(cell, masses), column)]
    is_scrap = rare.sum() < _SCRAP_SHARE * counts.sum() and 2 * len(rare) < rare.sum()
    if (
        is_scrap
        and len(rare) < 1 / _COMMON_SHARE
        and np.diff(values).min() > 0.99 * cell
    ):
        masses = values
    mapping = NumberMap(cell, masses)
    if (others := _others(mapping, column)).any():
        values, counts = values[others], counts[others]
    else:
        mapping = mapping._replace(is_discrete=True)
    rest = Values(mapping.cut(values), counts)
    return _opened(mapping, rest, described), rest


def _opened(mapping: NumberMap, rest: Values, described: Column) -> NumberMap:
    """Give a map its ends, and say whether its cells are coarse."""
    cell, scale = mapping.cell, rest.scale(mapping.cell)
    is_coarse = described.is_count or cell > _COARSE * scale
    mapping = mapping._replace(is_coarse=bool(is_coarse) and not mapping.is_discrete)
    # Point masses alone leave a map only the new values, which may lie anywhere.
    first, last = described.bounds if mapping.is_discrete else described.extent
    if (first, last) == EVERYWHERE:
        return mapping
    # A value at an end keeps its whole cell, and so has a finite density.
    margin = scale if mapping.is_discrete else cell / 2 or _MARGIN * scale
    low, high = mapping.cut(np.array([first - margin, last + margin]))
    ends = np.nextafter(low, -np.inf), np.nextafter(high, np.inf)
    softness = _SOFT_END if described.bounds == EVERYWHERE else _SOFT_BOUND
    return mapping._replace(ends=ends, softness=softness)


def _others(mapping: NumberMap, column: Values) -> np.ndarray:
    """Return which values are not point masses."""
    if not mapping.masses.size:
        return np.ones(len(column.values), dtype=bool)
    return mapping.level_of(column.values) == len(mapping.masses)


def _centre(column: Values, cell: float) -> tuple[float, float]:
    """Return a robust mean and standard deviation."""
    return column.quantiles([0.5])[0], column.scale(cell) / NORMAL_IQR


def _straight(base: NumberMap, column: Values) -> NumberMap:
    link = "identity", *_centre(column, base.cell)
    return _standardized(base._replace(link=link), column)


def _standardized(mapping: NumberMap, column: Values) -> NumberMap:
    """Scale what the link gives, and turn the softness from ranges to that scale."""
    y = mapping._replace(centre=0.0, spread=1.0).linked(column.values)[0]
    centre = np.average(y, weights=column.counts)
    spread = math.sqrt(np.average((y - centre) ** 2, weights=column.counts))
    spread = spread if y[0] < y[-1] else 1.0
    softness = mapping.softness * Values(y, column.counts).scale(0) / spread
    return mapping._replace(centre=centre, spread=spread, softness=softness)


def _curved(plain: NumberMap, column: Values, softness: float = 0.0) -> NumberMap:
    """Return the asinh map of highest Gaussian likelihood, if BIC approves of it."""
    n_rows, (_, shift, unit) = column.counts.sum(), plain.link
    if len(column.values) < _LEAST_VALUES:
        return plain
    scaled = NumberMap(link=plain.link).linked(column.values)[0]
    ranked = Values(scaled, column.counts)
    # The groups are smallest in the tails, which decide the likelihood.
    ends = (1 - np.cos(np.linspace(0, np.pi, _N_GROUPS + 1))) / 2
    x, shares = ranked.quantiles((ends[1:] + ends[:-1]) / 2), np.diff(ends)
    if x[0] == x[-1]:
        return plain
    scale = ranked.scale(0)
    beyond = scale * _BEYOND
    a = np.hstack(
        [scaled[0] - beyond, ranked.quantiles(_QUANTILES), scaled[-1] + beyond]
    )
    b = np.maximum(scale * _WIDTHS, plain.cell / unit)  # no bend within a cell
    u = (x - a[:, None, None]) / b[:, None]
    y = np.arcsinh(u)
    variance = (y - (y @ shares)[..., None]) ** 2 @ shares
    with np.errstate(divide="ignore"):
        cost = np.log(variance * b * b) + np.log1p(u * u) @ shares
    cost[variance < 1e-20] = np.inf
    i, k = np.unravel_index(cost.argmin(), cost.shape)
    gain = (math.log((x - x @ shares) ** 2 @ shares) - cost[i, k]) / 2
    if n_rows * gain < math.log(n_rows):
        return plain
    link = "asinh", float(shift + unit * a[i]), float(unit * b[k])
    low, high = (shift + unit * scaled[[0, -1]]).tolist()
    curved = plain._replace(link=link, curve=(low, high), softness=softness)
    return _standardized(curved, column)


def _is_rating(column: Values, cell: float) -> bool:
    """Return whether there are a few values, which repeat or lie on a short scale."""
    values, counts = column
    if not (cell and 3 <= len(values) <= _MOST_GRADES):
        return False
    return bool(counts.min() > REPEATS or np.ptp(values) < _MOST_GRADES * cell)


def _graded(column: Values, cell: float, described: Column) -> NumberMap:
    """Give each of a few ordered values its share of a standard normal, as in a probit.

    The Gaussian can then match their shares, and keep their correlations too.
    """
    (values, counts), half = column, cell / 2
    plain = _straight(_opened(NumberMap(cell), column, described), column)
    if plain.softness:  # a soft end would skew its cell
        inset = (1 - _INSET) * half / (plain.link[2] * plain.spread)
        plain = plain._replace(softness=inset / 4)
    cells = np.column_stack([values - _INSET * half, values + half])
    edges = plain.smooth(cells.ravel())[0]
    touches = np.append(False, np.diff(values) < 1.5 * cell)
    sizes = np.column_stack([_EMPTY_BLOCK * ~touches, counts]).ravel()
    sizes[0] = 0
    targets = ndtri(sizes.cumsum()[1:-1] / sizes.sum())
    # Each value's mean score varies less than the scores do. The outer cells make up
    # for that, so that their middles are the scores plus noise.
    heights = np.exp(-(targets**2) / 2) / math.sqrt(2 * math.pi)
    shares, moments = sizes[1:] / sizes.sum(), -np.diff(heights, prepend=0, append=0)
    means = moments / np.maximum(shares, 1e-300)
    first, last = means[[0, -1]] / (means @ moments)
    targets = np.hstack([2 * first - targets[0], targets, 2 * last - targets[-1]])
    kept = np.column_stack([~touches, np.ones_like(touches)]).ravel()
    if np.diff(edges[kept]).min() <= 0:
        return plain
    return plain._replace(
        knots=edges[kept],
        targets=targets[kept],
        heaps=values,
        is_coarse=True,
        is_graded=True,
    )


def _evened(smooth: NumberMap, column: Values, rest: Values) -> NumberMap:
    """Add the broken line after which the column looks like a blurred copy of itself.

    Its knots are the edges of the best histogram of the values' blurred ranks.
    """
    if len(rest.values) < _LEAST_VALUES:
        return smooth
    edges, ranks = _possible_edges(smooth, rest)
    if len(edges) < 3:
        return smooth
    y, log_slopes = smooth.smooth(rest.values)
    grid, blurred = _blurred_cdf(y, rest.counts, edges[0], edges[-1])
    places = np.interp(edges, grid, blurred)
    knots = edges[_significant_edges(places, ranks)]
    # Where the column ends abruptly, more knots spread its last rows out into a tail.
    for end, inward, spill in (0, 1, places[0]), (-1, -1, 1 - places[-1]):
        # A knot within a wide cell would make the slope at its middle untypical.
        is_fine = smooth.cell / 2 * np.exp(log_slopes[end]) < _SPILL_KNOTS[0]
        if is_fine and spill * ranks[-1] > _LEAST_SPILL:
            marks = edges[end] + inward * _SPILL_KNOTS
            room = np.abs(marks[:, None] - knots).min(axis=1)
            inside = (marks > edges[0]) & (marks < edges[-1])
            knots = np.union1d(knots, marks[inside & (2 * room > _SPILL_KNOTS)])
    if len(knots) < 3:
        return smooth
    ranks = np.interp(knots, edges, ranks) + _EMPTY_BLOCK * (1 + np.arange(len(knots)))
    blocks = knots.searchsorted(y)
    is_alone = np.bincount(blocks)[blocks] == 1
    is_heap = is_alone & (rest.counts > REPEATS) & (smooth.cell > 0)
    return smooth._replace(
        knots=knots,
        targets=np.interp(ranks / (ranks[-1] + _EMPTY_BLOCK), blurred, grid),
        heaps=column.values[_others(smooth, column)][is_heap],
        is_coarse=smooth.is_coarse or bool(is_heap.any()),
    )


def _possible_edges(smooth: NumberMap, rest: Values) -> tuple[FloatArray, FloatArray]:
    """Return the mapped places where a block may end, and the rows below each.

    Any value may end a block. A repeated one may be a block of its own.
    """
    (values, counts), half = rest, smooth.cell / 2
    ranks, middles = np.append(0, counts.cumsum()), values[:-1] / 2 + values[1:] / 2
    lower = np.maximum(values - half, np.append(values[0] - _INSET * half, middles))
    upper = np.minimum(values + half, np.append(middles, values[-1] + _INSET * half))
    used = np.arange(len(values))
    if len(values) > _MOST_EDGES:
        marks = np.linspace(0, ranks[-1], _MOST_EDGES)
        used = np.unique(ranks[1:-1].searchsorted(marks))
    starts = np.union1d(0, used[counts[used] > REPEATS])
    edges = smooth.smooth(np.append(lower[starts], upper[used]))[0]
    ranks = np.append(ranks[starts], ranks[used + 1])
    order = np.lexsort((edges, ranks))
    order = order[np.diff(edges[order], append=np.inf) > 1e-9]  # else they coincide
    return edges[order], ranks[order]


def _blurred_cdf(
    y: FloatArray, counts: FloatArray, low: float, high: float
) -> tuple[FloatArray, FloatArray]:
    """Return a grid, and on it the strictly rising cdf of the values plus noise."""
    margin, step = 5 * _FINEST_SHAPE, _FINEST_SHAPE / _BLUR_STEPS
    grid = np.arange(low - margin, high + margin, step)
    if len(grid) > _MOST_STEPS:
        grid = np.linspace(grid[0], grid[-1], _MOST_STEPS)
    masses = gaussian_filter1d(np.histogram(y, grid, weights=counts)[0], _BLUR_STEPS)
    return grid, np.append(0, np.cumsum(masses / masses.sum() + 1e-12))


def _significant_edges(places: FloatArray, ranks: FloatArray) -> IndexArray:
    """Return the edges of the best histogram, without those that are likely chance.

    The rarer edges are among the places, the longer the odds that each must beat.
    """
    found = best_edges(places, ranks, _EMPTY_BLOCK, _KNOT_PENALTY)
    odds = math.log(len(places) / max(len(found) - 2, 1))
    penalty = max(odds, _KNOT_PENALTY)
    return found[best_edges(places[found], ranks[found], _EMPTY_BLOCK, penalty)]
