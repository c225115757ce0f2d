"""A fitted estimator as it is drawn: its densities, their axes, and the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_integer, check_option
from .._compose.chain import Chain
from .._data.frames import as_frame, cells_of, column_numbers
from .._data.sphere import TURN
from .._data.weights import check_sample_weight
from .._typing import FloatArray, IndexArray
from ..distributions import Distribution
from ._axis import Axis
from ._foreign import Scored, distribution_of, is_on_the_globe
from ._heaps import without_heaps
from ._marginal import Marginal

Features = int | str | Sequence[int | str] | None

_ROUNDING = 1e-6  # of a column's range; transformers may work in float32


def fitted_chain(estimator: Any) -> Chain:
    """Return the transformers and the model within a fitted estimator."""
    chain = Chain(estimator)
    for each in [*chain.searches, chain.model]:
        if isinstance(each, BaseEstimator):
            check_is_fitted(each)
    return chain


class View:
    """The densities within `estimator`: one, or one for each class.

    Steps that only shift and scale each column are undone, so the axes are the
    caller's. After other steps, the axes are the columns that the model sees:
    only there is its density known to integrate to 1.

    Attributes
    ----------
    models : list of estimator
    classes : ndarray or None
        The class of each model.
    priors : ndarray
        Their probabilities.
    axes : list of Axis
        One for each column, without limits.
    rows : ndarray of shape (n_samples, n_features) or None
        The rows of positive weight as the models see them, with NaN for a category.
    weights, codes : ndarray of shape (n_samples,) or None
        Their weights, and the position of each one's class, or -1.
    """

    def __init__(
        self,
        estimator: Any,
        X: ArrayLike | None,
        y: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
    ) -> None:
        steps = self._unwrap(estimator)
        model = self.models[0]
        self.distributions = list(map(distribution_of, self.models))
        self.rows: FloatArray | None = None
        self.weights: FloatArray | None = None
        self.codes: IndexArray | None = None
        self.axes = _own_axes(model, self.distributions[0], X)
        names = _column_names(X, estimator)
        if X is not None:
            seen = X
            for step in steps:
                seen = step.estimator.transform(seen)
            _check_columns(model if steps else Chain(estimator).model, seen)
            self.rows = self._read(seen)
        if steps and not self._undo_scaling(X):
            names = _transformed_names(steps, names, len(self.axes))
        self.labels = names or [f"x{j}" for j in range(len(self.axes))]
        self.axes = [
            axis._replace(label=label)
            for axis, label in zip(self.axes, self.labels, strict=True)
        ]
        if self.rows is not None:
            self._weigh(self.rows, y, sample_weight)
        elif y is not None or sample_weight is not None:
            raise ValueError("y and sample_weight need the rows X, got None.")

    def _unwrap(self, estimator: Any) -> list[Any]:
        """Find the models, and return the steps before them."""
        chain = fitted_chain(estimator)
        steps, model = chain.transformers, chain.model
        if not hasattr(model, "score_samples"):
            raise TypeError(
                "estimator must be a density with score_samples, "
                f"got {type(model).__name__}."
            )
        self.models, self.classes, self.priors = [model], None, np.ones(1)
        if hasattr(model, "class_prior_") and hasattr(model, "estimators_"):
            kept = np.flatnonzero(model.class_prior_)
            chains = [Chain(model.estimators_[code]) for code in kept]
            self.models = [each.model for each in chains]
            self.classes, self.priors = model.classes_[kept], model.class_prior_[kept]
            return steps + chains[0].transformers  # all classes share them
        wrapped = getattr(model, "estimator_", None)
        if hasattr(wrapped, "score_samples") and not hasattr(model, "distribution_"):
            return steps + self._unwrap(wrapped)
        return steps

    def _read(self, X: Any) -> FloatArray:
        if (frame := as_frame(X)) is None:
            given = cells_of(X) if np.ma.isMaskedArray(X) else X
            columns = list(check_array(given, dtype=None, ensure_all_finite=False).T)
        else:
            columns = list(frame.iter_columns())
        rows = np.full((len(columns[0]), len(columns)), np.nan)
        for j, (axis, column) in enumerate(zip(self.axes, columns, strict=True)):
            if axis.kind != "category":
                rows[:, j], kind = column_numbers(cells_of(column), str(j))
                if kind != axis.kind and {kind, axis.kind} & {"date", "duration"}:
                    raise ValueError(
                        f"Column {j} of X holds {kind}s, but the density was fitted "
                        f"on {axis.kind}s there."
                    )
        if np.isinf(rows).any() or not len(rows):
            raise ValueError("X must hold one or more rows, and no infinity.")
        return rows

    def _weigh(self, rows: FloatArray, y: Any, sample_weight: Any) -> None:
        weights = check_sample_weight(sample_weight, len(rows))
        kept = slice(None) if weights is None else weights > 0
        self.rows, self.weights = rows[kept], None if weights is None else weights[kept]
        if y is not None and self.classes is not None:
            labels = column_or_1d(cells_of(y))
            check_consistent_length(rows, labels)
            codes = {label: code for code, label in enumerate(self.classes.tolist())}
            self.codes = np.array([codes.get(each, -1) for each in labels.tolist()])[
                kept
            ]

    def _undo_scaling(self, X: ArrayLike | None) -> bool:
        """Adopt the columns of `X`, if each is a straight line in the model's."""
        given, seen = np.asarray(X), self.rows
        if seen is None or given.shape != seen.shape or given.dtype.kind not in "iuf":
            return False
        axes = []
        for axis, *pair in zip(self.axes, seen.T, given.T.astype(float), strict=True):
            u, x = np.array(pair)[:, ~np.isnan(pair).any(axis=0)]
            if len(np.unique(u)) < 3:  # any two values lie on a line
                return False
            scale = (x[u.argmax()] - x[u.argmin()]) / np.ptp(u)
            offset = x[u.argmin()] - scale * u.min()
            if not np.all(np.abs(offset + scale * u - x) < _ROUNDING * np.ptp(x)):
                return False
            axes.append(axis if axis.is_on_a_map else axis.converted(offset, scale))
        self.axes = axes
        return True

    def columns(self, features: Features) -> list[int]:
        """Return the positions of distinct columns; by default, all but categories."""
        numeric = [j for j, axis in enumerate(self.axes) if axis.kind != "category"]
        if features is None and numeric:
            return [1, 0] if self.axes[0].kind == "latitude" else numeric
        if not numeric:
            raise ValueError(
                "estimator must have a column of numbers or times to draw."
            )
        given = np.ravel(np.array(features, dtype=object)).tolist()
        names = [self.labels[j] for j in numeric]
        columns = [
            check_integer("features", each, 0, len(self.labels) - 1)
            if isinstance(each, int | np.integer)
            else self.labels.index(each)
            if each in names
            else -1
            for each in given
        ]
        if not 0 < len(columns) == len({*columns} & {*numeric}):
            raise ValueError(
                f"features must be different columns of numbers or times, of {names}, "
                f"got {features!r}."
            )
        return columns

    def as_drawn(self, marginals: list[Marginal], axes: list[Axis]) -> list[Marginal]:
        """Return the marginals, those of a table smoothed over its heaps."""
        if not _is_table(self.models[0]):
            return marginals
        return [without_heaps(marginal, axes) for marginal in marginals]

    def marginals(self, columns: list[int]) -> list[Marginal]:
        """Return each model's density of these columns."""
        marginals, is_whole = [], len(columns) == len(self.axes)
        if is_on_the_globe(self.models[0]) and not is_whole:
            raise ValueError(
                "A density on the globe has no marginals. DensityDisplay draws its "
                "latitude and longitude together, as a map."
            )
        for k, distribution in enumerate(self.distributions):
            if distribution is None:
                distribution = self._scored(self.models[k], is_whole)
            if not is_whole:
                distribution = distribution.marginal(columns)
            order = np.argsort(columns) if is_whole else range(len(columns))
            name = None if self.classes is None else str(self.classes[k])
            marginals.append(Marginal(distribution, list(order), name, self.priors[k]))
        return marginals

    def _scored(self, model: Any, is_whole: bool) -> Distribution:
        if self.rows is None or not is_whole:
            raise ValueError(
                f"A {type(model).__name__} has no distribution_, so it is drawn only "
                "in all its columns, around the rows X. ParzenKDE has marginals."
            )
        is_complete = ~np.isnan(self.rows).any(axis=1)
        weights = None if self.weights is None else self.weights[is_complete]
        return Scored(model, self.rows[is_complete], weights)

    def axis(self, column: int, scale: str, draws: FloatArray) -> Axis:
        """Return a column's axis, in the units and on the scale that it is drawn."""
        axis = self.axes[column]
        if axis.kind in ("date", "duration"):
            axis = axis.in_time_units(draws)
        if check_option("scale", scale, ("linear", "log")) == "log":
            if axis.period or axis.kind not in ("number", "duration"):
                raise ValueError(
                    f"scale must be 'linear' for {axis.label!r}, an angle or a date. "
                    "Give one scale for each of the features."
                )
            axis = axis._replace(is_log=True)
        if axis.period and axis.kind != "longitude" and self.rows is not None:
            angles = axis.offset + axis.scale * self.rows[:, column]
            if (angles < 0).any() or (angles > axis.period / 2).any():
                is_signed = not (abs(angles) > axis.period / 2).any()
                axis = axis._replace(is_signed=is_signed)
        return axis


