"""What a family of Gaussian components needs to know about the rows, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from .._data.frames import Table
from .._data.resolution import CELL_DEVIATION
from .._data.robust import quantiles
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._gaussian import gaps
from .._gaussian.moments import is_diagonal, merge, summarize
from .._native.finite import all_finite
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._covariance import diagonal_of
from .gaussian_forms import DIAGONAL_TYPES, FullComponents, gaussian_components
from .objective import Rows
from .rows import PartitionedRows


def describe_families(
    covariance_types: Sequence[str],
    source: Source,
    rows: Rows,
    schema: Schema,
    resolution: FloatArray,
    names: tuple[str, ...] | None,
) -> list[dict[str, Any]]:
    """Return the arguments of `gaussian_components` for each type, widest first."""
    first, *others = covariance_types
    diagonal = is_diagonal(
        "diag" if first in DIAGONAL_TYPES else first, rows.X.shape[1]
    )
    data = source if isinstance(rows, PartitionedRows) else Batch(rows.X, rows.weights)
    with rows.workers.as_default():
        summary = data.reduce(partial(_summarize, diagonal), _merge)
        if "rows" in summary and (unseen := gaps.unseen_columns(summary)).any():
            name = Table(None, names).name_of(int(unseen.argmax()))
            raise ValueError(f"Column {name} of X has only missing values. Drop it.")
        moments = {**_moments(summary), "weight": source.weights.total}
    constant_floor = resolution * (schema.n_values == 1) * CELL_DEVIATION
    arguments: dict[str, Any] = {
        "covariance_type": first,
        "moments": moments,
        "constant_scale": np.maximum(schema.constant_scale, constant_floor),
        "widths": None,
        "resolution": resolution,
        "has_gaps": "rows" in summary,
    }
    family = gaussian_components(**arguments)
    if isinstance(family, FullComponents) and family.collinear:
        arguments["widths"] = np.array([_width(x, rows.weights) for x in rows.X.T])
    choices = [arguments]
    for kind in others:
        choices.append({**arguments, "covariance_type": kind})
        if kind in DIAGONAL_TYPES:
            variances = diagonal_of(moments["covariance"]).copy()
            choices[-1]["moments"] = {**moments, "covariance": variances}
    return choices


def with_batch(arguments: dict[str, Any], batch: Batch) -> dict[str, Any]:
    """Return the arguments for the earlier rows and these together."""
    past = arguments["moments"]
    summary = _merge(past, _summarize(past["covariance"].ndim == 1, batch))
    gappy = {"has_gaps": True} if "rows" in summary else {}
    return {**arguments, "moments": _moments(summary), **gappy}


def _summarize(diagonal: bool, batch: Batch) -> Any:
    if all_finite(batch.X, workers := Workers()):
        return summarize(batch.X, batch.weights.given, workers, diagonal=diagonal)
    return gaps.summarize_gaps(batch, diagonal, 0.0, workers)


def _merge(earlier: Any, later: Any) -> Any:
    if "rows" in earlier or "rows" in later:
        return gaps.merge_gaps(earlier, later, 0.0, Workers())
    return merge(earlier, later)


def _moments(summary: Any) -> Any:
    return gaps.maximize(summary, Workers())[0] if "rows" in summary else summary


def _width(column: FloatArray, weights: FloatArray) -> float:
    """Return a generous scale for a column that ignores the space between clusters."""
    seen = ~np.isnan(column)
    marks = quantiles(column[seen, None], weights[seen], np.linspace(0, 1, 34))
    return 1000 * float(np.median(np.diff(marks, axis=0))) or np.inf
