"""Make the densities of several classes comparable.

What a class's own rows cannot tell, such as the width of a column that is constant
in it, is taken from all rows. Or the class with the fewest would gain by its ignorance.
"""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array

from .._data.frames import read_numbers
from .._data.resolution import CELL_DEVIATION
from .._data.robust import standard_deviation
from .._data.schema import Schema, is_auto
from .._native.distinct import find_distinct
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .any_density import (
    Training,
    fit_density,
    fit_transformer,
    given_to,
    is_own,
    share_params,
)
from .chain import Chain


class ClassDensities:
    """Fits copies of a density to the rows of each class, with what all rows tell.

    It changes `density`: its transformers are fitted to all rows, and frozen.
    """

    def __init__(
        self, density: Any, data: Training, classes: np.ndarray, codes: IndexArray
    ) -> None:
        chain, X = Chain(density), given_to(density, data.table)
        if chain.is_frozen:
            raise ValueError(
                "Each class needs a density of its own, so estimator must not end in a "
                f"frozen one, got {density!r}. Only transformers can be frozen."
            )
        for step in chain.transformers:
            X = fit_transformer(step.estimator, X, classes[codes], data.weights)
            name = step.pipeline.steps[step.position][0]
            step.pipeline.steps[step.position] = name, FrozenEstimator(step.estimator)
        for search in chain.searches:
            _refuse_frozen_candidates(search)
        model, self._labels = chain.model, classes.tolist()
        self.density, self._model, self._scales = density, model, None
        share_params(model, X, data.weights)
        if is_own(model, "fit") and is_auto(getattr(model, "constant_scale", None)):
            rows = read_numbers(X).values
            rows = check_array(rows, dtype=float, order="C", ensure_all_finite=False)
            self._scales, steps = _constant_scales(rows, codes, data.weights)
            if is_auto(getattr(model, "resolution", None)):
                model.set_params(resolution=steps)

    def fit(self, data: Training, codes: IndexArray) -> list[Any]:
        """Return the density of each class, or None for one that has no row here."""
        groups = _group_rows(codes, len(self._labels))
        return [
            self._fit_class(code, data.take(rows)) if len(rows) else None
            for code, rows in enumerate(groups)
        ]

    def _fit_class(self, code: int, rows: Training) -> Any:
        if self._scales is not None:
            self._model.set_params(constant_scale=self._scales[code])
        try:
            return fit_density(self.density, rows)
        except ValueError as error:
            label = self._labels[code]
            raise ValueError(f"In the rows of class {label!r}: {error}") from error


def _constant_scales(
    X: FloatArray, codes: IndexArray, weights: FloatArray | None
) -> tuple[FloatArray, FloatArray]:
    """Return each class's `constant_scale`, and the resolution of all rows.

    A column that is constant in a class has its spread over all rows, narrowed by the
    evidence that this is: one over the value's share of the other classes' rows, but no
    more than the number of rows that show it, and not below its rounding.
    """
    each = np.ones(len(X)) if weights is None else weights
    spread = _deviations(X, weights)
    # A column that is constant throughout is as wide in every class.
    steps = np.where(spread > 0, Schema(X, weights).resolution, 1 / CELL_DEVIATION)
    spread[spread == 0] = 1
    least = np.minimum(spread, steps * CELL_DEVIATION)
    scales = np.tile(spread, (codes.max() + 1, 1))
    for code, rows in enumerate(_group_rows(codes)):
        if not 1 < len(rows) < len(X):
            continue
        own = X[rows]
        value = np.fmin.reduce(own)
        if (constant := np.flatnonzero(value == np.fmax.reduce(own))).size:
            others = np.where(codes == code, 0, each)
            shares = others @ (X[:, constant] == value[constant]) / others.sum()
            n_distinct = len(find_distinct(np.nan_to_num(own), Workers())[0])
            narrowed = spread[constant] * np.maximum(shares, 1 / n_distinct)
            scales[code, constant] = np.maximum(narrowed, least[constant])
    return scales, steps


def _deviations(X: FloatArray, weights: FloatArray | None) -> FloatArray:
    """Return the standard deviation of each column's known cells; 0 if it has none."""
    if (seen := ~np.isnan(X)).all():
        return standard_deviation(X, weights)
    each, spread = np.ones(len(X)) if weights is None else weights, np.zeros(X.shape[1])
    for j in np.flatnonzero(seen.any(axis=0)):
        spread[j] = standard_deviation(X[seen[:, j], j, None], each[seen[:, j]])[0]
    return spread


def _group_rows(codes: IndexArray, n_classes: int = 0) -> list[IndexArray]:
    """Return the rows of each class."""
    ends = np.bincount(codes, minlength=n_classes).cumsum()
    return np.split(codes.argsort(kind="stable"), ends[:-1])


def _refuse_frozen_candidates(search: Any) -> None:
    """Raise if a search would give each class a transformer of its own."""
    grids = getattr(search, "param_grid", getattr(search, "param_distributions", []))
    frozen = tuple(
        f"{name}__"
        for name, value in search.estimator.get_params().items()
        if isinstance(value, FrozenEstimator)
    )
    for grid in [grids] if isinstance(grids, dict) else grids:
        for name in grid:
            if f"{name}__".startswith(frozen):
                raise ValueError(
                    "All classes share the transformers, so estimator must search only "
                    f"the density's parameters, got {name!r}. Put the search around "
                    "DensityClassifier instead."
                )
