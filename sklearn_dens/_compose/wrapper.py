"""What the estimators that wrap a density share.

The density may be one of this package's or any other with `fit` and
`score_samples`, bare or inside pipelines and parameter searches.
"""

import copy
from inspect import signature
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import MetaEstimatorMixin, clone
from sklearn.pipeline import Pipeline
from sklearn.utils import Tags, check_array, get_tags
from sklearn.utils.validation import has_fit_parameter, validate_data

from .._base.estimator import DensityEstimator, Estimator
from .._data.validation import check_sample_weight, is_frame
from .._data.weights import as_frequencies
from .._kde.estimator import ParzenKDE
from .._typing import FloatArray, IndexArray

MAX_REPEATED_VALUES = 250_000_000


class DensityMetaEstimator(MetaEstimatorMixin, Estimator):
    """An estimator whose `estimator` parameter is a density, or None for a KDE."""

    estimator: Any

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if hasattr(self.estimator, "__sklearn_tags__"):
            accepted = get_tags(self.estimator).input_tags
            for name in ("allow_nan", "categorical", "positive_only", "string"):
                setattr(tags.input_tags, name, getattr(accepted, name))
        return tags

    def _new_density(self) -> Any:
        """Return an unfitted copy of the density."""
        if self.estimator is None:
            return ParzenKDE()
        if not all(hasattr(self.estimator, name) for name in ("fit", "score_samples")):
            raise TypeError(
                "estimator must be None or a density with fit and score_samples, got "
                f"{self.estimator!r}."
            )
        return clone(self.estimator)

    def _check_table(self, X: ArrayLike, density: Any, *, reset: bool = False) -> Any:
        """Return rows for `density`, leaving it whatever it may want to interpret."""
        if _takes_floats(density):
            return self._check_rows(X, reset=reset)
        if not is_frame(X):
            given = X
            X = check_array(X, dtype=None, ensure_all_finite=False, estimator=self)
            if np.asarray(X).dtype.kind == "U" and not isinstance(given, np.ndarray):
                X = np.array(given, dtype=object)  # numbers beside strings stay numbers
        return validate_data(self, X, reset=reset, skip_check_array=True)


def _takes_floats(density: Any) -> bool:
    """Return whether this is one of our densities, with the usual input checks."""
    return (
        isinstance(density, DensityEstimator)
        and type(density)._check_rows is Estimator._check_rows
    )


def is_search(estimator: Any) -> bool:
    """Return whether this is a parameter search, such as ``GridSearchCV``."""
    return all(hasattr(estimator, name) for name in ("estimator", "cv", "refit"))


def take_rows(X: Any, rows: IndexArray) -> Any:
    """Return some rows of an array or a data frame."""
    return X.take(rows, axis=0) if hasattr(X, "take") else X[rows]  # polars has none


def weighted_rows(
    X: Any, sample_weight: ArrayLike | None
) -> tuple[Any, FloatArray | None, IndexArray | slice]:
    """Return the rows of positive weight, their frequencies, and where they were."""
    weights = as_frequencies(check_sample_weight(sample_weight, len(X)))
    if weights is None or weights.all():
        return X, weights, slice(None)
    kept = np.flatnonzero(weights)
    return take_rows(X, kept), weights[kept], kept


def fit_density(density: Any, X: Any, weights: FloatArray | None) -> Any:
    """Fit a copy of `density`; if it takes no weights, to rows repeated that often."""
    density = clone(density)
    if weights is None or np.all(weights == 1):
        return density.fit(X)
    if arguments := weight_arguments(density, weights):
        return density.fit(X, **arguments)
    most_rows = MAX_REPEATED_VALUES // X.shape[1]
    fractions = weights[weights != weights.round()]
    if not fractions.size and weights.sum() <= most_rows:
        rows = np.repeat(np.arange(len(weights)), weights.astype(np.intp))
        return density.fit(take_rows(X, rows))
    if weights.min() == weights.max():
        return density.fit(X)
    found = fractions[0] if fractions.size else f"a total of {weights.sum():g}"
    raise ValueError(
        f"{type(density).__name__} takes no weights, so rows are repeated for it, and "
        f"sample_weight must be whole numbers that total at most {most_rows}, got "
        f"{found}."
    )


def weight_arguments(estimator: Any, weights: FloatArray | None) -> dict[str, Any]:
    """Return what gives `weights` to `fit`; nothing if its last step takes none."""
    if weights is None or not hasattr(estimator, "fit"):
        return {}
    if is_search(estimator):
        return weight_arguments(estimator.estimator, weights)
    if not isinstance(estimator, Pipeline):
        takes_weights = has_fit_parameter(estimator, "sample_weight")
        return {"sample_weight": weights} if takes_weights else {}
    if not weight_arguments(estimator[-1], weights):
        return {}
    if get_config()["enable_metadata_routing"]:
        return {"sample_weight": weights}
    return {
        f"{name}__{keyword}": weights
        for name, step in estimator.steps
        for keyword in weight_arguments(step, weights)
    }


def _transformers(pipeline: Pipeline) -> list[Any]:
    steps = (step for _, step in pipeline.steps[:-1])
    return [step for step in steps if step not in (None, "passthrough")]


def last_step(density: Any, X: Any = None) -> tuple[Any, Any]:
    """Return the density inside a fitted one, and any rows as it is given them."""
    if is_search(density):
        return last_step(density.best_estimator_, X)
    if not isinstance(density, Pipeline):
        return density, X
    for step in _transformers(density):
        X = None if X is None else step.transform(X)
    return last_step(density[-1], X)


def proper_log_density(density: Any, X: Any) -> FloatArray:
    """Return each row's log density, by the proper version where there is one."""
    density, X = last_step(density, X)
    if isinstance(density, DensityEstimator):
        return density._proper_log_density(density._check_rows(X))
    log_density = np.array(density.score_samples(X), dtype=np.float64)
    if not np.all(log_density < np.inf):
        raise ValueError(
            "estimator must give log densities that are finite or -inf, but "
            f"{type(density).__name__} gave {log_density.max()}."
        )
    return log_density


def draw_rows(density: Any, n_samples: int, rng: np.random.Generator) -> np.ndarray:
    """Return draws from a fitted density, in no particular order."""
    if is_search(density):
        return draw_rows(density.best_estimator_, n_samples, rng)
    if isinstance(density, Pipeline):
        X = draw_rows(density[-1], n_samples, rng)
        for step in reversed(_transformers(density)):
            X = step.inverse_transform(X)
        return np.asarray(X)
    seed = int(rng.integers(2**32))
    if "random_state" in signature(density.sample).parameters:
        return density.sample(n_samples, random_state=seed)
    # scikit-learn's mixtures use their own seed, and return components too.
    density = copy.copy(density)
    density.random_state = seed
    drawn = density.sample(n_samples)
    return drawn[0] if isinstance(drawn, tuple) else drawn
