"""Regression by conditioning a joint density of the inputs and the target."""

from __future__ import annotations

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import RegressorMixin
from sklearn.utils import check_array, check_consistent_length, column_or_1d
from typing_extensions import Self

from .._base.estimator import atomic
from .._checks import check_number
from .._data.frames import Table, as_frame, cells_of
from .._typing import FloatArray, RandomStateLike
from ..distributions import Conditionals
from .conditioning import ConditioningWrapper


class DensityRegressor(RegressorMixin, ConditioningWrapper):
    """Predict the whole distribution of a target, from a joint density with its inputs.

    The inputs may have gaps and, by default, categories and dates. The prediction can
    be skewed, bounded or many-peaked, and its quantiles never cross.

    Parameters
    ----------
    estimator : estimator, default=None
        A density of this package that has conditionals. By default, `TableDensity`.
        It is fitted to the columns of `X` and then the target.
    random_state : int, RandomState, Generator or None, default=None
        Decides the fit of the default density.

    Attributes
    ----------
    estimator_ : estimator
        The fitted joint density.
    n_features_in_ : int
        The number of columns of `X`.
    feature_names_in_ : ndarray of shape (n_features,)
        Their names, if `X` had string names.

    References
    ----------
    - Ghahramani, Z. and Jordan, M. I. (1994). Supervised learning from incomplete data
      via an EM approach.

    Examples
    --------
    >>> from sklearn_dens import DensityRegressor, GaussianDensity
    >>> X, y = [[0], [1], [2], [3]], [0, 2, 1, 3]
    >>> model = DensityRegressor(GaussianDensity()).fit(X, y)
    >>> model.predict([[4]])
    array([3.5])
    >>> model.predict_interval([[4]], 0.9).round(2)
    array([[2.4, 4.6]])
    """

    def __init__(
        self, estimator: Any = None, random_state: RandomStateLike = None
    ) -> None:
        self.estimator = estimator
        self.random_state = random_state

    @atomic
    def fit(
        self,
        X: ArrayLike,
        y: ArrayLike,
        sample_weight: ArrayLike | None = None,
        **params: Any,
    ) -> Self:
        """Estimate the joint density of the inputs and the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        y : array-like of shape (n_samples,)
            The target: finite numbers.
        sample_weight : array-like of shape (n_samples,), default=None
            How often each row was seen.
        **params : dict
            Metadata for the density's `fit`.

        Returns
        -------
        self : object
            The fitted estimator. If the fit fails, it is left as it was.
        """
        density = self._new_density(X)
        data = self._check_training(X, density, sample_weight, params)
        table = _joined(data.table, _check_target(y, data.table.values))
        self._fit_joint(density, data._replace(table=table))
        return self

    def _conditionals(self, X: ArrayLike) -> Conditionals:
        table = self._queries(X)
        rows = _joined(table, np.full(len(table.values), np.nan)).values
        return self._joint.conditionals(rows, -1)

    def predict(self, X: ArrayLike) -> FloatArray:
        """Compute the mean of the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            The conditional means.
        """
        return np.asarray(self._conditionals(X).mean(), dtype=np.float64)

    def predict_quantiles(self, X: ArrayLike, quantiles: ArrayLike) -> FloatArray:
        """Compute quantiles of the target.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        quantiles : float or array-like of shape (n_quantiles,)
            Probabilities, from 0 to 1.

        Returns
        -------
        y : ndarray of shape (n_samples, n_quantiles)
            The conditional quantiles.
        """
        found = self._conditionals(X).ppf(np.atleast_1d(quantiles))
        return np.asarray(found, dtype=np.float64)

    def predict_interval(self, X: ArrayLike, probability: float = 0.9) -> FloatArray:
        """Compute the central interval that holds the target with a given probability.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        probability : float, default=0.9
            From 0 to 1.

        Returns
        -------
        interval : ndarray of shape (n_samples, 2)
            The lower and the upper end.
        """
        half = check_number("probability", probability, 0, 1) / 2
        return self.predict_quantiles(X, [0.5 - half, 0.5 + half])

    def log_likelihood(self, X: ArrayLike, y: ArrayLike) -> FloatArray:
        """Compute the log density of each target, given its inputs.

        Parameters
        ----------
        X : array-like of shape (n_samples, n_features)
            Inputs.
        y : array-like of shape (n_samples,)
            The targets.

        Returns
        -------
        log_likelihood : ndarray of shape (n_samples,)
            In the units of `y`.
        """
        return self._conditionals(X).logpdf(_check_target(y, X))

    def sample(
        self, X: ArrayLike, n_samples: int = 1, random_state: RandomStateLike = None
    ) -> FloatArray:
        """Draw targets for each row of inputs.

        Parameters
        ----------
        X : array-like of shape (n_rows, n_features)
            Inputs.
        n_samples : int, default=1
            The number of draws for each.
        random_state : int, RandomState, Generator or None, default=None
            Pass an integer for the same draws on every call. None is the estimator's
            own `random_state`.

        Returns
        -------
        y : ndarray of shape (n_rows, n_samples)
            The draws.
        """
        seed = self.random_state if random_state is None else random_state
        return np.asarray(
            self._conditionals(X).sample(n_samples, seed), dtype=np.float64
        )


def _check_target(y: Any, rows: Any) -> FloatArray:
    if y is None:
        raise ValueError(
            "DensityRegressor requires y to be passed, but the target y is None."
        )
    cells = column_or_1d(cells_of(y), warn=True)
    if cells.dtype.kind in "mM" or any(isinstance(cell, str) for cell in cells[:1]):
        raise TypeError(
            f"y must hold numbers, got {cells[0]!r}. DensityClassifier predicts "
            "labels, and DensityImputer fills in dates."
        )
    target = check_array(cells, ensure_2d=False, dtype=np.float64, input_name="y")
    check_consistent_length(rows, target)
    return target


def _joined(table: Table, y: FloatArray) -> Table:
    """Return the table with the target as its last column."""
    frame, name = as_frame(table.values), "y"
    while name in (table.names or ()):
        name += "_"
    if frame is not None:
        target = nw.new_series(name, y, backend=frame.implementation)
        label: Any = name if table.names else max(frame.columns, default=0) + 1  # type: ignore[operator]
        values = frame.with_columns(target).rename({name: label}).to_native()
    else:
        is_numeric = table.values.dtype.kind in "biuf"
        values = np.column_stack(
            [table.values if is_numeric else table.values.astype(object), y]
        )
    return Table(
        values,
        table.names and (*table.names, name),
        table.kinds and (*table.kinds, "number"),
    )
