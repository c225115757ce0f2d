"""Lazy answers to partitioned queries."""

from __future__ import annotations

import copy
import math
from collections.abc import Callable
from typing import Any, cast

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import is_regressor
from sklearn.utils.validation import check_is_fitted

from .._base.estimator import Estimator
from .._base.partitioned import partitioned_query
from ._arrays import as_table, blocks_of, stacked
from ._partitions import Partitions, task

MAX_GATHERED_VALUES = 2**24  # for one block of queries


def apply(estimator: Any, method: str, X: Any) -> da.Array:
    """Return a method's results, a block at a time, for the model as it is now."""
    if not (isinstance(estimator, Estimator) and hasattr(estimator, method)):
        raise TypeError(
            f"estimator must be one of sklearn_dens that has {method}, "
            f"got {estimator!r}."
        )
    check_is_fitted(estimator)
    X = as_table(X)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    empty = _no_results(estimator, method)
    if (partitioned := partitioned_query(estimator)) is None:
        model = delayed(copy.copy(estimator), traverse=False)
        call = task(_call, 1, method, empty)
        return stacked([call(model, block) for block in blocks_of(X)], X, empty)

    query, check = partitioned
    source, parts = cast(Partitions, query.source), X
    limit = math.ceil(MAX_GATHERED_VALUES / query.values_per_query)
    has_many_rows = source.weights.n_rows * X.shape[1] > MAX_GATHERED_VALUES
    if has_many_rows and max(X.chunks[0]) > limit:
        parts = X.rechunk({0: limit})
    checked = task(_checked, 1, check)
    finish = task(_finish, 1, query.finish, method, empty)
    results = [
        finish(source.lazy_reduce(query.summarize, query.merge, checked(block)))
        for block in blocks_of(parts)
    ]
    joined = stacked(results, parts, empty)
    return joined if parts is X else joined.rechunk({0: X.chunks[0]})


def _no_results(estimator: Any, method: str) -> np.ndarray:
    """Return what the method would give for no rows."""
    classes = getattr(estimator, "classes_", None)
    if method == "predict" and not is_regressor(estimator):
        return np.empty(0, np.intp if classes is None else classes.dtype)
    if method == "predict_proba":
        n_columns = estimator.n_components_ if classes is None else len(classes)
        return np.empty((0, n_columns))
    return np.empty(0)


def _call(method: str, empty: np.ndarray, model: Estimator, X: np.ndarray) -> Any:
    return getattr(model, method)(X) if len(X) else empty


def _checked(check: Callable[[Any], np.ndarray], X: np.ndarray) -> np.ndarray:
    return check(X) if len(X) else X


def _finish(
    finish: Callable[..., Any], method: str, empty: np.ndarray, found: Any
) -> Any:
    _, summary = found
    return empty if summary is None else finish(method, summary)
