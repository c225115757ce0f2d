"""Make the densities of several classes comparable.

What a class's own rows cannot tell, such as the width of a column that is constant
in it, is taken from all rows. Or the class with the fewest would gain by its ignorance.
"""

from typing import Any

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.utils import check_array, get_tags

from .._base.density import DensityEstimator
from .._base.estimator import overrides
from .._data.frames import read_numbers
from .._data.labels import count_labels, read_labels
from .._data.resolution import CELL_DEVIATION
from .._data.robust import standard_deviation
from .._data.schema import Schema
from .._typing import FloatArray
from .any_density import Training, given_to, weight_arguments
from .chain import Chain


def share_between_classes(density: Any, data: Training, y: np.ndarray) -> None:
    """Fit the transformers of `density` to all rows, and set what those rows tell."""
    chain, X = Chain(density), given_to(density, data.table)
    if chain.is_frozen:
        raise ValueError(
            "Each class needs a density of its own, so estimator must not end in a "
            f"frozen one, got {density!r}. Only transformers can be frozen."
        )
    for step in chain.transformers:
        transformer, arguments = (
            step.estimator,
            weight_arguments([step._replace(prefix="")], data.weights),
        )
        X = transformer.fit(X, y, **arguments).transform(X)
        name = step.pipeline.steps[step.position][0]
        step.pipeline.steps[step.position] = name, FrozenEstimator(transformer)
    for search in chain.searches:
        _refuse_frozen_candidates(search)
    if isinstance(chain.model, DensityEstimator) and not overrides(chain.model, "fit"):
        chain.model.set_params(**_pooled_parameters(chain.model, X, data.weights))


def _pooled_parameters(
    model: Any, X: Any, weights: FloatArray | None
) -> dict[str, Any]:
    """Return values from all rows for the parameters that are left to the data."""
    given = model.get_params()
    if get_tags(model).input_tags.string:
        if given.get("n_categories", 0) is not None:
            return {}
        rows = check_array(read_labels(X).values, dtype=None, ensure_all_finite=False)
        return {"n_categories": [len(count_labels(x, None)[0]) for x in rows.T]}
    automatic = [
        name
        for name in ("constant_scale", "resolution")
        if isinstance(given.get(name), str)
    ]
    if "constant_scale" not in automatic:
        return {}
    with np.errstate(invalid="ignore"):  # the check sums X, which may overflow
        rows = check_array(read_numbers(X).values, dtype=np.float64, order="C")
    spread = standard_deviation(rows, weights)
    pooled = {"constant_scale": np.where(spread > 0, spread, 1.0)}
    if "resolution" in automatic:
        # A column that is constant throughout is then as wide in every class.
        steps = Schema(rows, weights).resolution
        pooled["resolution"] = np.where(spread > 0, steps, 1 / CELL_DEVIATION)
    return pooled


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
