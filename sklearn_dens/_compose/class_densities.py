"""Make the densities of several classes comparable.

What a class's own rows cannot tell, such as the width of a column that is constant
in it, is taken from all rows. Or the class with the fewest would gain by its ignorance.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import check_array

from .._data.labels import as_label_rows, count_labels
from .._data.resolution import (
    CELL_DEVIATION,
    STEP_FLOOR,
    column_steps,
    narrowest_bandwidth,
)
from .._data.robust import standard_deviation
from .._discrete.estimator import DiscreteDensity
from .._histogram.bins import choose_edges
from .._histogram.estimator import HistogramDensity
from .._kde.estimator import ParzenKDE
from .._mixture.gradient_gmm import GradientGMM
from .._native.threads import Workers
from .._typing import FloatArray, IndexArray
from .wrapper import is_search, weight_arguments


def class_densities(
    density: Any,
    X: Any,
    y: np.ndarray,
    weights: FloatArray | None,
    members: list[IndexArray],
) -> Iterator[Any]:
    """Yield an unfitted `density` once for each class's rows, changing it in place."""
    last, X = _freeze_transformers(density, X, y, weights)
    scales = None
    if isinstance(last, DiscreteDensity):
        if last.family == "categorical" and last.n_categories is None:
            columns = check_array(as_label_rows(X), dtype=None, ensure_all_finite=False)
            last.n_categories = [len(count_labels(x, None)[0]) for x in columns.T]
    elif np.array_equal(getattr(last, "constant_scale", 0), 1):
        with np.errstate(invalid="ignore"):  # the check sums X, which may overflow
            X = check_array(X, dtype=np.float64, order="C")
        scales = _constant_scales(last, X, weights, members)
    for i in range(len(members)):
        if scales is not None:
            last.set_params(constant_scale=scales[i])
        yield density


def _constant_scales(
    density: Any, X: FloatArray, weights: FloatArray | None, members: list[IndexArray]
) -> FloatArray:
    """Return the `constant_scale` of each class: the spread over all, as a rule."""
    spread = standard_deviation(X, weights)
    scales = np.tile(np.where(spread > 0, spread, 1.0), (len(members), 1))
    is_mixture = getattr(density, "n_components", 1) != 1
    if not (is_mixture or isinstance(density, ParzenKDE | HistogramDensity)):
        return scales
    constant = np.array([(X[rows] == X[rows[0]]).all(axis=0) for rows in members])
    if not constant.any():
        return scales

    if isinstance(density, HistogramDensity):  # its one bin is as wide as the others'
        edges, _ = choose_edges(
            density.bins, density.range, X, weights, scales[0], Workers()
        )
        scales[:] = [np.median(np.diff(column)) * CELL_DEVIATION for column in edges]
        return scales

    # Rounding keeps a column this wide in the classes in which it varies.
    floors = np.zeros(X.shape[1])
    mixed = np.flatnonzero(constant.any(axis=0) & ~constant.all(axis=0))
    if is_mixture:
        floors[mixed] = CELL_DEVIATION * column_steps(X[:, mixed], weights)
        if not isinstance(density, GradientGMM):  # angles have the floor of a kernel
            floors *= STEP_FLOOR / CELL_DEVIATION
        return np.maximum(scales, floors)
    if isinstance(density.bandwidth, str) and density.bandwidth in ("loo", "sj"):
        floors[mixed] = [narrowest_bandwidth(X[:, j], weights) for j in mixed]

    # A rule multiplies the scale by a rate, which differs from class to class.
    floors[spread == 0] = 1
    sizes = [len(rows) if weights is None else weights[rows].sum() for rows in members]
    rates = np.power(sizes, -1 / (X.shape[1] + 4))[:, None]
    return np.maximum(scales, np.minimum(floors, 1e300 * rates) / rates)


def _freeze_transformers(
    density: Any, X: Any, y: np.ndarray, weights: FloatArray | None
) -> tuple[Any, Any]:
    """Fit transformers to all classes; return the last step, and what it is given."""
    if is_search(density):
        found = _freeze_transformers(density.estimator, X, y, weights)
        _refuse_frozen_candidates(density)
        return found
    if not isinstance(density, Pipeline):
        return density, X
    for i, (name, step) in enumerate(density.steps[:-1]):
        if step not in (None, "passthrough"):
            X = step.fit(X, y, **weight_arguments(step, weights)).transform(X)
            density.steps[i] = name, FrozenEstimator(step)
    return _freeze_transformers(density[-1], X, y, weights)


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
