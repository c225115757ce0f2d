"""Counts of labels. Two labels are the same if Python finds them equal."""

from collections.abc import Hashable, Sequence
from copy import deepcopy
from numbers import Real
from typing import Any

import joblib
import numpy as np

from .._native.discrete import number_labels
from .._native.threads import blocks
from .._typing import FloatArray, IndexArray
from .frames import Table, as_frame, cells_of, column_names, is_missing, unmasked

_BLOCK_ROWS = 2**20


def with_common_dtype(arrays: Sequence[np.ndarray]) -> list[np.ndarray]:
    """Return arrays of one dtype that keeps the labels of all.

    NumPy's own choice can turn numbers into strings, or round large integers.
    """
    if len({array.dtype.kind for array in arrays}) == 1 or all(map(is_exact, arrays)):
        dtype = np.result_type(*{array.dtype for array in arrays})
        return [array.astype(dtype, copy=False) for array in arrays]
    return list(map(_as_objects, arrays))


def _as_objects(labels: np.ndarray) -> np.ndarray:
    if labels.dtype.kind not in "mM":
        return labels.astype(object, copy=False)
    # The Python type that a time converts to depends on its unit.
    rounded = labels.astype(f"{labels.dtype.kind}8[us]")
    return np.where(rounded == labels, rounded.astype(object), labels.astype(object))


def is_exact(array: np.ndarray) -> bool:
    """Return whether an array holds numbers in the range where float64 is exact."""
    return array.dtype.kind in "iuf" and not np.any(np.abs(array, dtype=float) >= 2**53)


def read_labels(X: Any) -> Table:
    """Turn lists and frames into an array, changing no label; leave the rest."""
    if isinstance(X, Table):
        return X
    if isinstance(X, list | tuple):
        array = np.asarray(X)
        exact = array.dtype.kind in "biu" or is_exact(array)
        return Table(array if exact else np.array(X, dtype=object))
    if (frame := as_frame(X)) is None or not frame.columns:
        return Table(unmasked(X))
    # Unlike `cells_of`, the frame's own conversion keeps a date's time zone.
    columns = [
        cells_of(column) if column.null_count() else np.asarray(column.to_native())
        for column in frame.iter_columns()
    ]
    return Table(np.array(with_common_dtype(columns)).T, column_names(frame))


def missing_labels(cells: np.ndarray) -> np.ndarray:
    """Return which of a column of `cells_of` are gaps."""
    if cells.dtype != object:
        return cells != cells
    labels, codes = factorize_objects(cells)
    return np.array([is_missing(_key(label)) for label in labels])[codes]


def count_labels(
    column: np.ndarray, weights: FloatArray | None
) -> tuple[np.ndarray, FloatArray]:
    """Return the distinct labels of a column, sorted, and their positive weights."""
    labels, codes = _factorize(column)
    totals = np.bincount(codes, weights, len(labels)).astype(np.float64, copy=False)
    order = _sorting_order(labels)
    order = order[totals[order] > 0]
    return labels[order], totals[order]


def merge_labels(
    first: tuple[np.ndarray, FloatArray], second: tuple[np.ndarray, FloatArray]
) -> tuple[np.ndarray, FloatArray]:
    """Return `count_labels` of two batches together, from that of each."""
    labels, totals = zip(first, second, strict=True)
    joined = np.concatenate(with_common_dtype(labels))
    return count_labels(joined, np.concatenate(totals))


def label_places(labels: np.ndarray) -> dict[Hashable, int]:
    """Return the dictionary that `find_labels` needs."""
    return {_key(label): place for place, label in enumerate(_as_objects(labels))}


def find_labels(column: np.ndarray, places: dict[Hashable, int]) -> IndexArray:
    """Return the place of each label in a column, or ``len(places)`` if it has none."""
    labels, codes = _factorize(column)
    found = [places.get(_key(label), len(places)) for label in _as_objects(labels)]
    return np.array(found, dtype=np.intp).take(codes)


def encode_labels(cells: np.ndarray, places: dict[Hashable, int]) -> FloatArray:
    """Return `find_labels` of a column of `cells_of`, with NaN for its gaps."""
    codes = np.full(len(cells), np.nan)
    if len(cells) and (seen := ~missing_labels(cells)).any():
        codes[seen] = find_labels(cells[seen], places)
    return codes


def _factorize(column: np.ndarray) -> tuple[np.ndarray, IndexArray]:
    """Return distinct labels, maybe with unused ones, and each row's index in them."""
    if column.dtype.kind in "OSUT":
        labels, codes = factorize_objects(column)
        _check_labels(labels if labels.dtype == object else labels[:0])
        return labels, codes
    if column.dtype.kind == "c":
        raise ValueError(f"Complex data not supported as labels, got {column[0]}.")
    column = np.ascontiguousarray(column)
    if column.dtype.kind in "biuf":
        low, high = column.min().item(), column.max().item()
        # Whole numbers in a short range are their own indices, and need no sort.
        if high - low < min(len(column), 2**16) and max(-low, high) < 2**53:
            codes = column.astype(np.intp, copy=False)
            if column.dtype.kind != "f" or np.array_equal(codes, column):
                labels = np.arange(int(low), int(high) + 1).astype(column.dtype)
                return labels, codes - int(low) if low else codes
    labels, codes = _unique_in_blocks(column)
    _check_labels(labels[[0, -1]])  # the sort puts infinity, NaN and NaT at the ends
    return labels, codes


def _unique_in_blocks(column: np.ndarray) -> tuple[np.ndarray, IndexArray]:
    """Return ``np.unique`` and its inverse, by sorts short enough for Ctrl-C."""
    if len(column) <= _BLOCK_ROWS:
        return np.unique(column, return_inverse=True)
    codes, found = np.empty(len(column), dtype=np.intp), []
    parts = list(blocks(len(column), 1, _BLOCK_ROWS))
    for block in parts:
        labels, codes[block] = np.unique(column[block], return_inverse=True)
        found.append(labels)
    merged = np.unique(np.concatenate(found))
    for block, labels in zip(parts, found, strict=True):
        codes[block] = merged.searchsorted(labels).take(codes[block])
    return merged, codes


def factorize_objects(column: np.ndarray) -> tuple[np.ndarray, IndexArray]:
    """Return the distinct objects or strings, and each row's index in them."""
    try:
        firsts, codes = number_labels(column)
        labels = column[firsts]
    except TypeError:
        firsts, codes = number_labels(np.fromiter(map(_key, column), dtype=object))
        labels = deepcopy(column[firsts])  # unhashable labels are mutable
    return labels, codes


def _key(label: Any) -> Hashable:
    """Return the label, or a digest of it if it is a list or the like."""
    try:
        hash(label)
    except TypeError:
        return (Hashable, joblib.hash(label))
    return label


def _check_labels(labels: np.ndarray) -> None:
    for label in labels:
        missing = is_missing(_key(label))
        if missing or (isinstance(label, float | np.floating) and np.isinf(label)):
            raise ValueError(
                f"X must hold labels, not NaN, infinity or missing values, got {label}."
                " To model missing values, give them a label of their own."
            )


def _sorting_order(labels: np.ndarray) -> IndexArray:
    """Sort numbers, then strings, then anything else by how it prints."""
    if labels.dtype != object:
        return np.argsort(labels, kind="stable")
    keys = list(map(_rank, labels))
    return np.array(sorted(range(len(keys)), key=keys.__getitem__), dtype=np.intp)


def _rank(label: Any) -> tuple[int, Any]:
    if isinstance(label, Real | np.bool_):
        return 0, label
    return (1, label) if isinstance(label, str) else (2, repr(label))
