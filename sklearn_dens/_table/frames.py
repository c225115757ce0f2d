"""Take a table apart into columns of cells, and build one of the same kind."""

from __future__ import annotations

import datetime as dt
from collections.abc import Sequence
from numbers import Number
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from .._data.frames import Table, as_frame, column_names, columns_of, is_missing
from .._typing import FloatArray

_NUMBERS = Number, np.bool_, dt.date, dt.timedelta, np.datetime64, np.timedelta64


def split_table(X: Any) -> tuple[list[np.ndarray], Table]:
    """Return the columns as `cells_of`, and a table of none of the rows."""
    table = X if isinstance(X, Table) else Table(X)
    if (frame := as_frame(table.values)) is not None and frame.columns and len(frame):
        empty = frame[np.empty(0, np.intp), :].to_native()
        return list(columns_of(table.values)), Table(empty, column_names(frame))
    rows = table.values
    if isinstance(rows, list | tuple) and np.asarray(rows).dtype.kind in "SU":
        rows = np.array(rows, dtype=object)  # or its numbers would become text too
    if not (isinstance(rows, np.ndarray) and rows.ndim == 2 and rows.size):
        rows = check_array(rows, dtype=None, ensure_all_finite=False)
    rows = rows if np.ma.isMaskedArray(rows) else np.asarray(rows)
    empty = np.empty((0, rows.shape[1]), rows.dtype)
    return list(columns_of(rows)), table._replace(values=empty)


def label_kinds(columns: Sequence[np.ndarray], empty: Any) -> list[str | None]:
    """Return "boolean" or "categorical" for each column of labels, and else None."""
    kinds = list(map(_label_kind, columns))
    if (frame := as_frame(empty)) is not None:
        for j, dtype in enumerate(frame.schema.values()):
            if dtype in (nw.Categorical, nw.Enum):
                kinds[j] = "categorical"
    return kinds


def _label_kind(cells: np.ndarray) -> str | None:
    examples: Any = cells[:1]
    if cells.dtype == object:
        examples = dict(zip(map(type, cells), cells, strict=True)).values()
    seen = [cell for cell in examples if not is_missing(cell)]
    if seen and all(isinstance(cell, bool | np.bool_) for cell in seen):
        return "boolean"
    return None if all(isinstance(cell, _NUMBERS) for cell in seen) else "categorical"


def as_times(seconds: FloatArray, kind: str) -> np.ndarray:
    """Return dates or durations, to the microsecond; the inverse of reading them."""
    ticks = np.clip((seconds * 1e6).round(), -9e18, 9e18).astype(np.int64)
    return ticks.view("M8[us]" if kind == "date" else "m8[us]")


def build_table(columns: Sequence[np.ndarray], empty: Any) -> Any:
    """Return the columns in the kind of array or frame of `empty`, with its dtypes."""
    if (frame := as_frame(empty)) is None:
        table = np.empty((len(columns[0]), len(columns)), empty.dtype)
        for j, cells in enumerate(columns):
            table[:, j] = _within(cells, empty.dtype)
        return table
    pairs = zip(columns, frame.iter_columns(), strict=True)
    parts = [_series(cells, like).to_frame() for cells, like in pairs]
    table = nw.concat(parts, how="horizontal").to_native()
    # Narwhals has no dtype for pandas' lists of categories or its nullable types.
    is_pandas = frame.implementation.is_pandas_like()
    return table.astype(dict(empty.dtypes)) if is_pandas else table


def _series(cells: np.ndarray, like: Any) -> nw.Series[Any]:
    backend, dtype = like.implementation, like.dtype
    if dtype.is_numeric():
        cells = _within(cells, like.to_numpy().dtype)
    values: Any = cells
    if cells.dtype.kind in "OU" and not backend.is_pandas_like():
        values = cells.tolist()
    series = nw.new_series(like.name, values, backend=backend)
    if cells.dtype.kind == "M" and (zone := getattr(dtype, "time_zone", None)):
        series = series.dt.replace_time_zone("UTC").dt.convert_time_zone(zone)
    if backend.is_pandas_like():
        return series
    native = like.to_native()
    cast = series.to_native().cast(
        native.type if backend.is_pyarrow() else native.dtype
    )
    return nw.from_native(cast, series_only=True).alias(like.name)


def _within(cells: np.ndarray, dtype: np.dtype[Any]) -> np.ndarray:
    """Round and clip numbers to what the dtype holds."""
    if cells.dtype.kind != "f" or dtype.kind not in "iuf":
        return cells
    if dtype.kind == "f":
        return np.clip(cells, np.finfo(dtype).min, np.finfo(dtype).max)
    limits = np.iinfo(dtype)
    highest = np.nextafter(float(limits.max) + 1, 0) // 1
    return np.clip(cells.round(), limits.min, highest).astype(dtype)
