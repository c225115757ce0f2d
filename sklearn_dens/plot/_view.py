"""A fitted estimator as it is drawn: its densities, their axes, and the rows."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from sklearn.utils.validation import check_is_fitted, validate_data

from .._checks import check_integer, check_option
from .._compose.chain import Chain
from .._data.frames import as_frame, cells_of, column_numbers, columns_of, unmasked
from .._data.sphere import TURN
from .._data.weights import check_sample_weight
from .._typing import FloatArray, IndexArray
from ..distributions import Distribution
from ._axis import Axis, offsets_and_scales
from ._foreign import Scored, distribution_of, is_on_the_globe
from ._marginal import Marginal

Features = int | str | Sequence[int | str] | None

_ROUNDING = 1e-6  # of a column's range; transformers may work in float32
_N_TYPICAL = 100  # draws, by which a duration's unit is chosen


class Rows(NamedTuple):
    """Rows, with their weights and the position of their class, or -1."""

    values: FloatArray
    weights: FloatArray | None = None
    codes: IndexArray | None = None

    def take(self, kept: Any) -> Rows:
        """Return some of the rows."""
        return Rows(self.values[kept], *(x if x is None else x[kept] for x in self[1:]))

    def complete(self, columns: list[int]) -> Rows:
        """Return the rows that have no gap in these columns."""
        return self.take(~np.isnan(self.values[:, columns]).any(axis=1))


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
    distributions : list of Distribution or None
        That of each model, if it has one.
    classes : ndarray or None
        The class of each model.
    priors : ndarray
        Their probabilities.
    axes : list of Axis
        One for each column, without limits.
    rows : Rows or None
        Those of positive weight as the models see them, with NaN for a category.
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
        self.axes = _own_axes(model, self.distributions[0], X)
        self.rows: Rows | None = None
        is_transformed = bool(steps)
        if X is not None:
            seen = X
            for step in steps:
                seen = step.estimator.transform(seen)
            _check_columns(model if steps else Chain(estimator).model, seen)
            values = self._read(seen)
            self.rows = self._weigh(values, y, sample_weight)
            if steps and (undone := _without_scaling(self.axes, X, values)):
                self.axes, is_transformed = undone, False
        elif y is not None or sample_weight is not None:
            raise ValueError("y and sample_weight need the rows X, got None.")
        names = _column_names(X, estimator)
        if is_transformed:
            names = _transformed_names(steps, names, len(self.axes))
        self.axes = [
            axis._replace(label=names[j] if names else f"x{j}")
            for j, axis in enumerate(self.axes)
        ]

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
        if as_frame(X) is None:
            X = check_array(unmasked(X), dtype=None, ensure_all_finite=False)
        columns = list(columns_of(X))
        rows = np.full((len(columns[0]), len(columns)), np.nan)
        for j, (axis, column) in enumerate(zip(self.axes, columns, strict=True)):
            if axis.kind != "category":
                rows[:, j], kind = column_numbers(column, str(j))
                if kind != axis.kind and {kind, axis.kind} & {"date", "duration"}:
                    raise ValueError(
                        f"Column {j} of X holds {kind}s, but the density was fitted "
                        f"on {axis.kind}s there."
                    )
        if np.isinf(rows).any() or not len(rows):
            raise ValueError("X must hold one or more rows, and no infinity.")
        return rows

    def _weigh(self, values: FloatArray, y: Any, sample_weight: Any) -> Rows:
        weights, codes = check_sample_weight(sample_weight, len(values)), None
        if y is not None and self.classes is not None:
            labels = column_or_1d(cells_of(y))
            check_consistent_length(values, labels)
            known = {label: code for code, label in enumerate(self.classes.tolist())}
            codes = np.array([known.get(label, -1) for label in labels.tolist()])
        rows = Rows(values, weights, codes)
        return rows if weights is None else rows.take(weights > 0)

    def columns(self, features: Features) -> list[int]:
        """Return the positions of distinct columns; by default, all but categories."""
        numeric = [axis for axis in self.axes if axis.kind != "category"]
        by_name = {axis.label: axis.column for axis in numeric}
        allowed = [axis.column for axis in numeric]
        if not numeric:
            raise ValueError(
                "estimator must have a column of numbers or times to draw."
            )
        if features is None:
            return [1, 0] if numeric[0].kind == "latitude" else allowed
        given = np.ravel(np.array(features, dtype=object)).tolist()
        columns = [
            by_name.get(each, -1)
            if isinstance(each, str)
            else check_integer("features", each, 0, len(self.axes) - 1)
            for each in given
        ]
        if not columns or len({*columns} & {*allowed}) < len(columns):
            raise ValueError(
                "features must be different columns of numbers or times, of "
                f"{list(by_name)}, got {features!r}."
            )
        return columns

    def axis(self, column: int, scale: str = "linear") -> Axis:
        """Return a column's axis, in the units and on the scale that it is drawn."""
        axis = self.axes[column]
        if axis.kind in ("date", "duration"):
            axis = axis.in_time_units(self._typical_values(column))
        if check_option("scale", scale, ("linear", "log")) == "log":
            if axis.period or axis.kind not in ("number", "duration"):
                raise ValueError(
                    f"scale must be 'linear' for {axis.label!r}, an angle or a date. "
                    "Give one scale for each of the features."
                )
            axis = axis._replace(is_log=True)
        if axis.period and axis.kind != "longitude" and (rows := self.rows_on([axis])):
            angles, half = rows.values, axis.period / 2
            is_signed = angles.min() < 0 and abs(angles).max() <= half
            axis = axis._replace(is_signed=bool(is_signed))
        return axis

    def _typical_values(self, column: int) -> FloatArray:
        if self.distributions[0] is None:
            return self._scored_rows().values[:, column]
        draws = self.distributions[0].sample(_N_TYPICAL, random_state=0)
        return column_numbers(list(columns_of(draws))[column], str(column))[0]

    def rows_on(self, axes: Sequence[Axis]) -> Rows | None:
        """Return the values of the rows that have no gap on these axes, if any."""
        if self.rows is None:
            return None
        columns = [axis.column for axis in axes]
        rows, (offset, scale) = self.rows.complete(columns), offsets_and_scales(axes)
        values = offset + scale * rows.values[:, columns]
        return rows._replace(values=values) if len(values) else None

    def marginals(self, axes: Sequence[Axis]) -> list[Marginal]:
        """Return each model's density on these axes."""
        marginals, model = [], self.models[0]
        is_whole = len(axes) == len(self.axes)
        if is_on_the_globe(model) and not is_whole:
            raise ValueError(
                "A density on the globe has no marginals. DensityDisplay draws its "
                "latitude and longitude together, as a map."
            )
        for k, distribution in enumerate(self.distributions):
            if distribution is None:
                rows = self._scored_rows(is_whole)
                distribution = Scored(self.models[k], rows.values, rows.weights)
            if not is_whole:
                distribution = distribution.marginal(sorted(a.column for a in axes))
            name = None if self.classes is None else str(self.classes[k])
            marginals.append(
                Marginal(distribution, axes, name, self.priors[k], _is_table(model))
            )
        return marginals

    def _scored_rows(self, is_whole: bool = True) -> Rows:
        """Return the rows around which a model without a distribution is drawn."""
        if self.rows is None or not is_whole:
            raise ValueError(
                f"A {type(self.models[0]).__name__} has no distribution_, so it is "
                "drawn only in all its columns, around the rows X. ParzenKDE has "
                "marginals."
            )
        return self.rows.complete([axis.column for axis in self.axes])


