"""Data as users hold them, read as numbers or as labels, with the columns' names.

Dates and durations become seconds, and every kind of missing value becomes NaN.
"""

from __future__ import annotations

import datetime as dt
from collections.abc import Iterator
from typing import Any, NamedTuple, SupportsIndex

import narwhals.stable.v2 as nw
import numpy as np

from .._typing import FloatArray, IndexArray

_EPOCH = np.datetime64(0, "s")
# Narwhals takes 25 microseconds to find that these are not frames or series.
_BUILT_IN = list, tuple, float, int
_NOT_FRAMES = np.ndarray, *_BUILT_IN
_TIMES = (dt.date, dt.timedelta, np.datetime64, np.timedelta64)


class Table(NamedTuple):
    """Rows, and what is known of their columns.

    Attributes
    ----------
    values : array-like
        Whatever could not be read as a table is left here as it was given.
    names : tuple of str or None
    kinds : tuple of str or None
        "number", "date" or "duration" for each column; None if none is a time.
    """

    values: Any
    names: tuple[str, ...] | None = None
    kinds: tuple[str, ...] | None = None

    def take(self, rows: IndexArray | slice) -> Table:
        """Return some of the rows."""
        if (frame := as_frame(self.values)) is None:
            return self._replace(values=self.values[rows])
        return self._replace(values=frame[rows, :].to_native())

    def name_of(self, j: SupportsIndex) -> str:
        """Return a column's name, or its position, for a message."""
        return repr(self.names[j]) if self.names else str(j)


def as_frame(X: Any) -> nw.DataFrame[Any] | None:
    """Return the frame of any library that `X` is, or None."""
    if isinstance(X, _NOT_FRAMES):
        return None
    frame = nw.from_native(X, pass_through=True)
    return frame if isinstance(frame, nw.DataFrame) else None


def column_names(frame: nw.DataFrame[Any] | None) -> tuple[str, ...] | None:
    """Return a frame's names. Labels that are not text, such as 0 and 1, are none."""
    names = () if frame is None else tuple(frame.columns)
    is_text = [isinstance(name, str) for name in names]
    if any(is_text) and not all(is_text):
        raise TypeError(f"Column names must all be strings, or none, got {names}.")
    return names if any(is_text) else None


def read_numbers(X: Any) -> Table:
    """Return `X` with an array of numbers for its values, if it is a table."""
    if isinstance(X, Table):
        return X
    if type(X) is np.ndarray and X.dtype.kind in "biuf":
        return Table(X)
    if (frame := as_frame(X)) is not None:
        table = Table(None, column_names(frame))
        is_numeric = all(dtype.is_numeric() for dtype in frame.schema.values())
        values = frame.to_numpy() if is_numeric or frame.is_empty() else None
        if values is not None and (values.dtype != object or not values.size):
            return table._replace(values=values)
        X = frame
    else:
        table = Table(np.asanyarray(X) if isinstance(X, list | tuple) else X)
        rows = table.values
        if not isinstance(rows, np.ndarray) or rows.ndim != 2 or not rows.size:
            return table
        if rows.dtype.kind not in "mMOSU" and not np.ma.isMaskedArray(rows):
            return table
        X = rows
    columns = list(columns_of(X))
    values, kinds = np.empty((len(columns), len(columns[0]))), []
    for j, cells in enumerate(columns):
        values[j], kind = column_numbers(cells, table.name_of(j))
        kinds.append(kind)
    return Table(
        values.T, table.names, tuple(kinds) if {*kinds} != {"number"} else None
    )


def columns_of(X: Any) -> Iterator[np.ndarray]:
    """Yield the `cells_of` each column of an array or a frame."""
    frame = as_frame(X)
    return map(cells_of, X.T if frame is None else frame.iter_columns())


def split_rows(X: Any, n_columns: int) -> list[np.ndarray]:
    """Return the columns of rows that may hold labels, or of one flat row."""
    X = X.values if isinstance(X, Table) else X
    if as_frame(X) is None:
        X = np.array(X, object) if isinstance(X, list | tuple) else cells_of(X)
        if X.ndim < 2:
            X = X.reshape((-1, 1) if n_columns == 1 else (1, -1))
    cells = list(columns_of(X))
    if len(cells) != n_columns:
        raise ValueError(f"Rows must have {n_columns} columns, got {len(cells)}.")
    return cells


