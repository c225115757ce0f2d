"""The mass of tails and boxes, and quantiles, for any distribution."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._checks import check_number
from .._native.threads import Workers
from .._persistence import derived
from .._typing import FloatArray, IndexArray
from ._arrays import as_real, check_indices, check_levels, patterns
from ._density import Density
from ._quadrature import Nodes, Quadrature, count_nodes, whole_numbers
from ._roots import find_quantiles

_N_KNOTS = 512  # quantiles of the draws, between which one column is taken to be smooth


class Probabilities(Density):
    """A distribution's answers about mass, from `_tail` and `_mass`."""

    def _tail(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        """Return one column's mass at or below finite values, or above them."""
        return self._nodes.tail(x, upper)

    def _mass(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        """Return the mass of ``low < x <= high``, for rows of several columns.

        No box is empty. An angle's ends are from 0 to its period, or both infinite.
        """
        draws, masses = np.ascontiguousarray(self._seeded_draws.T), np.empty(len(low))
        for i, (first, last) in enumerate(zip(low, high, strict=True)):
            inside = (first[:, None] < draws) & (draws <= last[:, None])
            masses[i] = np.count_nonzero(inside.all(axis=0)) / draws.shape[1]
        return masses

    def _knots(self) -> FloatArray:
        """Return increasing values of one column, close enough to show every bump."""
        draws = np.sort(self._seeded_draws[:, 0])
        if self.is_discrete:
            return whole_numbers(draws[0], draws[-1])
        step = max(len(draws) // _N_KNOTS, 1)
        return np.unique(np.concatenate([draws[:step], draws[::step], draws[-step:]]))

    def _guess(self) -> tuple[float, float]:
        """Return a rough centre and width of one column."""
        low, centre, high = np.quantile(self._knots(), [0.35, 0.5, 0.65])
        return centre, high / 2 - low / 2

    def _log_density_at(self, x: FloatArray) -> FloatArray:
        return self._log_density(np.ascontiguousarray(x[:, None]), Workers())

    @derived
    def _nodes(self) -> Nodes:
        make = count_nodes if self.is_discrete else Quadrature
        return make(self._log_density_at, self._knots(), *self._support[:, 0])

    def _tails(self, x: FloatArray, upper: bool, workers: Workers) -> FloatArray:
        """Return `_tail` for any values: those beyond the support have all or none."""
        low, high = self._support[:, 0]
        masses = np.where(x >= high, 1.0 - upper, upper)
        inside = (x < high) & (x >= low) & (x > -np.inf)
        if inside.any():
            masses[inside] = self._tail(x[inside], upper, workers).clip(0, 1)
        return masses

    def _box(self, low: FloatArray, high: FloatArray, workers: Workers) -> FloatArray:
        """Return `_mass` for any ends, and any number of columns."""
        n_boxes = len(low)
        owners, low, high = _cut_arcs(low, high, self.domain.period)
        kept = (low < high).all(axis=1)
        owners, low, high = owners[kept], low[kept], high[kept]
        if self.n_features == 1:
            masses = self._between(low[:, 0], high[:, 0], workers)
        else:
            masses = np.ones(len(low))
            for rows, columns, part in self._bounded_parts(low, high):
                ends = low[np.ix_(rows, columns)], high[np.ix_(rows, columns)]
                mass_of = self._mass if part is self else part._box
                masses[rows] = mass_of(*ends, workers)
        return np.bincount(owners, masses, n_boxes).clip(0.0, 1.0)

    def _bounded_parts(
        self, low: FloatArray, high: FloatArray
    ) -> Iterator[tuple[IndexArray, IndexArray, Any]]:
        """Yield boxes with the marginal of the columns that they bound, if any."""
        for rows, columns in patterns((low > -np.inf) | (high < np.inf)):
            if len(columns):
                try:
                    part = self._select(columns)
                except NotImplementedError:
                    part, columns = self, np.arange(self.n_features)
                yield rows, columns, part

    def _between(self, a: FloatArray, b: FloatArray, workers: Workers) -> FloatArray:
        """Return one column's masses, as differences within the nearer tail."""
        below, masses = np.split(self._tails(np.append(a, b), False, workers), 2)
        masses -= below
        if (high := below > 0.5).any():
            above = self._tails(np.append(a[high], b[high]), True, workers)
            masses[high] = np.subtract(*np.split(above, 2))
        return masses

    def _quantiles(self, q: FloatArray, workers: Workers) -> FloatArray:
        """Return one column's quantiles, at levels within (0, 1)."""
        centre, width = np.full((len(q), 2), self._guess()).T
        return find_quantiles(
            lambda x, upper, _: self._tails(x, upper, workers),
            q,
            centre,
            width,
            bool(self._atoms[0]),
        )

    def _check_one_column(self, question: str) -> None:
        if self.n_features != 1:
            raise ValueError(
                f"{question} needs one column, got {self.n_features}. Choose one with "
                "marginal."
            )

    def cdf(self, X: ArrayLike) -> FloatArray:
        """Compute the probability that every column is at or below a row.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Rows, as for `logpdf`. They may hold infinities.

        Returns
        -------
        probability : ndarray of shape (n_samples,)
            An angle counts from 0. In one column, a small value keeps its digits.
        """
        rows = self._read("X", X, infinite=True)
        if self.n_features > 1:
            return self._box(np.full(rows.shape, -np.inf), rows, Workers())
        values = within_turn(rows[:, 0], self.domain.period[0])
        return self._tails(values, False, Workers())

    def sf(self, X: ArrayLike) -> FloatArray:
        """Compute the probability of exceeding each value, in one column.

        Parameters
        ----------
        X : array-like of shape (n_samples,) or (n_samples, 1)
            The values.

        Returns
        -------
        probability : ndarray of shape (n_samples,)
            One less `cdf`, with all its digits however small it is.
        """
        self._check_one_column("sf")
        values = self._read("X", X, infinite=True)[:, 0]
        return self._tails(within_turn(values, self.domain.period[0]), True, Workers())

    def probability(self, low: Any, high: Any) -> Any:
        """Compute the probability of a box, with its faces.

        Parameters
        ----------
        low, high : array-like of shape (n_features,) or (n_boxes, n_features), or dict
            The corners, which may be infinite; a number stands for every column. An
            angle runs upwards from `low`, through 0 if need be, to `high`. In two
            dicts by column name or index, an end that is None or left out is open.

        Returns
        -------
        probability : float or ndarray of shape (n_boxes,)
            A float for one box.
        """
        if isinstance(low, Mapping) != isinstance(high, Mapping):
            raise TypeError(f"low and high must both be dicts, got {low!r}, {high!r}.")
        is_one = max(np.ndim(low), np.ndim(high)) <= (self.n_features > 1)
        first = self._read_ends("low", low, -np.inf)
        last = self._read_ends("high", high, np.inf)
        if len(first) != len(last) and 1 not in (len(first), len(last)):
            raise ValueError(
                f"low and high must match, got {len(first)} and {len(last)} rows."
            )
        first, last = np.broadcast_arrays(first, last)
        if (wrong := (first > last) & ~self.domain.periodic).any():
            raise ValueError(
                f"low must not exceed high, got {first[wrong][0]} and {last[wrong][0]}."
            )
        first = np.where(self._atoms, np.nextafter(first, -np.inf), first)
        masses = self._box(first, last, Workers())
        return float(masses[0]) if is_one else masses

    def _read_ends(self, name: str, given: Any, open_end: float) -> FloatArray:
        """Return one corner of each box, of shape (n_boxes, n_features)."""
        d = self.n_features
        if not isinstance(given, Mapping):
            rows = given if np.ndim(given) else [given] * d
            return self._read(name, rows, infinite=True)
        corner = np.full((1, d), open_end)
        for key, end in given.items():
            column = check_indices([key], d, self.feature_names)
            if end is not None:
                cell = self._read(name, [end], column, one_row=True, infinite=True)
                corner[:, column] = cell
        return corner

    def ppf(self, q: ArrayLike) -> Any:
        """Compute quantiles of one column: the least values whose `cdf` reaches `q`.

        Parameters
        ----------
        q : float or array-like
            Probabilities. Those of 0 and 1 give the ends of the support.

        Returns
        -------
        quantiles : float or ndarray
            In the shape of `q`.
        """
        self._check_one_column("ppf")
        levels = check_levels("q", as_real("q", q))
        flat, (low, high) = levels.ravel(), self._support[:, 0]
        values, inner = np.where(flat > 0, high, low), (flat > 0) & (flat < 1)
        values[inner] = self._quantiles(flat[inner], Workers()).clip(low, high) + 0.0
        return self._decode_column(values, 0).reshape(levels.shape)[()]

    def interval(self, probability: float) -> tuple[Any, Any]:
        """Compute the range of one column that leaves equal tails on both sides.

        Parameters
        ----------
        probability : float
            The mass within it, from 0 to 1.

        Returns
        -------
        low, high : float
            Two quantiles. For an angle or several bumps, `region` is shorter.
        """
        self._check_one_column("interval")
        mass = check_number("probability", probability, 0, 1)
        low, high = self.ppf([(1 - mass) / 2, (1 + mass) / 2]).tolist()
        return low, high


def within_turn(x: FloatArray, period: float) -> FloatArray:
    """Move angles to within [0, period]; other columns have a period of 0."""
    if not period:
        return x
    x = np.nan_to_num(x, nan=np.nan, posinf=period, neginf=0)
    return np.where(x == period, x, x % period)


def _cut_arcs(
    low: FloatArray, high: FloatArray, periods: FloatArray
) -> tuple[IndexArray, FloatArray, FloatArray]:
    """Cut boxes where an arc passes 0; return each piece's box, and its ends."""
    owners = np.arange(len(low))
    for j in np.flatnonzero(periods):
        a, b = within_turn(low[:, j], periods[j]), within_turn(high[:, j], periods[j])
        is_finite = np.isfinite(low[:, j]) & np.isfinite(high[:, j])
        spans_a_turn = is_finite & (high[:, j] >= low[:, j] + periods[j])
        whole = spans_a_turn | (b - a == periods[j])
        a[whole], b[whole] = -np.inf, np.inf
        cut = np.flatnonzero(a > b)
        rows = np.append(np.arange(len(a)), cut)
        owners, low, high = owners[rows], low[rows], high[rows]
        low[:, j] = np.append(a, np.zeros(len(cut)))
        high[:, j] = np.append(np.where(a > b, periods[j], b), b[cut])
    return owners, low, high