def _without_scaling(axes: list[Axis], X: Any, seen: FloatArray) -> list[Axis] | None:
    """Return the axes of `X`, if each column is a straight line in the model's."""
    given, undone = np.asarray(X), []
    if given.shape != seen.shape or given.dtype.kind not in "iuf":
        return None
    for axis, u, x in zip(axes, seen.T, given.T.astype(float), strict=True):
        is_known = ~np.isnan(u + x)
        u, x = u[is_known], x[is_known]
        if len(np.unique(u)) < 3:  # any two values lie on a line
            return None
        scale = (x[u.argmax()] - x[u.argmin()]) / np.ptp(u)
        offset = x[u.argmin()] - scale * u.min()
        if not np.all(np.abs(offset + scale * u - x) < _ROUNDING * np.ptp(x)):
            return None
        undone.append(axis if axis.is_on_a_map else axis.converted(offset, scale))
    return undone


def _own_axes(model: Any, distribution: Distribution | None, X: Any) -> list[Axis]:
    """Return an axis for each column, as the model has it."""
    if is_on_the_globe(model):
        scale = 360 / getattr(distribution, "period", TURN)
        return [
            Axis(0, kind="latitude", scale=scale, bounds=(-90, 90)),
            Axis(1, kind="longitude", scale=scale, period=360, is_signed=True),
        ]
    if getattr(model, "metric", None) == "cosine":
        raise TypeError(
            "estimator must be a density of rows or of places, got a "
            f"{type(model).__name__} of directions. Give them as latitude and "
            "longitude, with metric='haversine'."
        )
    if distribution is None:
        d = getattr(model, "n_features_in_", None) or np.shape(X)[-1]  # type: ignore[arg-type]
        return [Axis(j, kind=kind) for j, kind in enumerate(_kinds(model, d))]
    # A table's counts have a density, of one step around each value.
    if distribution.is_discrete and not _is_table(model):
        raise TypeError(
            "estimator must be a continuous density, got a "
            f"{type(model).__name__} of discrete values. Draw "
            "its probabilities, np.exp(estimator.score_samples(values)), as bars."
        )
    bounds, periods = distribution.domain.bounds, distribution.domain.period.tolist()
    return [
        Axis(j, kind=kind, bounds=tuple(bounds[j]), period=periods[j])
        for j, kind in enumerate(_kinds(model, distribution.n_features))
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
