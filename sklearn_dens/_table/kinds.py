"""What each column of a table is: as the user declared it, or as its cells show."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from .._checks import check_option
from .._data.domain import check_domain
from .._data.frames import column_numbers
from .._data.heaps import find_point_masses
from .._data.labels import missing_labels
from .._data.resolution import find_resolution
from .._typing import FloatArray
from ..distributions._maps import EVERYWHERE
from ..distributions._table_columns import Column, into_turn
from .maps import REPEATS, Values

KINDS = "numeric", "count", "categorical", "boolean", "date", "duration", "angle"
LABELS = "categorical", "boolean"

_REPEATED = 3  # an extreme value with this many rows is taken for a limit
# Exact draws stop short of 0 and 1, by this share of the way to the nearest value.
_INSIDE = 1e-3
_ON_GRID = 0.99  # the share of the rows that a grid must hold
_SLACK = 0.01  # of a step; a value so near a grid is on it
_MOST_DECIMALS = 9
# The cell of a repeated value that is on no grid, as a share of the usual small gap.
_NARROW = 0.01
_UNIQUE = 0.7  # identifiers give at least this share of the rows a label of their own
_FEW_LABELS = 20  # so few are a category, however rarely they repeat


class Declared(NamedTuple):
    """An entry of `columns`. A `kind` of None is still to be inferred."""

    kind: str | None = None
    bounds: tuple[float, float] = EVERYWHERE
    period: float = 0.0
    values: np.ndarray | None = None

    @classmethod
    def check(cls, entry: Any, name: str) -> Declared:
        """Read None, a kind, or a dict with any of the fields."""
        entry = entry if isinstance(entry, Mapping) else {"kind": entry}
        label = f"The entry of columns for column {name}"
        if unknown := set(entry) - set(cls._fields):
            raise ValueError(
                f"{label} may have the keys {cls._fields}, got {unknown.pop()!r}."
            )
        kind, bounds, period, values = map(entry.get, cls._fields)
        if values is not None:
            values = np.array(values, dtype=object)
            if values.ndim != 1 or not values.size or missing_labels(values).any():
                raise ValueError(
                    f"{label} must list its values, got {entry['values']!r}."
                )
        if kind is not None:
            check_option(label, kind, KINDS)
        if kind == "angle" and period is None:
            period = 2 * math.pi
        if (kind in LABELS and bounds is not None) or (
            period is not None and kind not in (None, "angle")
        ):
            raise ValueError(f"{label} contradicts itself: {entry!r}.")
        try:
            if np.shape(bounds) == (2,):  # they may be dates
                ends = column_numbers(np.array(bounds, dtype=object), name)[0]
                bounds = [
                    b if b is None else e for b, e in zip(bounds, ends, strict=True)
                ]
            domain = check_domain([bounds], [period], 1)
        except (TypeError, ValueError) as error:
            raise type(error)(f"{label} is not valid. {error}") from None
        low, high = domain.bounds[0].tolist()
        period = float(domain.period[0])
        return cls("angle" if period else kind, (low, high), period, values)

    def entry(self) -> Any:
        """Return what `check` reads as this, but for its `values`."""
        if self.period:
            return {"kind": self.kind, "period": self.period}
        if self.bounds == EVERYWHERE:
            return self.kind
        low, high = (end if math.isfinite(end) else None for end in self.bounds)
        return {"kind": self.kind, "bounds": (low, high)}


class Rounding(NamedTuple):
    """How a column was recorded: on a grid, if `step` is not 0, and to `decimals`.

    An angle was recorded in the turn that starts at `turn`, such as months from 1.
    """

    step: float = 0.0
    origin: float = 0.0
    decimals: int | None = None
    turn: float = 0.0

    @classmethod
    def find(cls, column: Values, step: float | None) -> Rounding:
        """Find the finest grid in use, unless its `step` is given."""
        values, counts = column
        origin, decimals = float(values[counts.argmax()]), _decimals(values)
        if step is not None:
            return cls(step, origin, decimals if step else None)
        if len(values) == 1:
            return cls(0.0, origin, decimals)
        # The usual step may be that of heaps, with other rows between them.
        usual = find_resolution(values, counts)
        for step in (usual, np.diff(values).min()) if usual else ():
            with np.errstate(over="ignore", invalid="ignore"):
                multiples = (values - origin) / step
                whole = multiples.round()
                fits = (np.abs(multiples - whole) < _SLACK) & (np.abs(whole) < 1e12)
            if counts[fits].sum() >= _ON_GRID * counts.sum() and fits.sum() > 1:
                step = np.ptp(values[fits]) / np.ptp(whole[fits])
                return cls(float(step), origin, decimals)
        return cls(0.0, origin, decimals)

    def record(self, x: FloatArray, column: Column) -> FloatArray:
        """Return draws as the column would have recorded them."""
        if not column.period:
            return self.apply(x, column.reach)
        x = into_turn(self.apply(x, EVERYWHERE), self.turn, column.period)
        return x if self.decimals is None else x.round(self.decimals)

    def apply(self, x: FloatArray, reach: tuple[float, float]) -> FloatArray:
        """Round values as the column was, and keep them within `reach`."""
        if self.step:
            low, high = (np.array(reach) - self.origin) / self.step
            limits = np.ceil(low - _SLACK), np.floor(high + _SLACK)
            x = np.clip(((x - self.origin) / self.step).round(), *limits)
            x = self.origin + self.step * x
        x = x if self.decimals is None else x.round(self.decimals)
        return x.clip(*reach) + 0.0  # never -0


def _decimals(values: FloatArray) -> int | None:
    """Return the fewest decimal places that hold the values, if a few do."""
    if np.abs(values).max() > 2**53:
        return None
    single = values.astype(np.float32)
    dtype = np.float32 if np.array_equal(single, values) else np.float64
    parts = values[:: 1 + len(values) // 16], values  # a few rule most places out
    for decimals in range(_MOST_DECIMALS + 1):
        if all(np.array_equal(x.round(decimals).astype(dtype), x) for x in parts):
            return decimals
    return None


def unsmoothed_values(column: Values) -> FloatArray:
    """Return the values that no view may smooth over."""
    values, counts = column
    if len(values) == 1 or (len(values) == 2 and counts.sum() > 4):
        return values
    return find_point_masses(values, counts)


def cell_width(
    column: Values, rounding: Rounding, masses: FloatArray, is_repeated: bool
) -> float:
    """Return the width that a value stands for; 0 if it is exact and none repeats."""
    gaps = np.diff(column.values)
    if not len(gaps):
        return rounding.step or 1.0
    if not (rounding.step or is_repeated):
        return 0.0
    width = rounding.step or _NARROW * np.quantile(gaps, 0.25, method="lower")
    width = max(width, 64 * np.spacing(np.abs(column.quantiles([0.5])[0])))
    return float(np.diff(masses).min(initial=width))


def describe_numbers(
    column: Values, declared: Declared, rounding: Rounding, cell: float, name: str
) -> tuple[Column, str]:
    """Return a column of numbers, which is checked against what was declared."""
    (values, counts), (low, high) = column, declared.bounds
    first, last = values[[0, -1]].tolist()
    if first < low or last > high:
        raise ValueError(
            f"Column {name} of X must lie within its bounds {declared.bounds}, got "
            f"{first if first < low else last}."
        )
    is_whole = rounding.decimals == 0 and first >= 0
    if declared.kind == "count" and not np.all(values % 1 == 0) & (first >= 0):
        raise ValueError(
            f"Column {name} of X must hold counts, which are whole and not negative."
        )
    kind = declared.kind or ("count" if is_whole and rounding.step == 1 else "numeric")
    # Beyond the data lies about one row's worth of mass, so these limits cost little.
    if counts[0] >= _REPEATED:
        low = first
    if counts[-1] >= _REPEATED:
        high = last
    extent = reach = low, high
    if first >= 0 and kind != "date":
        inset = 0.0 if rounding.step else _INSIDE
        top = 1 - inset * (1 - last) if last <= 1 else math.inf
        reach = max(low, inset * first), min(high, top)
    if kind == "count":
        extent = reach
    low, high = rounding.apply(np.array(extent), extent).tolist()  # onto the grid
    extent = min(low, first), max(high, last)
    described = Column(
        is_count=kind == "count",
        bounds=declared.bounds,
        extent=extent,
        reach=(max(reach[0], extent[0]), min(reach[1], extent[1])),
        extremes=(first, last),
        scale=float(column.scale(cell)),
    )
    return described, kind


def refuse_identifiers(counts: FloatArray, name: str) -> None:
    """Raise if most rows have a label of their own, so that a new row's is unseen."""
    unique = counts[counts < REPEATS].sum()
    if len(counts) > _FEW_LABELS and unique > _UNIQUE * counts.sum():
        raise ValueError(
            f"Column {name} of X looks like identifiers or free text: it has "
            f"{len(counts)} different labels, and most rows have their own. Drop it, "
            "parse it if it holds dates or numbers, or declare it 'categorical' in "
            "columns."
        )
