"""Put values in the gaps of an array or a frame, and keep its form."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data.frames import as_frame, cells_of
from .._table.frames import as_times, build_table


def fill_table(
    X: Any, missing: np.ndarray, completed: np.ndarray, kinds: Sequence[str] | None
) -> Any:
    """Return a copy of `X`, given its incomplete rows as a distribution filled them."""
    gaps = missing[missing.any(axis=1)]
    found = {
        j: _typed(completed[gaps[:, j], j], kinds[j] if kinds else "number")
        for j in np.flatnonzero(gaps.any(axis=0)).tolist()
    }
    if (frame := as_frame(X)) is None:
        filled = np.array(X)
        for j, values in found.items():
            filled[missing[:, j], j] = values
        return filled
    columns = list(frame.iter_columns())
    changed = [_fill(columns[j], missing[:, j], each) for j, each in found.items()]
    return (frame.with_columns(changed) if changed else frame.clone()).to_native()


def _typed(values: np.ndarray, kind: str) -> np.ndarray:
    """Return labels as they are, numbers as floats, and seconds as times."""
    if not all(isinstance(value, float) for value in values):
        return values
    numbers = values.astype(np.float64)
    return numbers if kind == "number" else as_times(numbers, kind)


def _fill(series: Any, gaps: np.ndarray, values: np.ndarray) -> Any:
    cells = cells_of(series).copy()
    if (held := _in_dtype(series, gaps, values)) is not None:
        cells[gaps] = held
        empty = series.to_frame()[np.empty(0, np.intp), :].to_native()
        return next(nw.from_native(build_table([cells], empty)).iter_columns())
    if gaps.all():
        cells = values
    elif values.dtype.kind == "f":
        return _fill(series.cast(nw.Float64), gaps, values)
    else:
        cells = cells.astype(object)
        cells[gaps] = values
    given: Any = cells.tolist() if cells.dtype == object else cells
    return nw.new_series(series.name, given, backend=series.implementation)


def _in_dtype(series: Any, gaps: np.ndarray, values: np.ndarray) -> np.ndarray | None:
    """Return the values as a column holds them, or None if its dtype cannot."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        labels = set(series.cat.get_categories().to_list())
        return values if labels.issuperset(values.tolist()) else None
    if gaps.all() and not dtype.is_temporal():
        return None  # its library guessed the dtype
    if dtype.is_integer() or dtype == nw.Boolean:
        whole = values.astype(np.int64 if dtype.is_integer() else bool)
        return whole if np.all(whole == values) else None
    return values
