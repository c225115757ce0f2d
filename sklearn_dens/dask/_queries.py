"""Lazy answers to partitioned queries."""

from __future__ import annotations

from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from dask.delayed import delayed
from sklearn.base import clone

from .._base.estimator import Estimator
from ._arrays import as_table, blocks_of, stacked
from ._kept_rows import KeptRows
from ._partitions import for_tasks


def apply(estimator: Any, method: str, X: Any) -> da.Array:
    """Return a method's results, a block at a time, for the model as it is now."""
    if not (isinstance(estimator, Estimator) and hasattr(estimator, method)):
        raise TypeError(
            f"estimator must be one of sklearn_dens that has {method}, "
            f"got {estimator!r}."
        )
    estimator._check_fitted()
    X = as_table(X)
    if X.shape[1] != estimator.n_features_in_:
        raise ValueError(
            f"X has {X.shape[1]} features, but {type(estimator).__name__} is expecting "
            f"{estimator.n_features_in_} features as input."
        )
    empty = _no_results(estimator, method)
    kept = vars(estimator).get("_rows")
    if not isinstance(kept, KeptRows):
        model = delayed(for_tasks(estimator), traverse=False)
        call = delayed(partial(_call, method, empty))
        return stacked([call(model, block) for block in blocks_of(X)], X, empty)

    parts = kept.split(X)
    check = delayed(partial(_checked, for_tasks(clone(estimator))))
    finish = delayed(partial(_or_else, empty))
    results = [finish(kept.answer(method, check(block))) for block in blocks_of(parts)]
    joined = stacked(results, parts, empty)
    return joined if parts is X else joined.rechunk({0: X.chunks[0]})


def _no_results(estimator: Any, method: str) -> np.ndarray:
    """Return what the method would give for no rows."""
    classes = getattr(estimator, "classes_", None)
    if method == "predict":
        return np.empty(0, np.intp if classes is None else classes.dtype)
    if method == "predict_proba":
        return np.empty(
            (0, estimator.n_components_ if classes is None else len(classes))
        )
    return np.empty(0)


def _call(method: str, empty: np.ndarray, model: Estimator, X: np.ndarray) -> Any:
    return getattr(model, method)(X) if X.shape[0] else empty


def _checked(checker: Estimator, X: np.ndarray) -> np.ndarray:
    return for_tasks(checker)._check_rows(X, reset=True) if X.shape[0] else X


def _or_else(empty: np.ndarray, results: np.ndarray | None) -> np.ndarray:
    return empty if results is None else results