def _own_axes(model: Any, distribution: Distribution | None, X: Any) -> list[Axis]:
    """Return an axis for each column, as the model has it."""
    if is_on_the_globe(model):
        scale = 360 / getattr(distribution, "period", TURN)
        return [
            Axis("", "latitude", scale=scale, bounds=(-90, 90)),
            Axis("", "longitude", scale=scale, period=360, is_signed=True),
        ]
    if getattr(model, "metric", None) == "cosine":
        raise TypeError(
            "estimator must be a density of rows or of places, got a "
            f"{type(model).__name__} of directions. Give them as latitude and "
            "longitude, with metric='haversine'."
        )
    if distribution is None:
        d = getattr(model, "n_features_in_", None) or np.shape(X)[-1]  # type: ignore[arg-type]
        return [Axis("", kind) for kind in _kinds(model, d)]
    # A table's counts have a density, of one step around each value.
    if distribution.is_discrete and not _is_table(model):
        raise TypeError(
            "estimator must be a continuous density, got a "
            f"{type(model).__name__} of discrete values. Draw "
            "its probabilities, np.exp(estimator.score_samples(values)), as bars."
        )
    domain, kinds = distribution.domain, _kinds(model, distribution.n_features)
    return [
        Axis("", kind, bounds=tuple(bounds), period=float(period))
        for kind, bounds, period in zip(
            kinds, domain.bounds, domain.period, strict=True
        )
    ]


