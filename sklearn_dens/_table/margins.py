"""Make each numeric column score what its draws do.

A value scores the Gaussians' density at its mapped place, times the slope of the map.
That misses the mass that draws fold back into the column's extent, and it only
estimates the mass of a wide cell. Both are exact in one column, which gives a
correction for each value. As it is the same in every component, the mixture keeps its
marginals and conditionals in closed form. Where corrected columns are strongly
correlated, their corrections overlap, and the joint density sums to a little over 1.
"""

from __future__ import annotations

import numpy as np

from .._mixture.objective import Parameters
from .._native.masses import mixture_tails
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from ..distributions._table_columns import cell_of
from ..distributions._table_view import View

# Corrections are found at even steps between these mapped values, and at quantiles of
# the rows, since narrow components may crowd against an end.
_SPAN = 5.0
_N_STEPS = 48
_LEVELS = (1 - np.cos(np.linspace(0, np.pi, 25))) / 2
_SLIVER = 1e-4  # half the interval whose mass tells a density; less would lose digits
_NEGLIGIBLE = 1e-6  # a density; where the mixture's is far less, nothing is corrected


class Margins:
    """The mapped values at which a view's columns are corrected.

    Parameters
    ----------
    view : View
    rows : ndarray
        Typical rows, as `view` encodes them.
    """

    def __init__(self, view: View, rows: FloatArray) -> None:
        self._view, self._n_rows = view, len(rows)
        self._places: dict[int, slice] = {}  # of each corrected column's nodes
        self._nearest = []  # the node of each row's value, or -1 for a gap
        cells, limits, start = [np.empty((4, 0))], [], 0
        for j, y in zip(view.numbers, rows.T, strict=False):
            ends = view.mapped(j, view.columns[j].extent)
            if not (view.has_atoms(j) or np.isfinite(ends).any()):
                continue
            own = _cells(view, j, _nodes(y, ends))
            nearest = np.where(np.isnan(y), -1, start + cell_of(y, own[0], np.inf))
            self._nearest.append(nearest.astype(np.int16))
            self._places[j] = slice(start, start + own.shape[1])
            start += own.shape[1]
            cells.append(own)
            limits.append(ends)
        self._nodes, self._lower, self._upper, self._widths = np.hstack(cells)
        self._limits = np.reshape(limits, (-1, 2)).T
        self._columns = [view.numbers.index(j) for j in self._places]
        sizes = [own.shape[1] for own in cells[1:]]
        self._owners = np.arange(len(sizes)).repeat(sizes)

    def of_rows(self, parameters: Parameters) -> FloatArray:
        """Return about what the corrections add to the log density of each row."""
        total = np.zeros(self._n_rows)
        if self._places:
            corrections = np.append(self._corrections(parameters)[0], 0)
            for nearest in self._nearest:
                total += corrections[nearest]
        return total

    def corrected(self, parameters: Parameters, most_beyond: float) -> View:
        """Return the view with corrections for these components.

        Values beyond a column's extent are never drawn, but must score. They get the
        mass that the Gaussians have there, up to `most_beyond`.
        """
        view, (corrections, spills) = self._view, self._corrections(parameters)
        maps = [view.maps.get(j) for j in range(len(view.columns))]
        for (j, place), spill in zip(self._places.items(), spills, strict=True):
            kept = most_beyond / max(spill, most_beyond)
            log_total = np.log1p(kept * spill)
            maps[j] = view.maps[j]._replace(
                nodes=self._nodes[place],
                corrections=corrections[place] - log_total,
                beyond=np.log(kept) - log_total,
            )
        return View(view.columns, maps)

    def _corrections(self, parameters: Parameters) -> tuple[FloatArray, FloatArray]:
        """Return the log ratio at each node, and the share of each Gaussian beyond."""
        shares = np.tile(np.exp(parameters["log_weights"]), (len(self._places), 1))
        shares /= shares.sum(axis=1, keepdims=True)
        for row, j in zip(shares, self._places, strict=True):
            if j in self._view.levels:  # its last level is all but the point masses
                row *= parameters["tables"][:, self._view.levels[j].stop - 1]
        means = parameters["means"].T[self._columns]
        root = parameters["root"][:, self._columns]
        variances = np.einsum("kij,kij->ik", root, root, order="C")
        scored, workers = np.sqrt(variances), Workers(1)
        drawn = np.sqrt(variances - parameters["noise"].T[self._columns], order="C")

        def between(
            low: FloatArray, high: FloatArray, owners: IndexArray, sd: FloatArray
        ) -> FloatArray:
            ends, rows = np.concatenate([low, high]), np.concatenate([owners, owners])
            below = mixture_tails(shares, means, sd, rows, ends, False, workers)
            return below[len(low) :] - below[: len(low)]

        owners, lower, upper = self._owners, self._lower, self._upper
        masses = between(lower, upper, owners, drawn)
        for limit in self._limits[:, owners]:
            i = np.isfinite(limit)
            image = 2 * limit[i] - upper[i], 2 * limit[i] - lower[i]
            masses[i] += between(*image, owners[i], drawn)
        slivers = between(self._nodes - _SLIVER, self._nodes + _SLIVER, owners, scored)
        ratios = (masses / self._widths + _NEGLIGIBLE) / (
            slivers / (2 * _SLIVER) + _NEGLIGIBLE
        )
        low, high = self._limits
        within = between(low, high, np.arange(len(shares)), scored)
        return np.log(ratios), 1 - within / shares.sum(axis=1)


def _nodes(y: FloatArray, ends: FloatArray) -> FloatArray:
    """Return where to correct a column, whose mapped values are `y`."""
    (low, high), y = ends.clip(-_SPAN, _SPAN), y[~np.isnan(y)]
    quantiles = np.quantile(y, _LEVELS, method="nearest") if len(y) else []
    return np.union1d(np.linspace(low, high, _N_STEPS + 1), quantiles)


def _cells(view: View, j: int, nodes: FloatArray) -> FloatArray:
    """Return the recorded nodes, the ends of their cells, and the widths that score."""
    mapping = view.maps[j]
    if not view.has_atoms(j):
        return _slivers(nodes)
    x = np.unique(view.record(j, nodes))
    cell = 1.0 if view.columns[j].is_count else mapping.cell
    (lower, nodes, upper), log_slopes = mapping.forward(
        np.array([x - cell / 2, x, x + cell / 2])
    )
    cells = np.array([nodes, lower, upper, cell * np.exp(log_slopes[1])])
    return np.where(upper - lower > 2 * _SLIVER, cells, _slivers(nodes))


def _slivers(nodes: FloatArray) -> FloatArray:
    widths = np.full(len(nodes), 2 * _SLIVER)
    return np.array([nodes, nodes - _SLIVER, nodes + _SLIVER, widths])
