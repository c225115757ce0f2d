"""From Dask arrays to lazy blocks of whole rows, and back."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import Any
from uuid import uuid4

import dask.array as da
import numpy as np
from dask.delayed import Delayed
from dask.highlevelgraph import HighLevelGraph

from .._data.frames import cells_of


def as_table(X: Any) -> da.Array:
    """Return a two-dimensional Dask array with one chunk of columns."""
    # A data frame is refused: its column names would be lost, and so go unchecked.
    if not isinstance(X, da.Array | np.ndarray):
        raise TypeError(
            f"X must be a Dask or NumPy array, got {type(X).__name__}. Convert a data "
            "frame with to_dask_array() or to_numpy()."
        )
    if X.ndim != 2 or X.shape[1] == 0:
        raise ValueError(
            "X must have shape (n_samples, n_features), with at least one column, "
            f"got {X.shape}."
        )
    table = _as_array(X)
    if math.isnan(table.shape[1]):
        table = _with_sizes(table)
    return table.rechunk({1: -1})


def blocks_of(array: da.Array) -> list[Delayed]:
    """Return the chunks of an array that is split by rows alone."""
    return list(array.to_delayed().ravel())


def aligned_blocks(X: da.Array, **columns: Any) -> list[tuple[Any, ...]]:
    """Return each block of `X` with its part of each column, or None for none."""
    if any(column is not None for column in columns.values()):
        X = _with_sizes(X)
    parts: list[Sequence[Any]] = [blocks_of(X)]
    for name, column in columns.items():
        if column is None:
            parts.append([None] * X.numblocks[0])
            continue
        array = _with_sizes(_as_array(column))
        if array.ndim == 0:
            array = da.broadcast_to(array, X.shape[:1], chunks=X.chunks[:1])
        if array.shape != X.shape[:1]:
            raise ValueError(
                f"{name} must have shape ({X.shape[0]},), one value a row, "
                f"got {array.shape}."
            )
        parts.append(blocks_of(array.rechunk(X.chunks[:1])))
    return list(zip(*parts, strict=True))


def stacked(results: Sequence[Any], X: da.Array, empty: np.ndarray) -> da.Array:
    """Join one result for each block of `X`; `empty` is the result for no rows."""
    # Dask's `concatenate` would drop the empty chunks.
    name, columns = f"answers-{uuid4().hex}", empty.shape[1:]
    layer: Any = {(name, i, *[0] * len(columns)): r.key for i, r in enumerate(results)}
    graph = HighLevelGraph.from_collections(name, layer, dependencies=results)
    return da.Array(graph, name, (X.chunks[0], *[(n,) for n in columns]), meta=empty)


def _as_array(values: Any) -> da.Array:
    if isinstance(values, da.Array):
        return values
    if hasattr(values, "to_dask_array"):
        return values.to_dask_array()
    # Dask cannot choose chunks for objects, such as labels.
    array = np.array(cells_of(values))
    return da.from_array(array, chunks=-1 if array.dtype.hasobject else "auto")


def _with_sizes(array: da.Array) -> da.Array:
    """Return the array with chunks of known size, which may take a pass over it."""
    if not math.isnan(array.size):
        return array
    return array.copy().compute_chunk_sizes()  # which works in place
