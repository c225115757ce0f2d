"""Put values in the gaps of an array or a frame, and keep its form."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._data.frames import as_frame, cells_of
from .._table.frames import as_times, build_table


def fill_table(X: Any, missing: np.ndarray, found: Mapping[int, np.ndarray]) -> Any:
    """Return a copy of `X` with the values `found` for the gaps of each column."""
    if (frame := as_frame(X)) is None:
        filled = np.array(X)
        for j, values in found.items():
            filled[missing[:, j], j] = _like(values, filled)
        return filled
    columns = list(frame.iter_columns())
    changed = [_fill(columns[j], missing[:, j], each) for j, each in found.items()]
    return (frame.with_columns(changed) if changed else frame.clone()).to_native()


def _like(values: np.ndarray, cells: np.ndarray) -> np.ndarray:
    """Turn seconds back into times, if that is what the cells hold."""
    if cells.dtype.kind in "mM" and values.dtype.kind == "f":
        return as_times(values, "date" if cells.dtype.kind == "M" else "duration")
    return values


def _fill(series: Any, gaps: np.ndarray, values: np.ndarray) -> Any:
    cells = cells_of(series)
    values = _like(values, cells)
    if _holds(series, gaps, values):
        cells = cells.copy()
        cells[gaps] = values
        empty = series.to_frame()[np.empty(0, np.intp), :].to_native()
        return next(nw.from_native(build_table([cells], empty)).iter_columns())
    if not gaps.all():
        cells = cells.astype(np.float64 if values.dtype.kind == "f" else object)
        cells[gaps] = values
        values = cells
    given: Any = values.tolist() if values.dtype.kind in "OU" else values
    return nw.new_series(series.name, given, backend=series.implementation)


def _holds(series: nw.Series[Any], gaps: np.ndarray, values: np.ndarray) -> bool:
    """Return whether the dtype of a column can hold these values."""
    dtype = series.dtype
    if dtype in (nw.Categorical, nw.Enum):
        return set(values.tolist()) <= set(series.cat.get_categories().to_list())
    if dtype.is_integer() or dtype == nw.Boolean:
        if values.dtype.kind not in "biuf":
            return False
        return bool(
            np.all(values == values.astype(int if dtype.is_integer() else bool))
        )
    # A column of nothing but gaps has whatever dtype its library guessed.
    return not gaps.all() or dtype.is_temporal()
