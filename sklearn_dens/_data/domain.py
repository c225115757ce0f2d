"""Bounded and periodic columns."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from .._checks import check_number
from .._typing import FloatArray, IndexArray

MAX_END = 1e300  # of bounds and periods, so that images stay finite


class Domain(NamedTuple):
    """The ends of each column, infinite where open, and which ends are joined."""

    low: FloatArray
    high: FloatArray
    periodic: np.ndarray

    @property
    def folded(self) -> IndexArray:
        """The columns that have a bound or a period."""
        return np.flatnonzero(np.isfinite(self.low) | np.isfinite(self.high))

    def contains(self, X: FloatArray) -> np.ndarray:
        """Return which of the wrapped rows are within the bounds."""
        inside = np.ones(len(X), dtype=bool)
        for j in self.folded:
            inside &= (self.low[j] <= X[:, j]) & (X[:, j] <= self.high[j])
        return inside

    def check_inside(self, X: FloatArray) -> None:
        """Raise unless all the wrapped rows are within the bounds."""
        if self.folded.size and not (inside := self.contains(X)).all():
            raise ValueError(
                f"X must lie within bounds={self.bounds.tolist()}, got {X[~inside][0]}."
            )

    def wrap(self, X: FloatArray) -> FloatArray:
        """Move periodic columns, exactly, to within half a period of 0."""
        if not self.periodic.any():
            return X
        X = X.copy()
        for j in np.flatnonzero(self.periodic):
            period = 2 * self.high[j]
            rest = np.fmod(X[:, j], period)
            X[:, j] = rest - period * np.round(rest / period)
        return X

    def fold(self, X: FloatArray) -> FloatArray:
        """Reflect draws into the bounds, and wrap them into [0, period), in place."""
        for j in self.folded:
            low, high, x = self.low[j], self.high[j], X[:, j]
            width = high - low
            if self.periodic[j]:
                x[:] = np.mod(x, width)
                x[x == width] = 0
                continue
            for bound, inward, outside in ((low, 1, x < low), (high, -1, x > high)):
                excess = np.mod(np.abs(x[outside] - bound), 2 * width)
                x[outside] = bound + inward * np.minimum(excess, 2 * width - excess)
            np.clip(x, low, high, out=x)
        return X

    @property
    def bounds(self) -> FloatArray:
        """Each column's (low, high), infinite where open or periodic."""
        return np.where(self.periodic, [[-np.inf], [np.inf]], self[:2]).T

    @property
    def period(self) -> FloatArray:
        """Each column's period, or 0 if it has none."""
        return np.where(self.periodic, self.high - self.low, 0.0)

    def take(self, columns: Any) -> Domain:
        """Return the domain of some columns."""
        return Domain._make(field[columns] for field in self)

    def arguments(self) -> dict[str, Any]:
        """Return the `bounds` and `period` from which `check_domain` makes this."""
        if not self.folded.size:
            return {"bounds": None, "period": None}
        bounds, periods = self.bounds, self.period.tolist()
        return {
            "bounds": bounds if np.isfinite(bounds).any() else None,
            "period": [length or None for length in periods] if any(periods) else None,
        }


def check_domain(bounds: Any, period: Any, n_features: int) -> Domain:
    """Return the domain; a periodic column runs from minus to plus half its period."""
    low, high = np.full(n_features, -np.inf), np.full(n_features, np.inf)
    periodic = np.zeros(n_features, dtype=bool)
    if bounds is not None:
        for j, pair in enumerate(_pair_per_column(bounds, n_features)):
            if pair is not None:
                low[j], high[j] = _check_pair(pair)
    if period is not None:
        periods = list(period) if np.iterable(period) else [period] * n_features
        if len(periods) != n_features:
            raise ValueError(
                f"period must be a number or {n_features} of them (one a column, None "
                f"if not periodic), got {period!r}."
            )
        for j, length in enumerate(periods):
            if length is None:
                continue
            if np.isfinite([low[j], high[j]]).any():
                raise ValueError(
                    f"Column {j} has both bounds and a period. Give None for one."
                )
            high[j] = check_number("period", length, 1 / MAX_END, MAX_END) / 2
            low[j], periodic[j] = -high[j], True
    return Domain(low, high, periodic)


def _pair_per_column(bounds: Any, n_features: int) -> list[Any]:
    entries = list(bounds) if np.iterable(bounds) else []
    if len(entries) == 2 and not any(map(np.iterable, entries)):
        return [entries] * n_features
    if len(entries) != n_features:
        raise ValueError(
            f"bounds must be (low, high) or {n_features} such pairs (one a column), "
            f"got {bounds!r}."
        )
    return entries


def _check_pair(pair: Any) -> tuple[float, float]:
    if np.shape(pair) != (2,):
        raise ValueError(f"bounds must hold (low, high) pairs, got {pair!r}.")
    low, high = (
        open_end
        if end is None or end == open_end
        else check_number("bounds", end, -MAX_END, MAX_END)
        for end, open_end in zip(pair, (-np.inf, np.inf), strict=True)
    )
    if high - low < 1 / MAX_END:
        raise ValueError(
            f"bounds must have low < high, by {1 / MAX_END:g} or more, got {pair!r}."
        )
    return low, high