def _is_table(model: Any) -> bool:
    return hasattr(model, "columns_")


def _kinds(model: Any, d: int) -> list[str]:
    kinds = list(getattr(model, "feature_kinds_in_", None) or ["number"] * d)
    for j, kind in enumerate(getattr(model, "columns_", {}).values()):
        if kind in ("categorical", "boolean"):
            kinds[j] = "category"
    return kinds


def _check_columns(model: Any, X: Any) -> None:
    if isinstance(model, BaseEstimator):
        validate_data(model, X, reset=False, skip_check_array=True)


def _column_names(X: Any, estimator: Any) -> list[str] | None:
    """Return the names of a frame's columns, or else those seen in `fit`."""
    frame = as_frame(X)
    names = (
        getattr(estimator, "feature_names_in_", None)
        if frame is None
        else frame.columns
    )
    return None if names is None else [str(name) for name in names]


def _transformed_names(steps: list[Any], given: list[str] | None, d: int) -> list[str]:
    """Name the columns that `steps` return, so that none passes for an input."""
    inputs = given or [f"x{j}" for j in range(d)]
    try:
        outputs: Any = None
        for step in steps:
            outputs = step.estimator.get_feature_names_out(outputs)
        names = [str(name) for name in np.ravel(outputs)]
    except AttributeError:  # scikit-learn's sign of a step that names nothing
        names = inputs if len(inputs) == d else [f"x{j}" for j in range(d)]
    return [f"{name} (transformed)" if name in inputs else name for name in names]
