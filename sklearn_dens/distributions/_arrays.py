"""Checks of the arrays that distributions take."""

from collections.abc import Collection, Iterator, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._data.frames import (
    as_frame,
    cell_numbers,
    cells_of,
    column_numbers,
    read_numbers,
)
from .._native.finite import all_finite
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray


def as_real(name: str, value: ArrayLike) -> FloatArray:
    """Return an aligned, C-ordered float64 array, which may be the caller's."""
    if type(value) is np.ndarray and value.dtype == np.float64 and value.flags.carray:
        return value
    if as_frame(value) is not None:
        value = read_numbers(value).values
    try:
        given = cells_of(value)
        if given.dtype == object:  # where any cell may be a time, or missing
            given = cell_numbers(given)
        elif given.dtype.kind in "mM":
            given = column_numbers(given, name)[0]
        if given.dtype.kind not in "biuf":
            raise TypeError(f"got dtype {given.dtype}")
        array = np.asarray(given, dtype=np.float64, order="C")
    except (TypeError, ValueError) as error:
        raise TypeError(f"{name} must be an array of real numbers: {error}") from error
    return array if array.flags.aligned else array.copy()


def check_array(
    name: str,
    value: ArrayLike,
    ndim: Collection[int] | None = None,
    workers: Workers | None = None,
    gaps: bool = False,
    infinite: bool = False,
    columns: Sequence[str] = (),
) -> FloatArray:
    """Return `as_real` with one of the dimensions in `ndim`, finite unless allowed.

    An error about a cell names its column, if those have names.
    """
    array = as_real(name, value)
    if ndim is not None and array.ndim not in ndim:
        allowed = " or ".join(map(str, ndim))
        raise ValueError(
            f"{name} must have {allowed} dimensions, got shape {array.shape}."
        )
    if all_finite(array, workers or Workers()):
        return array
    is_wrong = np.isnan(array) & (not gaps) | np.isinf(array) & (not infinite)
    if not is_wrong.any():
        return array
    cell = array.flat[place := int(is_wrong.argmax())]
    wanted = "hold numbers" if infinite else "be finite"
    where = f" in column {columns[place % len(columns)]!r}" if columns else ""
    why = f" {name} must not hold missing values." if np.isnan(cell) else ""
    raise ValueError(f"{name} must {wanted}, got {cell}{where}.{why}")


def check_vector(name: str, value: ArrayLike, size: int | None = None) -> FloatArray:
    """Return a finite vector that is not empty; a number is a vector of one."""
    vector = check_array(name, value, (0, 1)).reshape(-1)
    if not vector.size or size not in (None, vector.size):
        raise ValueError(
            f"{name} must have length {size or '1 or more'}, got {vector.size}."
        )
    return vector


def check_weights(name: str, value: ArrayLike, size: int) -> FloatArray:
    """Return non-negative weights, not all zero, scaled to a sum of 1."""
    weights = check_vector(name, value, size)
    if weights.min() < 0 or weights.max() == 0:
        raise ValueError(
            f"{name} must be non-negative and not all zero, got values from "
            f"{weights.min():g} to {weights.max():g}."
        )
    if weights.max() <= 1 and abs(weights.sum() - 1) < 1e-15:
        return weights
    weights = weights / weights.max()  # so that the sum cannot overflow
    return weights / weights.sum()


def check_rows(
    X: ArrayLike,
    n_features: int | None = None,
    workers: Workers | None = None,
    name: str = "X",
    rows_name: str = "n_samples",
    keep_integers: bool = False,
    **options: Any,
) -> FloatArray:
    """Return checked rows; a flat array is one column, or one row of several."""
    if keep_integers and type(X) is np.ndarray and X.dtype == np.intp and X.ndim <= 2:
        given = np.require(X, requirements=["C", "A"])
    else:
        given = check_array(name, X, (0, 1, 2), workers, **options)
    rows = given
    if given.ndim < 2:
        rows = given.reshape((-1, 1) if n_features in (None, 1) else (1, -1))
    if not rows.shape[1] or n_features not in (None, rows.shape[1]):
        raise ValueError(
            f"{name} must have shape ({rows_name}, {n_features or 'n_features'}), "
            f"got {given.shape}."
        )
    return rows


def check_indices(
    indices: Any, n_features: int, names: Sequence[str] | None
) -> IndexArray:
    """Return distinct column numbers, from names or from numbers of either sign."""
    given = list(indices) if np.ndim(indices) else [indices]
    known = list(names or ())
    if unknown := [key for key in given if isinstance(key, str) and key not in known]:
        raise ValueError(
            f"There is no column {unknown[0]!r}: the columns are "
            f"{known or 'known by position alone'}."
        )
    numbers = [known.index(key) if isinstance(key, str) else key for key in given]
    message = (
        f"indices must be one or more distinct integers from {-n_features} to "
        f"{n_features - 1}, or names, got {indices!r}."
    )
    if numbers and np.asarray(numbers).dtype.kind not in "iu":
        raise TypeError(message)
    if np.ndim(numbers) > 1 or not numbers:
        raise ValueError(message)
    columns = [int(number) % n_features for number in numbers]
    inside = -n_features <= min(numbers) and max(numbers) < n_features
    if not inside or len(set(columns)) < len(columns):
        raise ValueError(message)
    return np.array(columns, dtype=np.intp)


def split_columns(
    indices: Any, n_features: int, names: Sequence[str] | None
) -> tuple[IndexArray, IndexArray]:
    """Return the columns to condition on, and the others in their own order."""
    given = check_indices(indices, n_features, names)
    if len(given) == n_features:
        raise ValueError(
            f"indices must leave at least one of the {n_features} columns, "
            f"got {indices!r}."
        )
    is_rest = np.ones(n_features, dtype=bool)
    is_rest[given] = False
    return given, np.flatnonzero(is_rest)


def check_levels(name: str, levels: FloatArray) -> FloatArray:
    """Return an array of probabilities."""
    if len(wrong := levels[~((levels >= 0) & (levels <= 1))]):
        raise ValueError(f"{name} must hold probabilities in [0, 1], got {wrong[0]}.")
    return levels


def patterns(marked: np.ndarray) -> Iterator[tuple[IndexArray, IndexArray]]:
    """Yield each group of rows that have the same columns marked, and those columns."""
    order = np.lexsort(np.packbits(marked, axis=1).T)
    changes = (marked[order[1:]] != marked[order[:-1]]).any(axis=1)
    for rows in np.split(order, np.flatnonzero(changes) + 1) if len(order) else ():
        yield rows, np.flatnonzero(marked[rows[0]])
