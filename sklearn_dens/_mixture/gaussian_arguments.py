"""What a family of Gaussian components needs to know about the rows, as plain data."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._data.resolution import CELL_DEVIATION
from .._data.robust import quantiles
from .._data.schema import Schema
from .._data.source import Batch, Source
from .._gaussian import gaps
from .._gaussian.moments import is_diagonal
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._covariance import diagonal_of
from .gaussian_components import SPHERICAL_TYPES
from .gaussian_forms import DIAGONAL_TYPES, FullComponents, gaussian_components
from .objective import Rows
from .rows import PartitionedRows

_GENEROUS = 1000  # times the usual gap between 34 quantiles: 100 deviations or so


def describe_families(
    covariance_types: Sequence[str],
    source: Source,
    rows: Rows,
    schema: Schema,
    resolution: FloatArray,
    names: tuple[str, ...] | None,
    is_lone: bool,
) -> list[dict[str, Any]]:
    """Return what a stream keeps for each type, widest first.

    Its "family" is the arguments of `gaussian_components`. A stream of one component,
    which `is_lone`, is as exact as its moments are. So with gaps it also keeps the
    "summary" that those were fitted to.
    """
    first, *others = covariance_types
    n_features = rows.X.shape[1]
    diagonal = is_diagonal("diag" if first in DIAGONAL_TYPES else first, n_features)
    data = source if isinstance(rows, PartitionedRows) else Batch(rows.X, rows.weights)
    with rows.workers.as_default():
        summary = data.reduce(
            lambda batch: gaps.summarize_any(batch, diagonal, Workers()),
            lambda earlier, later: gaps.merge_any(earlier, later, Workers()),
        )
        if gaps.is_gappy(summary):
            gaps.check_columns(summary, names)
        summary = {**summary, "weight": source.weights.total}
        fitted, kept = _fit_summary(summary, first, is_lone)
    constant_floor = resolution * (schema.n_values == 1) * CELL_DEVIATION
    arguments: dict[str, Any] = {
        "covariance_type": first,
        "constant_scale": np.maximum(schema.constant_scale, constant_floor),
        "widths": None,
        "resolution": resolution,
        "has_gaps": False,
        **fitted,
    }
    family = gaussian_components(**arguments)
    if isinstance(family, FullComponents) and family.collinear:
        arguments["widths"] = np.array([_width(x, rows.weights) for x in rows.X.T])
    choices = [{"family": arguments, **kept}]
    for kind in others:
        own = {**arguments, "covariance_type": kind}
        if kind in DIAGONAL_TYPES:
            variances = diagonal_of(own["moments"]["covariance"]).copy()
            own["moments"] = {**own["moments"], "covariance": variances}
        choices.append({"family": own, **({} if kind in DIAGONAL_TYPES else kept)})
    return choices


def with_batch(stream: Any, batch: Batch, is_lone: bool) -> Any:
    """Return a stream whose family describes the earlier rows and these together."""
    stream, arguments, workers = dict(stream), stream["family"], Workers()
    past = stream.pop("summary", arguments["moments"])
    new = gaps.summarize_any(batch, gaps.has_only_variances(past), workers)
    summary = gaps.merge_any(past, new, workers)
    fitted, kept = _fit_summary(summary, arguments["covariance_type"], is_lone)
    return {**stream, "family": arguments | fitted, **kept}


def _fit_summary(
    summary: Any, covariance_type: str, is_lone: bool
) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return the arguments that follow from any summary, and what else to keep."""
    if not gaps.is_gappy(summary):
        return {"moments": summary}, {}
    moments = gaps.maximize(summary, Workers())[0]
    is_kept = is_lone and not gaps.is_large(summary)
    if is_kept and covariance_type in SPHERICAL_TYPES:
        moments = gaps.weigh_by_cells(moments, summary)
    kept = {"summary": summary} if is_kept else {}
    return {"moments": moments, "has_gaps": True}, kept


def _width(column: FloatArray, weights: FloatArray) -> float:
    """Return a generous scale for a column that ignores the space between clusters."""
    seen = ~np.isnan(column)
    marks = quantiles(column[seen, None], weights[seen], np.linspace(0, 1, 34))
    return _GENEROUS * float(np.median(np.diff(marks, axis=0))) or np.inf