def concatenate_rows(parts: list[Any], order: IndexArray) -> Any:
    """Join arrays, or frames of the same columns, and put the rows in this order."""
    frames = [frame for frame in map(as_frame, parts) if frame is not None]
    if not frames:
        return np.concatenate(parts)[order]
    return nw.maybe_reset_index(nw.concat(frames)[order, :]).to_native()


def cells_of(column: Any) -> np.ndarray:
    """Return a series or an array as a plain array, whose gaps are NaN, NaT or None."""
    if type(column) is np.ndarray or isinstance(column, _BUILT_IN):
        return np.asarray(column)
    column = nw.from_native(column, series_only=True, pass_through=True)
    if isinstance(column, nw.Series):
        missing = column.is_null().to_numpy()
        # Given a gap, a library may turn integers into floats, or the gap into one.
        present = (column.drop_nulls() if missing.any() else column).to_numpy()
    elif np.ma.isMaskedArray(column):
        missing = np.ma.getmaskarray(column)
        present = column.data[~missing]
    else:
        return np.asarray(column)
    if not missing.any():
        return present.reshape(missing.shape)
    has_nan = present.dtype.kind in "fmM"
    cells = np.full(missing.shape, None).astype(present.dtype if has_nan else object)
    cells[~missing] = present
    return cells


def unmasked(X: Any) -> Any:
    """Return a masked array as its `cells_of`, and anything else as it is."""
    return cells_of(X) if np.ma.isMaskedArray(X) else X


def column_numbers(cells: np.ndarray, name: str) -> tuple[FloatArray, str]:
    """Return the numbers in a column of `cells_of`, and its kind."""
    if cells.dtype == object:
        first = next((cell for cell in cells if not is_missing(cell)), None)
        if isinstance(first, _TIMES):
            gap = type(_as_time(first))("NaT", "s")
            cells = np.array([gap if is_missing(c) else _as_time(c) for c in cells])
    if cells.dtype.kind in "mM":
        # Whole seconds and the rest, so that every resolution gives the same float.
        whole = cells.astype(f"{cells.dtype.kind}8[s]")
        second, is_date = np.timedelta64(1, "s"), cells.dtype.kind == "M"
        seconds = (whole - _EPOCH if is_date else whole) / second
        return seconds + (cells - whole) / second, "date" if is_date else "duration"
    try:
        if cells.dtype.kind == "c":
            raise ValueError("Complex data not supported")
        try:
            return cells.astype(np.float64), "number"
        except TypeError:  # as pandas' NA does not convert
            cells = np.where(list(map(is_missing, cells)), np.nan, cells)
            return cells.astype(np.float64), "number"
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"Column {name} of X must hold numbers or times ({error}). TableDensity "
            "takes categories beside numbers, and DiscreteDensity takes labels."
        ) from None


def cell_numbers(cells: np.ndarray) -> FloatArray:
    """Return the numbers in an array of objects, which may mix them with times."""
    if {*map(type, cells.flat)} <= {int, float}:
        return cells.astype(np.float64)
    return np.array(list(map(_number, cells.flat))).reshape(cells.shape)


def _number(cell: Any) -> float:
    if is_missing(cell):
        return np.nan
    is_time = isinstance(cell, _TIMES)
    return column_numbers(np.array([cell]), "")[0][0] if is_time else float(cell)


def is_missing(cell: Any) -> bool:
    """Return whether this is None, NaN, NaT or pandas' NA."""
    if isinstance(cell, np.ndarray):
        return cell is np.ma.masked
    # NaN and NaT differ from themselves, and NA is neither equal nor unequal.
    same = cell == cell
    return cell is None or not (same is True or same is np.True_)


def _as_time(cell: Any) -> Any:
    if isinstance(cell, dt.datetime) and cell.tzinfo is not None:
        cell = cell.astimezone(dt.timezone.utc).replace(tzinfo=None)
    if hasattr(cell, "to_numpy"):  # pandas' times, which may hold nanoseconds
        return cell.to_numpy()
    if isinstance(cell, dt.date):
        return np.datetime64(cell)
    return np.timedelta64(cell) if isinstance(cell, dt.timedelta) else cell
