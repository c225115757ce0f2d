"""From a table's description to its distribution."""

from __future__ import annotations

import math
from functools import partial

import numpy as np

from .._data.source import Batch, Source
from .._data.weights import thin_out
from .._native.threads import Workers
from .._typing import FloatArray
from ..distributions._table import TableMixture
from ..distributions._table_view import View
from . import ensemble
from .description import Codes, Description, Found, recode

# The mixtures are chosen on at most this many rows, and this many cells.
_MOST_ROWS, _MOST_CELLS = 2**15, 2**21
# What a label scores that is not among those declared. As it does not depend on the
# number of rows, it favours none of several fits that are compared.
_LOG_UNLISTED = math.log(1e-6)


def fit_table(
    source: Source, table: Description, rng: np.random.Generator, workers: Workers
) -> TableMixture:
    """Search the views on a sample, and refine what that finds on all the rows."""
    tail_weight = 1 / (table.n_observations + 1)
    resolution = [each.cell for each in table.columns]
    views, tail_view = _views(table.columns, math.log(tail_weight))
    tail = ensemble.tail_of(tail_view, resolution, tail_weight)

    X, weights, recurs = table.X, table.weights, table.recurs
    size = min(_MOST_ROWS, _MOST_CELLS // X.shape[1])
    if len(X) > size:
        kept, shares = thin_out(weights, size)
        X, weights, recurs = X[kept], shares * min(size, weights.sum()), recurs[kept]
    folds = ensemble.Folds.deal(X, weights, recurs, rng)
    candidates = ensemble.search(views, tail, resolution, folds, rng, workers)
    if len(table.X) > size or not table.is_whole:
        totals = source.weights.total, table.n_observations
        prepare = partial(_prepare, table.codes, *totals)
        candidates = ensemble.refine(candidates, source, prepare, workers)
    parts = [
        ensemble.join(own, tail_weight)
        for view in views
        if (own := [each for each in candidates if each.family.view is view])
    ]
    return TableMixture._from_parts([*parts, tail])


def _views(found: list[Found], log_novelty: float) -> tuple[list[View], View]:
    """Return the views that differ from each other, and that of the tail."""
    columns = []
    for each in found:
        is_listed = each.column.levels is not None and each.declared.values is not None
        novelty = _LOG_UNLISTED if is_listed else log_novelty
        columns.append(each.column._replace(log_novelty=novelty))
    *chosen, tail = zip(*(each.maps for each in found), strict=True)
    distinct = {tuple(map(id, maps)): maps for maps in chosen}
    return [View(columns, maps) for maps in distinct.values()], View(columns, tail)


def _prepare(
    codes: Codes, total: float, n_observations: float, batch: Batch
) -> tuple[FloatArray, FloatArray]:
    X = recode(codes, batch.X.copy()) if codes else batch.X
    return X, batch.weights.each / total * n_observations
